"""Each loss as an object: its coefficients, and the name of its file in each engine's `losses` folder."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias


class A2CObjective(NamedTuple):
    """-log pi(a|s) * A + vf_coef * 0.5 * (V - target)^2 - ent_coef * H + bound_coef * 0.5 * excess^2
                      + mean_coef * 0.5 * mean^2

    The mean is that of a continuous action, and the excess is how far it lies beyond the action's bounds.
    """

    ent_coef: float
    vf_coef: float
    normalize_advantage: bool = False
    summed: bool = False
    bound_coef: float = 0.0
    mean_coef: float = 0.0

    @staticmethod
    def name() -> str:
        return "a2c"


class PPOObjective(NamedTuple):
    """As A2C's, with -min(ratio * A, clip(ratio, 1 - clip_range, 1 + clip_range) * A) as the first term."""

    ent_coef: float
    vf_coef: float
    clip_range: float
    normalize_advantage: bool = True
    summed: bool = False
    bound_coef: float = 0.0
    mean_coef: float = 0.0

    @staticmethod
    def name() -> str:
        return "ppo"


Objective: TypeAlias = A2CObjective | PPOObjective
