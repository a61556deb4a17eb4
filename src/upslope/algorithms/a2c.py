"""Advantage actor-critic: the synchronous form of Mnih et al. (2016)."""

from __future__ import annotations

from typing import Any

from upslope.algorithms.base import RunContext, TaskSpec
from upslope.algorithms.on_policy import OnPolicy
from upslope.interfaces import Iteration, State
from upslope.objectives import A2CObjective
from upslope.settings import A2C

_KL_EVERY = 32  # measuring a step's KL takes a second pass, so only some steps are measured


class A2CAlgorithm(OnPolicy[A2C]):
    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """With no clipping to hold it back, much momentum makes it overshoot."""
        return OnPolicy.automatic(task) | {
            "n_steps": task.n_steps(task.between(40, 128), with_gru=32),
            "optimizer": "adam",
            "beta1": 0.5,
            "learning_rate": task.rate(3e-3),
            "ent_coef": task.bonus(0.06),
            "normalize_advantage": True,
            "horizon": 0.33,
            "gae_lambda": 0.8,
        }

    def __init__(self, settings: A2C, context: RunContext) -> None:
        super().__init__(settings, context)
        self._kl: float | None = None

    def iterate(self, step: int) -> Iteration:
        settings = self.settings
        lr, ent_coef = self.optimizer.learning_rate(step), self.ent_coef(step)
        summed, on_means = settings.reduction == "sum", (settings.bound_coef, self.mean_coef(step))
        objective = A2CObjective(ent_coef, settings.vf_coef, self.standardizes_batches, summed, *on_means)

        rows = self.gather(step)
        if not len(rows):
            return self.finish({})
        grad, metrics = self.learner.gradient(rows, objective, self.optimizer.updates)
        metrics["grad_norm"] = self.optimizer.descend(grad, lr, settings.max_grad_norm)

        if self._kl is None or self.optimizer.updates % _KL_EVERY == 0:
            self._kl = float(self.learner.gradient(rows, objective, self.optimizer.updates)[1].get("approx_kl", 0.0))
        metrics.pop("clip_fraction", None)
        metrics.update(approx_kl=self._kl, learning_rate=lr, ent_coef=ent_coef)
        return self.finish(metrics)

    def state(self) -> State:
        return super().state() | {"kl": self._kl}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._kl = None if state["kl"] is None else float(state["kl"])
