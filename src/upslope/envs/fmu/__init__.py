"""Functional Mock-up Units as environments."""
