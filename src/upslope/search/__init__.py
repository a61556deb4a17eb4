"""Many runs at once: several seeds, and the hyperparameter search of `upslope tune`."""
