"""Between what an environment speaks and the flat rows that networks speak."""
