"""Deep Q-learning (Mnih et al., 2015) with double Q targets (van Hasselt et al., 2016) and n-step returns."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

from upslope import schedules
from upslope.algorithms.base import RunContext, TaskSpec
from upslope.algorithms.off_policy import OffPolicy, ReplayLearner, pace, replay_needs
from upslope.interfaces import Q_VALUES, Array, Metrics, Needs
from upslope.settings import DQN
from upslope.settings.ranges import around


class QLearner(ReplayLearner, Protocol):
    def gradient(self, key: int) -> tuple[Array, Metrics]:
        """Of 0.5 * (Q(s, a) - y)^2, where y = r + gamma * Q_target(s', the legal a' with the greatest Q(s', a'))."""


class DQNAlgorithm(OffPolicy[DQN]):
    learner: QLearner
    sb3_tags: ClassVar = {"value_loss": "train/loss", "epsilon": "rollout/exploration_rate"}

    @staticmethod
    def needs(settings: DQN) -> Needs:
        return replay_needs(settings, Q_VALUES)

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        own = {"learning_rate": task.rate(2e-3), "horizon": 0.33, "exploration_fraction": 0.5}
        target = {"target_update_interval": 4, "tau": round(task.between(0.04, 0.02), 3)}
        return OffPolicy.automatic(task) | pace(task, 0.5) | own | target

    @staticmethod
    def ranges(settings: DQN, task: TaskSpec) -> dict[str, str]:
        ranges = OffPolicy.ranges(settings, task) | {
            "target_update_interval": around(settings.target_update_interval, 5)
        }
        if settings.epsilon is None:
            ranges |= {"exploration_final_eps": "0.005:0.2"}
            ranges |= {} if task.refining else {"exploration_fraction": "0.05:0.8"}
        return ranges

    def __init__(self, settings: DQN, context: RunContext) -> None:
        super().__init__(settings, context)
        first, last = settings.exploration_initial_eps, settings.exploration_final_eps
        ramp = schedules.Linear(first, last, max(settings.exploration_fraction * context.steps, 1))
        self._epsilon = schedules.over(ramp if settings.epsilon is None else settings.epsilon, context.steps)

    def epsilon(self, step: int) -> float:
        explored = self.refining and self.settings.epsilon is None
        return self.settings.exploration_final_eps if explored else self._epsilon(step)

    def played(self, before: int, after: int) -> None:
        interval = self.settings.target_update_interval
        if moves := after // interval - before // interval:
            self.learner.follow(1 - (1 - self.settings.tau) ** moves)

    def update(self, step: int, lr: float, key: int) -> Metrics:
        grad, metrics = self.learner.gradient(key)
        metrics["grad_norm"] = self.optimizer.descend(grad, lr, self.settings.max_grad_norm)
        metrics["epsilon"] = self.policy.epsilon.item()
        return metrics
