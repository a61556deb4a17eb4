"""The trainer's optimizer, over one flat vector of weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope import schedules
from upslope.errors import DivergedError, UsageError
from upslope.interfaces import Array, State
from upslope.jit.compiling import steady
from upslope.kernels import optimizers
from upslope.optim.plateau import Plateau
from upslope.settings.common import Settings


class LearningRate:
    """A schedule, times what plateaus have left of it."""

    def __init__(self, settings: Settings, total_steps: int | None) -> None:
        self.schedule = schedules.over(settings.learning_rate, total_steps)
        self.floor, self.multiplier, self.cuts = settings.plateau_min_lr, 1.0, 0
        self.plateau = None
        if settings.plateau_patience is not None:
            self.plateau = Plateau(
                "max",
                settings.plateau_factor,
                settings.plateau_patience,
                settings.plateau_threshold,
                settings.plateau_threshold_mode,
                settings.plateau_cooldown,
                settings.plateau_eps,
            )

    def __call__(self, step: int) -> float:
        scheduled = self.schedule(step)
        return max(scheduled * self.multiplier, min(self.floor, scheduled))

    def see_return(self, mean_return: float, step: int) -> None:
        if self.plateau and self.plateau.stalled(mean_return):
            rate = self(step)
            if self.plateau.lowered(rate, self.floor) < rate:
                self.multiplier *= self.plateau.factor
                self.cuts += 1

    def state(self) -> State:
        return {"multiplier": self.multiplier, "cuts": self.cuts, "plateau": self.plateau and self.plateau.state()}

    def restore(self, state: State) -> None:
        self.multiplier, self.cuts = float(state["multiplier"]), int(state["cuts"])
        if not 0 <= self.multiplier <= 1:
            raise ValueError(f"no plateau multiplies a learning rate by {self.multiplier}")
        if self.plateau and state["plateau"]:
            self.plateau.restore(state["plateau"])


class Optimizer:
    def __init__(self, settings: Settings, weights: Any, total_steps: int | None) -> None:
        self.weights, self.kind, self.updates = weights, settings.optimizer, 0
        self.learning_rate = LearningRate(settings, total_steps)
        self.after_step: list[Callable[[], None]] = []
        tf = self.kind == "rmsprop-tf"
        constants = {name: value for name, value in settings.values().items() if name in optimizers.Rule._fields}
        self.rule = optimizers.Rule(**constants, eps_in_sqrt=tf, lr_in_momentum=tf)
        sgd, adam = self.kind == "sgd", self.kind == "adam"
        kept = {"square": not sgd, "mean": adam or settings.centered, "velocity": sgd or settings.momentum > 0}
        self.averages = {name: self._zeros(len(weights) * used) for name, used in kept.items()}
        self.square, self.mean, self.velocity = self.averages.values()
        if tf:
            self.square[:] = 1
        self._step: Any = steady(optimizers.adam if adam else optimizers.sgd if sgd else optimizers.rmsprop)

    def state(self) -> State:
        return {"kind": self.kind, "updates": self.updates, "rate": self.learning_rate.state(), **self.averages}

    def restore(self, state: State) -> None:
        if state["kind"] != self.kind or any(state[name].shape != x.shape for name, x in self.averages.items()):
            raise UsageError(f"the saved {state['kind']} optimizer does not match these settings and weights")
        self.updates = int(state["updates"])
        self.learning_rate.restore(state["rate"])
        for name, average in self.averages.items():
            average[:] = state[name]

    def descend(self, grad: Array, lr: float, max_norm: float | None = None) -> float:
        """Take one step against `grad`, clipped to `max_norm`, and give its norm before clipping."""
        norm = self._descend(grad, lr, max_norm)
        for hook in self.after_step:
            hook()
        return norm

    def _descend(self, grad: Array, lr: float, max_norm: float | None) -> float:
        norm = optimizers.norm(grad)
        if not math.isfinite(norm):
            raise DivergedError("the gradient is not finite")
        gain = max_norm / norm if max_norm is not None and norm > max_norm else 1.0
        self.updates += 1
        if self.kind == "adam":
            self._step(self.weights, grad, self.mean, self.square, self.rule, lr, gain, self.updates)
        elif self.kind == "sgd":
            self._step(self.weights, grad, self.velocity, self.rule, lr, gain)
        else:
            self._step(self.weights, grad, self.square, self.mean, self.velocity, self.rule, lr, gain)
        return norm

    def _zeros(self, size: int) -> Any:
        return np.zeros(size, self.weights.dtype)
