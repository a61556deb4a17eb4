"""What is kept on disk: the file container, the run folder, checkpoints, and migrations from earlier formats."""
