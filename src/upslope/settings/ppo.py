"""The settings of PPO."""

from __future__ import annotations

from dataclasses import dataclass

from upslope.schedules import Scheduled
from upslope.settings.actor_critic import ActorCritic
from upslope.settings.common import NOT_NEGATIVE, POSITIVE, SettingsContext, scheduled
from upslope.settings.fields import boolean, inherited, integer, setting


@dataclass(frozen=True, kw_only=True)
class PPO(ActorCritic):
    """Proximal policy optimisation: several epochs of clipped steps on each rollout."""

    name = "ppo"

    eps: float = inherited(ActorCritic, "eps", 1e-5)
    n_epochs: int = setting(10, integer(1), "epochs over each rollout")
    batch_size: int = setting(64, integer(1), "minibatch size")
    clip_range: Scheduled = setting(
        0.2,
        scheduled(NOT_NEGATIVE),
        "clipping range of the probability ratio: a number or a schedule",
        halts_at_zero=True,
    )
    steady_inputs: bool = setting(
        False, boolean, "rescale the first layer as observation statistics move, to preserve its outputs"
    )
    target_kl: float | None = setting(None, POSITIVE, "stop an update early when KL passes 1.5 times this")
    critic_warmup: int | None = setting(None, integer(0), "steps at the start in which only the critic learns")
    kl_step: Scheduled | None = setting(
        None, scheduled(NOT_NEGATIVE), "scale the actor's steps to this KL for each update: a number or a schedule"
    )

    def unused(self, context: SettingsContext) -> dict[str, str]:
        unused = super().unused(context)
        if not self.normalize_obs:
            unused["steady_inputs"] = "observations are not normalised."
        elif context.warm_start and (self.critic_warmup or self.kl_step is not None):
            unused["steady_inputs"] = "under critic_warmup or kl_step, a trained policy's statistics stay fixed."
        return unused
