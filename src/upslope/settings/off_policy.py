"""The settings that SAC and DQN share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.settings.common import FRACTION, POSITIVE, Settings
from upslope.settings.fields import boolean, inherited, integer, number, optional, setting

SHARE = number(0, 1, above=True)


def _frequency(value: Any) -> int:
    """Stable-Baselines3 also writes it as (count, unit)."""
    if isinstance(value, list | tuple) and len(value) == 2:
        if value[1] != "step":
            raise UsageError(f"give a number of steps, not {value!r}")
        value = value[0]
    steps: int = integer(1)(value)
    return steps


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(Settings):
    """What the algorithms that learn from a replay buffer share."""

    activation: str = inherited(Settings, "activation", "relu")
    n_envs: int = setting(1, integer(1), "environments stepped together", overruled=True)
    train_freq: int = setting(1, _frequency, "steps of each environment between rounds of updates")
    gradient_steps: int = setting(
        1, integer(-1), "updates in each round; -1 for one to each step collected", yields_to=("train_freq",)
    )
    buffer_size: int = setting(1_000_000, integer(1), "the most observations that the replay buffer keeps")
    learning_starts: int = setting(100, integer(0), "steps of uniformly random play before the first update")
    batch_size: int = setting(256, integer(1), "transitions in each update")
    gamma: float = setting(0.99, FRACTION, "discount")
    n_steps: int = setting(1, integer(1), "rewards that a target sums before it bootstraps")
    tau: float = setting(
        0.005, SHARE, "how far the target network moves toward the live one", yields_to=("target_update_interval",)
    )
    max_grad_norm: float | None = setting(None, optional(POSITIVE), "clip the gradient to this norm, or none")
    normalize_reward: bool = setting(True, boolean, "learn values around zero and of unit size, whatever the rewards'")
    clip_reward: float | None = setting(None, POSITIVE, "learn from rewards clipped to this size")
    horizon: float | None = setting(
        None, POSITIVE, "lower gamma to look this share of the time limit ahead", yields_to=("gamma",)
    )
    noise_persistence: float = setting(0.0, FRACTION, "the share of the noise on actions that lasts for some steps")
    eval_share: float | None = setting(
        None,
        SHARE,
        "play fewer episodes, to keep evaluation to about this share of the steps",
        yields_to=("eval_episodes", "eval_every"),
        reported=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gradient_steps == 0:
            raise UsageError("gradient_steps: must be at least 1, or -1 for one update to each step collected")
        if self.buffer_size < (least := 2 * self.n_envs * (self.n_steps + 1)):
            raise UsageError(f"buffer_size: must be at least {least} with these n_envs and n_steps")
