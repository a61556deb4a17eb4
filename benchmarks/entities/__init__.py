"""Policies over sets of rows. docs/entities.md has the results."""
