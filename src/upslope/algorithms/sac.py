"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, ClassVar, Protocol

import numpy as np

from upslope import schedules
from upslope.algorithms.base import RunContext, TaskSpec
from upslope.algorithms.off_policy import OffPolicy, ReplayLearner, pace, replay_needs
from upslope.interfaces import SQUASHED, Array, Metrics, Needs, State
from upslope.kernels import noise
from upslope.optim.flat import Optimizer
from upslope.policy.core import PolicyCore
from upslope.settings import SAC
from upslope.settings.common import Settings


class SoftLearner(ReplayLearner, Protocol):
    """Actions are a = tanh(mean + std * noise), and Q is the lesser of the two critics."""

    def critic_optimizer(self, settings: Settings, total_steps: int) -> Optimizer: ...

    def critic_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        """Of 0.5 * (Q_i(s, a) - y)^2 for each critic, where y = r + gamma * (Q_target(s', a') - alpha * log pi(a'))."""

    def actor_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        """Of alpha * log pi(a) - Q(s, a)."""


class SACAlgorithm(OffPolicy[SAC]):
    learner: SoftLearner
    sb3_tags: ClassVar = {"policy_loss": "train/actor_loss", "value_loss": "train/critic_loss"}

    @staticmethod
    def needs(settings: SAC) -> Needs:
        return replay_needs(settings, SQUASHED)

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        own = {"learning_rate": task.rate(2e-3), "tau": 0.02, "ent_coef": "auto_0.1", "one_step_warmup": True}
        return OffPolicy.automatic(task) | pace(task, 1) | own

    @staticmethod
    def warm_start(preset: dict[str, Any], policy: PolicyCore) -> dict[str, Any]:
        """A learned temperature goes on from where it was."""
        return {"ent_coef": "auto"} if str(preset["ent_coef"]).startswith("auto") else {}

    @staticmethod
    def ranges(settings: SAC, task: TaskSpec) -> dict[str, str]:
        ranges = OffPolicy.ranges(settings, task) | {"tau": "0.003:0.1"}
        return ranges | ({"target_entropy": f"{-2.5 * task.continuous}:0"} if settings.learns_temperature else {})

    def __init__(self, settings: SAC, context: RunContext) -> None:
        super().__init__(settings, context)
        assert context.policy.critics
        continuous, self.log_alpha = context.policy.actions.n_continuous, context.policy.critics.log_alpha
        self.target_entropy = -continuous if settings.target_entropy == "auto" else float(settings.target_entropy)
        self.ent_coef = None if settings.learns_temperature else schedules.over(settings.ent_coef, context.steps)
        if settings.first_temperature or not (self.ent_coef or self.refining):
            self.log_alpha[0] = math.log(settings.first_temperature or 1)
        self.critic_optimizer = self.learner.critic_optimizer(settings, context.steps)
        self.alpha_optimizer = Optimizer(dataclasses.replace(settings, weight_decay=0), self.log_alpha, context.steps)
        self._noise = np.zeros((2, settings.batch_size, continuous), np.float32)

    def one_step_rows(self) -> int:
        """After a random action come more, which would make it look worse than it is, for the rest of the run."""
        return self.settings.learning_starts if self.settings.one_step_warmup and not self.refining else 0

    def update(self, step: int, lr: float, key: int) -> Metrics:
        settings, scale = self.settings, self.policy.normalizer.reward_scale
        alpha = self.ent_coef(step) / scale if self.ent_coef else math.exp(min(self.log_alpha.item(), 80))
        noise.fill(self._noise.ravel(), key)

        grad, metrics = self.learner.critic_gradient(self._noise[0], alpha, key)
        metrics["grad_norm"] = self.critic_optimizer.descend(grad, lr, settings.max_grad_norm)

        grad, actor_metrics = self.learner.actor_gradient(self._noise[1], alpha, key)
        self.optimizer.descend(grad, lr, settings.max_grad_norm)

        if not self.ent_coef:
            self.alpha_optimizer.descend(np.array([actor_metrics["entropy"] - self.target_entropy], np.float32), lr)
        if self.optimizer.updates % settings.target_update_interval == 0:
            self.learner.follow(settings.tau)
        return metrics | actor_metrics | {"ent_coef": alpha * scale}

    def state(self) -> State:
        optimizers = {"critics": self.critic_optimizer.state(), "temperature": self.alpha_optimizer.state()}
        return super().state() | optimizers | {"log_alpha": self.log_alpha}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.log_alpha[:] = state["log_alpha"]
        self.critic_optimizer.restore(state["critics"])
        self.alpha_optimizer.restore(state["temperature"])
