"""Training under requirements, against a swept penalty."""
