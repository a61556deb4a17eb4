"""Standardising a rollout's advantages without scaling a quiet one's noise up to full size."""

from __future__ import annotations

import math

import numpy as np

from upslope.algorithms.centering import decay
from upslope.interfaces import Array


class AdvantageFloor:
    """Divides by the rollout's deviation, or by that of the last quarter or so of the run if that is larger.

    Where nothing happens, advantages are only the critic's error. At full size they would walk the policy at random.
    """

    def __init__(self) -> None:
        self.sums = np.zeros(2)  # of the rollouts, and of their variances in the units of returns

    def standardize(self, advantages: Array, rows: Array, scale: float, step: int) -> None:
        """In place. They are in units of `scale`."""
        real = advantages if len(rows) == len(advantages) else advantages[rows]
        mean = float(real.sum()) / len(rows)
        centered = real - mean
        variance = scale**2 * float(centered @ centered) / len(rows)
        kept = decay(len(rows), step)
        count, variances = self.sums.tolist()
        self.sums[:] = count, variances = kept * count + 1, kept * variances + variance
        advantages -= mean
        advantages /= math.sqrt(max(variance, variances / count)) / scale + 1e-8
