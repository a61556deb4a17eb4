"""Imitation learning: DAgger from a controller, and behaviour cloning from a log."""
