"""A file for each objective, under its name."""
