"""The settings of DQN."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.schedules import Scheduled
from upslope.settings.common import FRACTION, scheduled
from upslope.settings.fields import inherited, integer, setting
from upslope.settings.off_policy import Replaying


@dataclass(frozen=True, kw_only=True)
class DQN(Replaying):
    """Double deep Q-learning: Discrete actions, learned in few steps from a replay buffer."""

    name = "dqn"

    learning_rate: Scheduled = inherited(Replaying, "learning_rate", 1e-4)
    train_freq: int = inherited(Replaying, "train_freq", 4)
    batch_size: int = inherited(Replaying, "batch_size", 32)
    tau: float = inherited(Replaying, "tau", 1.0)
    max_grad_norm: float | None = inherited(Replaying, "max_grad_norm", 10.0)
    target_update_interval: int = setting(
        10_000, integer(1), "environment steps between moves of the target network", yields_to=("tau",)
    )
    exploration_initial_eps: float = setting(1.0, FRACTION, "the chance of a random action at first")
    exploration_final_eps: float = setting(0.05, FRACTION, "what that chance falls to")
    exploration_fraction: float = setting(0.1, FRACTION, "the share of the run over which it falls")
    epsilon: Scheduled | None = setting(
        None, scheduled(FRACTION), "that chance as any number or schedule, in place of those three"
    )
