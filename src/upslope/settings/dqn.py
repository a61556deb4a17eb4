"""The settings of DQN."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.schedules import Scheduled
from upslope.settings.common import FRACTION, SettingsContext, scheduled
from upslope.settings.fields import inherited, integer, setting
from upslope.settings.off_policy import OffPolicySettings


@dataclass(frozen=True, kw_only=True)
class DQN(OffPolicySettings):
    """Double deep Q-learning: Discrete actions, learned in few steps from a replay buffer."""

    name = "dqn"

    learning_rate: Scheduled = inherited(OffPolicySettings, "learning_rate", 1e-4)
    train_freq: int = inherited(OffPolicySettings, "train_freq", 4)
    batch_size: int = inherited(OffPolicySettings, "batch_size", 32)
    tau: float = inherited(OffPolicySettings, "tau", 1.0)
    max_grad_norm: float | None = inherited(OffPolicySettings, "max_grad_norm", 10.0)
    target_update_interval: int = setting(10_000, integer(1), "environment steps between target network updates")
    exploration_initial_eps: float = setting(1.0, FRACTION, "epsilon-greedy exploration: initial epsilon")
    exploration_final_eps: float = setting(0.05, FRACTION, "final epsilon")
    exploration_fraction: float = setting(0.1, FRACTION, "the share of the run over which epsilon falls")
    epsilon: Scheduled | None = setting(
        None, scheduled(FRACTION), "epsilon as any number or schedule, in place of those three"
    )

    def unused(self, context: SettingsContext) -> dict[str, str]:
        unused = super().unused(context)
        ramp = "exploration_initial_eps", "exploration_fraction"
        if self.epsilon is not None:
            unused |= dict.fromkeys((*ramp, "exploration_final_eps"), "epsilon takes its place.")
        elif context.warm_start:
            unused |= dict.fromkeys(ramp, "a trained policy starts at exploration_final_eps. Did you mean epsilon?")
        return unused
