"""When a metric has stopped improving, and what that does to a learning rate."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upslope.interfaces import State

_COUNTERS = ("best", "num_bad_epochs", "cooldown_counter")


@dataclass(eq=False, repr=False)
class Plateau:
    mode: str = "min"
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4
    threshold_mode: str = "rel"
    cooldown: int = 0
    eps: float = 1e-8

    best: float | None = None
    num_bad_epochs: int = 0
    cooldown_counter: int = 0

    def is_better(self, metric: float) -> bool:
        if self.best is None or math.isinf(self.best) or not math.isfinite(metric):
            return math.isfinite(metric)
        # A relative margin of |best|, not of best, stays right for negative returns.
        margin = self.threshold * (abs(self.best) if self.threshold_mode == "rel" else 1)
        return metric > self.best + margin if self.mode == "max" else metric < self.best - margin

    def stalled(self, metric: float) -> bool:
        """Take the next metric, and say whether patience has just run out."""
        if self.is_better(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs <= self.patience:
            return False
        self.num_bad_epochs, self.cooldown_counter = 0, self.cooldown
        return True

    def lowered(self, rate: float, floor: float) -> float:
        lower = max(rate * self.factor, floor)
        return lower if rate - lower > self.eps else rate

    def state(self) -> State:
        return {name: getattr(self, name) for name in _COUNTERS}

    def restore(self, state: State) -> None:
        self.best = None if state["best"] is None else float(state["best"])
        self.num_bad_epochs, self.cooldown_counter = int(state["num_bad_epochs"]), int(state["cooldown_counter"])
