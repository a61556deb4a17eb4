"""PettingZoo's parallel environments, whose agents all share one policy."""

from upslope.envs.multi_agent.zero_sum import rewards_cancel

__all__ = ["rewards_cancel"]
