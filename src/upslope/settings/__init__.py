"""What a user can set. Flags, config keys and help all come from these classes, which load without NumPy."""

from upslope.settings.a2c import A2C
from upslope.settings.dqn import DQN
from upslope.settings.es import ES
from upslope.settings.ppo import PPO
from upslope.settings.sac import SAC

__all__ = ["A2C", "DQN", "ES", "PPO", "SAC"]
