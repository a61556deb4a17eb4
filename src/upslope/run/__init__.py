"""A training run: its configuration, its loop, and what it writes and shows."""
