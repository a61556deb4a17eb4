"""Training on a device. Gradients, weights and metrics stay there until the iteration ends."""

from __future__ import annotations

import math
from typing import Any

import torch

from upslope.engines.torch.learner import TorchLearner
from upslope.engines.torch.mirror import Mirror
from upslope.errors import DivergedError
from upslope.interfaces import Algorithm, Array, Batch, Iteration
from upslope.kernels.torch.devices import upload
from upslope.objectives import Objective
from upslope.optim.torch_flat import DeviceOptimizer
from upslope.settings.common import Settings


class DeviceLearner(TorchLearner):
    tensors: Mirror

    def optimizer(self, settings: Settings, total_steps: int) -> DeviceOptimizer:
        return DeviceOptimizer(settings, self.tensors.weights, total_steps)

    def load(self, batch: Batch) -> None:
        self._columns: list[torch.Tensor] = []  # frees the last batch first
        self._columns = [upload(column, self.tensors.device) for column in batch]

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Any, dict[str, Any]]:
        index = upload(rows, self.tensors.device)
        return self._grad, self._differentiate((column[index] for column in self._columns), objective, update)


class Mirrored:
    """An algorithm whose policy has a mirror, kept level with it. `learns_there` is false of ES."""

    def __init__(self, algorithm: Algorithm, mirror: Mirror, learns_there: bool) -> None:
        self.algorithm, self.mirror, self.learns_there = algorithm, mirror, learns_there
        self.state, self.restore = algorithm.state, algorithm.restore

    def iterate(self, step: int) -> Iteration:
        self.mirror.upload()  # a callback may have changed the policy
        iteration = self.algorithm.iterate(step)
        metrics = {name: float(value) for name, value in iteration.metrics.items()}
        if not math.isfinite(metrics.get("grad_norm", 0.0)):
            raise DivergedError("the gradient is not finite")
        if self.learns_there:
            self.mirror.download()
            self.mirror.follow_normalizer()
        else:
            self.mirror.upload()  # for the evaluation that may follow
        return iteration._replace(metrics=metrics)
