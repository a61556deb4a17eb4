"""RL Baselines3 Zoo's files of hyperparameters, as configs."""
