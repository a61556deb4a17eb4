"""Proximal policy optimisation with the clipped surrogate (Schulman et al., 2017)."""

from __future__ import annotations

from collections.abc import Iterator

from upslope import schedules
from upslope.algorithms.experience import Experience
from upslope.algorithms.means import Means
from upslope.interfaces import Array, Iteration, Learner, State
from upslope.kernels import keys
from upslope.objectives import PPOObjective
from upslope.optim.flat import Optimizer
from upslope.settings import PPO


class PPOAlgorithm:
    def __init__(
        self,
        settings: PPO,
        total_steps: int,
        experience: Experience,
        learner: Learner,
        optimizer: Optimizer,
        seed: int,
    ) -> None:
        self.settings, self.experience, self.learner, self.optimizer = (
            settings,
            experience,
            learner,
            optimizer,
        )
        self.ent_coef = schedules.over(settings.ent_coef, total_steps)
        self.clip_range = schedules.over(settings.clip_range, total_steps)
        self.key = keys.fold(seed, keys.SHUFFLE)

    def iterate(self, step: int) -> Iteration:
        settings = self.settings
        lr, ent_coef, clip_range = (
            self.optimizer.learning_rate(step),
            self.ent_coef(step),
            self.clip_range(step),
        )
        objective = PPOObjective(ent_coef, settings.vf_coef, clip_range, settings.normalize_advantage)

        batch, rows = self.experience.gather()
        self.learner.load(batch)
        means = Means()
        for minibatch in self._minibatches(rows, keys.fold(self.key, step)):
            grad, metrics = self.learner.gradient(minibatch, objective, self.optimizer.updates)
            if settings.target_kl and metrics.get("approx_kl", 0.0) > 1.5 * settings.target_kl:
                means.add(metrics)
                break
            metrics["grad_norm"] = self.optimizer.descend(grad, lr, settings.max_grad_norm)
            means.add(metrics)

        return self.experience.finish(
            means.take() | {"learning_rate": lr, "ent_coef": ent_coef, "clip_range": clip_range}
        )

    def state(self) -> State:
        return self.experience.state()

    def restore(self, state: State) -> None:
        self.experience.restore(state)

    def _minibatches(self, rows: Array, key: int) -> Iterator[Array]:
        size, order = self.settings.batch_size, rows.copy()
        for epoch in range(self.settings.n_epochs):
            keys.shuffle(order, keys.fold(key, epoch))
            for start in range(0, len(order), size):
                yield order[start : start + size]
