"""Optimizers and the plateau rule."""
