"""The parts that change a rollout's rewards and episode ends for learning. Reported returns never see them."""

from __future__ import annotations

from upslope.algorithms.base import RunContext
from upslope.algorithms.novelty import Novelty
from upslope.algorithms.outliers import Outliers
from upslope.algorithms.time_limit import TimeLimit
from upslope.formatting import format_number
from upslope.interfaces import Metrics, Rollout, State
from upslope.settings.actor_critic import ActorCritic
from upslope.settings.off_policy import OffPolicySettings


class Shaping:
    """Each part is None where the settings leave it off."""

    def __init__(self, settings: ActorCritic | OffPolicySettings, context: RunContext, can_undo: bool = False) -> None:
        """A learner that `can_undo` a search for novelty may have one that overrides the costs."""
        self.time_limit = TimeLimit(context.policy, bool(settings.normalize_obs)) if settings.horizon else None
        self.outliers = Outliers(context.steps) if settings.scale_outliers and not settings.clip_reward else None
        self.novelty = Novelty(context.steps, can_undo) if settings.novelty_bonus else None
        parts = {"time_limit": self.time_limit, "outliers": self.outliers, "novelty": self.novelty}
        self._parts = {name: part for name, part in parts.items() if part}

    def see_rewards(self, rollout: Rollout, step: int) -> None:
        if self.outliers:
            self.outliers.see(rollout)
        if self.novelty:
            self.novelty.see(rollout, step)

    def metrics(self) -> Metrics:
        """Of those that are at work."""
        metrics = {"outlier_factor": self.outliers.factor} if self.outliers and self.outliers.factor < 1 else {}
        return metrics | ({"novelty_bonus": self.novelty.unit} if self.novelty and self.novelty.unit else {})

    def remarks(self) -> list[str]:
        if not (self.outliers and self.outliers.factor < 1 and self.outliers.go_on):
            return []
        return [
            f"Penalties below {format_number(self.outliers.threshold)} still came late in training, where they counted"
            f" for {self.outliers.factor:.2g} of their size so that the rest could be learned. To count them in full,"
            " pass --no-scale-outliers."
        ]

    def state(self) -> State:
        return {name: part.state() for name, part in self._parts.items()}

    def restore(self, state: State) -> None:
        for name, part in self._parts.items():
            if state[name]:
                part.restore(state[name])
