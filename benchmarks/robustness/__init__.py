"""Training with variation and delay, against a tuned rule and a nominal policy."""
