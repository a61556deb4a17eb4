"""The settings of PPO."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.schedules import Scheduled
from upslope.settings.actor_critic import ActorCritic
from upslope.settings.common import NOT_NEGATIVE, POSITIVE, scheduled
from upslope.settings.fields import boolean, inherited, integer, setting


@dataclass(frozen=True, kw_only=True)
class PPO(ActorCritic):
    """Proximal policy optimisation: several epochs of clipped steps on each rollout."""

    name = "ppo"

    eps: float = inherited(ActorCritic, "eps", 1e-5)
    n_epochs: int = setting(10, integer(1), "passes over each rollout")
    batch_size: int = setting(64, integer(1), "rows in a minibatch")
    clip_range: Scheduled = setting(
        0.2,
        scheduled(NOT_NEGATIVE),
        "how far the probability ratio may move: a number or a schedule",
        halts_at_zero=True,
    )
    steady_inputs: bool = setting(False, boolean, "undo in the first layer what new statistics do to observations")
    target_kl: float | None = setting(None, POSITIVE, "end an update when KL passes 1.5 times this")
    critic_warmup: int | None = setting(None, integer(0), "steps at the start in which only the critic learns")
    kl_step: Scheduled | None = setting(
        None, scheduled(NOT_NEGATIVE), "slow the actor down to this KL for each update: a number or a schedule"
    )
