"""Averaging metrics."""

from __future__ import annotations

from upslope.interfaces import Metrics


class RunningMeans:
    """The mean of each name, over the additions that had it."""

    def __init__(self) -> None:
        self.sums: dict[str, list[float]] = {}

    def add(self, metrics: Metrics, weight: int = 1) -> None:
        sums = self.sums
        for name, value in metrics.items():
            if pair := sums.get(name):
                pair[0] += weight * value
                pair[1] += weight
            else:
                sums[name] = [weight * value, weight]

    def take(self) -> Metrics:
        """The means so far. Averaging then starts afresh."""
        sums, self.sums = self.sums, {}
        return {name: total / count for name, (total, count) in sums.items()}
