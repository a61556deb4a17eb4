"""Each kind of environment behind the `Envs` protocol."""
