"""Searching for better settings: trials, a race among the best of them, and a verdict against the preset."""
