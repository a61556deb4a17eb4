"""The settings that SAC and DQN share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.settings.common import FRACTION, POSITIVE, Settings, SettingsContext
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
    n_envs: int = setting(1, integer(1), "number of parallel environments", everyday=True)
    train_freq: int = setting(1, _frequency, "steps of each environment between rounds of updates")
    gradient_steps: int = setting(1, integer(-1), "updates in each round; -1 for one to each step collected")
    buffer_size: int = setting(1_000_000, integer(1), "replay buffer size, in observations")
    learning_starts: int = setting(100, integer(0), "steps of random actions before the first update")
    batch_size: int = setting(256, integer(1), "minibatch size, in transitions")
    gamma: float = setting(0.99, FRACTION, "discount factor", everyday=True)
    n_steps: int = setting(1, integer(1), "the n of n-step returns")
    tau: float = setting(0.005, SHARE, "Polyak averaging coefficient of the target network")
    max_grad_norm: float | None = setting(None, optional(POSITIVE), "clip the gradient to this norm, or none")
    normalize_reward: bool = setting(True, boolean, "normalise values to zero mean and unit scale")
    clip_reward: float | None = setting(None, POSITIVE, "clip rewards to this size, for learning only")
    scale_outliers: bool = setting(
        False, boolean, "scale down rare penalties that dwarf all other rewards, for learning only"
    )
    novelty_bonus: bool = setting(False, boolean, "a count-based exploration bonus, while rewards are flat")
    horizon: float | None = setting(
        None, POSITIVE, "lower gamma to an effective horizon of this share of the time limit", turned_off_by=("gamma",)
    )
    noise_persistence: float = setting(0.0, FRACTION, "the share of the exploration noise that is correlated in time")
    her: bool = setting(False, boolean, "hindsight experience replay (HER), for an environment with compute_reward")
    eval_share: float | None = setting(
        None,
        SHARE,
        "play fewer episodes, to keep evaluation to about this share of the steps",
        turned_off_by=("eval_episodes", "eval_every"),
        reported=False,
    )

    def _check(self) -> None:
        if self.gradient_steps == 0:
            raise UsageError("gradient_steps: must be at least 1, or -1 for one update to each step collected")
        if self.buffer_size < (least := 2 * self.n_envs * (self.n_steps + 1)):
            raise UsageError(f"buffer_size: must be at least {least} with these n_envs and n_steps")

    def unused(self, context: SettingsContext) -> dict[str, str]:
        unused = super().unused(context)
        if context.warm_start:
            unused["normalize_reward"] = "the values keep the units of the init policy."
        if not context.goals:
            unused["her"] = "it needs one environment with achieved_goal, desired_goal and a compute_reward method."
        elif self.frame_stack > 1 or self.observe_action:
            unused["her"] = "it cannot relabel a stack of observations, from frame_stack or observe_action."
        if self.clip_reward:
            unused["scale_outliers"] = "clip_reward takes its place."
        return unused
