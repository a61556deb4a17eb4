"""A policy: spaces, network, normaliser, and the file that holds them."""
