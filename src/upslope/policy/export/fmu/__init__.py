"""A policy as an FMU."""
