"""Proximal policy optimisation with the clipped surrogate (Schulman et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, ClassVar

from upslope import schedules
from upslope.algorithms import kl_control
from upslope.algorithms.base import RunContext, TaskSpec, power_of_two
from upslope.algorithms.input_rescaling import preserve_outputs
from upslope.algorithms.on_policy import OnPolicy
from upslope.averaging import RunningMeans
from upslope.errors import UsageError
from upslope.interfaces import Array, Iteration, Needs
from upslope.kernels import keys
from upslope.objectives import PPOObjective
from upslope.policy.networks.mlp import MlpNetwork
from upslope.settings import PPO
from upslope.settings.ranges import times


def _from_scratch(task: TaskSpec) -> dict[str, Any]:
    """Episodes run in step, so a short rollout holds only one phase of them, and the policy forgets the others.

    From 300k steps to 5M the critic grows good enough to trust, and the last gains are small beside the noise.
    """
    late = min(max(math.log(task.steps / 3e5) / math.log(5e6 / 3e5), 0), 1)
    rollout = min(max(task.steps, 3e4) / 100, 1024 * 16**late)
    values: dict[str, Any] = {"steady_inputs": True, "n_steps": task.n_steps(power_of_two(rollout), with_gru=64)}
    if not late:
        return values
    return values | {
        "n_epochs": round(4 + 4 * late),
        "batch_size": power_of_two(256 * 4**late),
        "learning_rate": f"linear:{3e-3 * 2**late:.2g}:{6e-5 / 3**late:.1g}",
        "ent_coef": task.bonus(0.03 if task.continuous else 0.042 * 2**late),
        "gae_lambda": round(0.92 - 0.13 * late, 2),
        "clip_range": round(0.25 - 0.1 * late, 2),
        "noise_persistence": round(0.15 * (1 - late), 2),
    }


class PPOAlgorithm(OnPolicy[PPO]):
    sb3_tags: ClassVar = {"policy_loss": "train/policy_gradient_loss"}
    handles_imitation = True

    @staticmethod
    def needs(settings: PPO) -> Needs:
        return OnPolicy.needs(settings)._replace(preserves_imitation=settings.kl_step is not None)

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """The fewer the steps, the more often and the harder it learns from them."""
        values: dict[str, Any] = OnPolicy.automatic(task) | {
            "n_steps": task.n_steps(power_of_two(task.between(256, 1024)), with_gru=64),
            "batch_size": power_of_two(task.between(128, 256)),
            "n_epochs": round(task.between(6, 4)),
            "learning_rate": task.rate(3e-3),
            "ent_coef": task.bonus(task.between(0.04, 0.03) * (1 if task.continuous else 1.4)),
            "clip_range": 0.25,
        }
        if task.continuous >= 3 and task.steps > 5e5:  # as in locomotion, where haste learns to stand still
            millions = min(max(task.steps / 1e6, 1), 10)
            values |= {"activation": "tanh", "gamma": 0.992, "gae_lambda": 0.95, "beta2": 0.999, "clip_range": 0.2}
            values |= {"ent_coef": 0.0, "noise_persistence": 0.0, "learning_rate": task.rate(3e-4 * millions**0.5)}
            values |= {"mean_coef": 0.0, "advantage_floor": False}
            values |= {"batch_size": power_of_two(64 * millions), "n_epochs": round(10 / millions**0.7)}
        elif not (task.recurrent or task.refining):
            values |= _from_scratch(task)
        if task.entities:  # each step has many rows to learn from
            values["batch_size"] //= 2
        if task.recurrent:  # a minibatch must hold several sequences
            values["batch_size"] = max(values["batch_size"], 256)
        if task.imitated:
            values |= kl_control.automatic(task)
        return values

    @staticmethod
    def ranges(settings: PPO, task: TaskSpec) -> dict[str, str]:
        return OnPolicy.ranges(settings, task) | {
            "n_epochs": times(settings.n_epochs, 2 / 3, 1, 3 / 2, 5 / 2),
            "batch_size": times(settings.batch_size, 1 / 2, 1, 2),
            "clip_range": "0.15:0.5",
        }

    def __init__(self, settings: PPO, context: RunContext) -> None:
        super().__init__(settings, context)
        if settings.steady_inputs and not isinstance(context.policy.network, MlpNetwork):
            raise UsageError("steady_inputs rewrites an MLP's weights, so it cannot serve a CNN or your model")
        self.clip_range = schedules.over(settings.clip_range, context.steps)
        self.key = keys.fold(context.seed, keys.SHUFFLE)
        if settings.critic_warmup or settings.kl_step is not None:
            self.kl_control = kl_control.KLControl(settings, context, self.optimizer)

    def iterate(self, step: int) -> Iteration:
        settings = self.settings
        lr, ent_coef, clip_range = self.optimizer.learning_rate(step), self.ent_coef(step), self.clip_range(step)
        on_means = settings.bound_coef, self.mean_coef(step)
        objective = PPOObjective(ent_coef, settings.vf_coef, clip_range, self.standardizes_batches, False, *on_means)

        rows = self.gather(step)
        means = RunningMeans()
        for minibatch in self._minibatches(rows, keys.fold(self.key, step)):
            grad, metrics = self.learner.gradient(minibatch, objective, self.optimizer.updates)
            if settings.target_kl and metrics.get("approx_kl", 0.0) > 1.5 * settings.target_kl:
                means.add(metrics)
                break
            metrics["grad_norm"] = self.optimizer.descend(grad, lr, settings.max_grad_norm)
            if self.kl_control:
                self.kl_control.hold_back()
            means.add(metrics)

        metrics = {name: float(mean) for name, mean in means.take().items()}  # on a device, they are tensors
        metrics |= self.kl_control.adapt(metrics.get("approx_kl", 0.0), step) if self.kl_control else {}
        normalizer = self.policy.normalizer
        before = normalizer.norm.copy() if settings.steady_inputs and normalizer.normalizes_obs else None
        iteration = self.finish(metrics | {"learning_rate": lr, "ent_coef": ent_coef, "clip_range": clip_range})
        if before is not None:
            preserve_outputs(self.policy, before)
        return iteration

    def _minibatches(self, rows: Array, key: int) -> Iterator[Array]:
        size, order = self.settings.batch_size, rows.copy()
        for epoch in range(self.settings.n_epochs):
            self.shuffle(order, keys.fold(key, epoch))
            for start in range(0, len(order), size):
                yield order[start : start + size]
