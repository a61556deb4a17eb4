"""Running statistics that put observations and rewards on a unit scale."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array
from upslope.kernels import moments


class Normalizer:
    """Networks see `clip((obs - shift) * scale, -limit, limit)` and values in units of `reward_scale`.

    Both start as the identity and change only between iterations.
    """

    def __init__(self, size: int) -> None:
        self.norm = np.repeat(np.array([[0], [1], [np.inf]], np.float32), size, axis=1)
        self.stats = np.zeros((2, size))  # mean and variance
        self.totals = np.zeros(3)  # observations seen, returns seen, and the sum of those returns' squares
        self._sums = np.zeros((2, size))

    @property
    def normalizes_obs(self) -> bool:
        return bool(self.totals[0])

    @property
    def reward_scale(self) -> float:
        """The root mean square of the discounted return. Unlike a deviation, it suits constant rewards."""
        _, count, squares = self.totals.tolist()
        return math.sqrt(squares / count) if squares else 1.0

    def see_returns(self, count: int, squares: float) -> None:
        self.totals[1] += count
        self.totals[2] += squares

    def see_rows(self, obs: Array, rows: Array) -> None:
        moments.accumulate(obs, rows, self.norm[0], self._sums)
        self.see_sums(self._sums, len(rows))

    def see_sums(self, sums: Array, count: int) -> None:
        """Take the sums of (obs - shift) and of its square over `count` observations."""
        moments.merge(self.stats, int(self.totals[0]), sums, count, self.norm)
        self.totals[0] += count

    def tensors(self) -> dict[str, Array]:
        return {"obs_norm": self.norm, "obs_stats": self.stats, "totals": self.totals}
