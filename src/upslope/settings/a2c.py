"""The settings of A2C."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.schedules import Scheduled
from upslope.settings.actor_critic import ActorCritic
from upslope.settings.fields import choice, inherited, setting


@dataclass(frozen=True, kw_only=True)
class A2C(ActorCritic):
    """Advantage actor-critic: one gradient step on each short rollout."""

    name = "a2c"

    optimizer: str = inherited(ActorCritic, "optimizer", "rmsprop")
    learning_rate: Scheduled = inherited(ActorCritic, "learning_rate", 7e-4)
    eps: float = inherited(ActorCritic, "eps", 1e-5)
    n_steps: int = inherited(ActorCritic, "n_steps", 5)
    gae_lambda: float = inherited(ActorCritic, "gae_lambda", 1.0)
    normalize_advantage: bool = inherited(ActorCritic, "normalize_advantage", False)
    reduction: str = setting("mean", choice("mean", "sum"), "mean or sum of the loss over the batch")
