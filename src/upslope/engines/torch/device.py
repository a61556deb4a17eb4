"""Training on a device. Gradients, weights and metrics stay there until the iteration ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from upslope.engines.torch.learner import TorchLearner
from upslope.engines.torch.mirror import Mirror
from upslope.errors import DivergedError
from upslope.interfaces import Array, Batch, Iteration, Sequences
from upslope.kernels.torch.devices import upload
from upslope.objectives import Objective
from upslope.optim.torch_flat import DeviceOptimizer
from upslope.policy.networks.torch.precision import full_precision
from upslope.settings.common import Settings


class DeviceLearner(TorchLearner):
    tensors: Mirror

    def _optimizer(self, settings: Settings, total_steps: int) -> DeviceOptimizer:
        return DeviceOptimizer(settings, self.tensors.weights, total_steps)

    def load(self, batch: Batch, sequences: Sequences | None = None) -> None:
        super().load(batch, sequences)
        self.tensors.follow_normalizer()  # a first rollout may have set it
        self._uploaded: list[torch.Tensor] = []  # frees the last batch first
        self._uploaded = [upload(column, self.tensors.device) for column in batch]

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Any, dict[str, Any]]:
        return self._grad, self._differentiate(rows, objective, update)

    def _columns(self, rows: Array) -> Iterable[torch.Tensor]:
        index = upload(rows, self.tensors.device)
        return (column[index] for column in self._uploaded)


def mirrored(iterate: Callable[[int], Iteration], mirror: Mirror, learns_there: bool, step: int) -> Iteration:
    """One iteration, with the policy and its mirror level before and after."""
    mirror.upload()  # a callback may have changed the policy
    with full_precision:
        iteration = iterate(step)
    metrics = {name: float(value) for name, value in iteration.metrics.items()}
    if not math.isfinite(metrics.get("grad_norm", 0.0)):
        raise DivergedError("the gradient is not finite")
    if learns_there:
        mirror.download()
        mirror.follow_normalizer()
    else:
        mirror.upload()  # for the evaluation that may follow
    return iteration._replace(metrics=metrics)
