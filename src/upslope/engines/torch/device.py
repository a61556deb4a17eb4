"""Training on a device. Gradients, weights and metrics stay there until the iteration ends."""

from __future__ import annotations

import math
from typing import Any

import torch

from upslope.engines.torch.learner import TorchLearner
from upslope.engines.torch.mirror import Mirror
from upslope.errors import DivergedError
from upslope.interfaces import Algorithm, Array, Batch, Iteration, Objective
from upslope.kernels.torch.devices import upload


class DeviceLearner(TorchLearner):
    tensors: Mirror
    _version = -1

    def gradient(self, batch: Batch, rows: Array, objective: Objective) -> tuple[Any, dict[str, Any]]:
        mirror = self.tensors
        if self._version != mirror.uploads:  # a new iteration; workers' observations were never seen here
            self._columns: list[torch.Tensor] = []  # frees the last rollout first
            obs = torch.cat(mirror.seen) if mirror.seen else upload(batch.obs, mirror.device)
            self._columns = [obs, *(upload(column, mirror.device) for column in batch[1:])]
            self._version, mirror.seen = mirror.uploads, []
        index = upload(rows, mirror.device)
        return self._grad, self._differentiate((column[index] for column in self._columns), objective)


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
