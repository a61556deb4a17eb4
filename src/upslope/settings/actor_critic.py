"""The settings that A2C and PPO share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.common import FRACTION, NOT_NEGATIVE, POSITIVE, Recurrent, SettingsContext, scheduled
from upslope.settings.fields import boolean, integer, number, optional, setting


def _entropy_bonus(value: Any) -> float:
    x: float = number()(value)
    if x < 0:
        raise UsageError(f"a positive value rewards entropy (PARL writes it negative): use {-x:g}, not {x:g}")
    return x


@dataclass(frozen=True, kw_only=True)
class ActorCritic(Recurrent):
    """What A2C and PPO share."""

    n_envs: int = setting(8, integer(1), "number of parallel environments", everyday=True)
    n_steps: int = setting(256, integer(1), "rollout length, in steps of each environment")
    gamma: float = setting(0.99, FRACTION, "discount factor", everyday=True)
    gae_lambda: float = setting(0.95, FRACTION, "GAE lambda: 0 is one-step TD, 1 is Monte Carlo")
    ent_coef: Scheduled = setting(0.0, scheduled(_entropy_bonus), "entropy coefficient: a number or a schedule")
    vf_coef: float = setting(
        1.0, NOT_NEGATIVE, "value loss coefficient, on 0.5 * (value - target)^2; SB3's 0.5 is 1 here"
    )
    max_grad_norm: float | None = setting(0.5, optional(POSITIVE), "clip the gradient to this norm, or none")
    normalize_advantage: bool = setting(True, boolean, "standardise advantages in each batch")
    advantage_floor: bool = setting(
        False, boolean, "standardise them over the rollout instead, dividing by no less than their running deviation"
    )
    normalize_reward: bool = setting(True, boolean, "scale rewards by the running size of the return")
    clip_reward: float | None = setting(None, POSITIVE, "clip rewards to this size, for learning only")
    log_std_init: float | None = setting(
        -1.0, number(-20, 20), "initial log standard deviation of continuous actions", automatic=True
    )
    center_values: bool = setting(False, boolean, "reward centring, and PopArt normalisation of the value targets")
    scale_outliers: bool = setting(
        False, boolean, "scale down rare penalties that dwarf all other rewards, for learning only"
    )
    novelty_bonus: bool = setting(False, boolean, "a count-based exploration bonus, while rewards are flat")
    horizon: float | None = setting(
        None, POSITIVE, "lower gamma to an effective horizon of this share of the time limit", turned_off_by=("gamma",)
    )
    noise_persistence: float = setting(0.0, FRACTION, "the share of the exploration noise that is correlated in time")
    bound_coef: float = setting(
        0.0, NOT_NEGATIVE, "action bound loss coefficient, on 0.5 * (how far the mean is out of bounds)^2"
    )
    mean_coef: Scheduled = setting(
        0.0, scheduled(NOT_NEGATIVE), "L2 penalty coefficient on the mean of continuous actions: a number or a schedule"
    )

    def unused(self, context: SettingsContext) -> dict[str, str]:
        unused = super().unused(context)
        if not context.continuous:
            unused["log_std_init"] = "no action is continuous. Did you mean ent_coef?"
            unused |= dict.fromkeys(("bound_coef", "mean_coef"), "no action is continuous.")
        if not self.normalize_advantage:
            unused["advantage_floor"] = "advantages are not normalised."
        if self.clip_reward:
            unused["scale_outliers"] = "clip_reward takes its place."
        return unused
