"""The settings that A2C and PPO share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from upslope.errors import UsageError
from upslope.schedules import Scheduled
from upslope.settings.common import FRACTION, NOT_NEGATIVE, POSITIVE, Recurrent, scheduled
from upslope.settings.fields import boolean, integer, number, optional, setting


def _entropy_bonus(value: Any) -> float:
    x: float = number()(value)
    if x < 0:
        raise UsageError(f"a positive value rewards entropy (PARL writes it negative): use {-x:g}, not {x:g}")
    return x


@dataclass(frozen=True, kw_only=True)
class ActorCritic(Recurrent):
    """What A2C and PPO share."""

    n_envs: int = setting(8, integer(1), "environments stepped together", overruled=True)
    n_steps: int = setting(256, integer(1), "steps of each environment between updates")
    gamma: float = setting(0.99, FRACTION, "discount")
    gae_lambda: float = setting(0.95, FRACTION, "0 trusts the critic, 1 trusts the rewards")
    ent_coef: Scheduled = setting(0.0, scheduled(_entropy_bonus), "entropy bonus: a number or a schedule")
    vf_coef: float = setting(1.0, NOT_NEGATIVE, "weight of 0.5 * (value - target)^2; SB3's 0.5 is 1 here")
    max_grad_norm: float | None = setting(0.5, optional(POSITIVE), "clip the gradient to this norm, or none")
    normalize_advantage: bool = setting(True, boolean, "standardise advantages in each batch")
    normalize_reward: bool = setting(True, boolean, "divide rewards by the typical size of the return")
    clip_reward: float | None = setting(None, POSITIVE, "learn from rewards clipped to this size")
    log_std_init: float = setting(
        -1.0, number(-20, 20), "initial log standard deviation of Box actions", overruled=True
    )
    center_values: bool = setting(False, boolean, "keep the critic's targets around zero, whatever the rewards' level")
    horizon: float | None = setting(
        None, POSITIVE, "lower gamma to look this share of the time limit ahead", yields_to=("gamma",)
    )
    noise_persistence: float = setting(0.0, FRACTION, "the share of the noise on actions that lasts for some steps")
    bound_coef: float = setting(0.0, NOT_NEGATIVE, "weight of 0.5 * (how far a Box action's mean is out of bounds)^2")
