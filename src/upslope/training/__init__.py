"""One run, from its config to its last checkpoint. Nothing here knows which algorithm is running."""
