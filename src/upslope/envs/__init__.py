"""Environments of every kind behind the one `Envs` interface."""
