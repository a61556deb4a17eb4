"""Running mean and variance of observations."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import kernel, reduction

LIMIT = 10.0  # normalised features are clipped to this
_FLAT = 1e-12  # a feature that varies less than this is left at its own scale


@kernel
def accumulate(obs: Array, rows: Array, center: Array, sums: Array) -> None:
    """Add the rows' distances from `center`, and their squares, to `sums` (2, D)."""
    for row in rows:
        for j in range(obs.shape[1]):
            distance = np.float64(obs[row, j]) - center[j]
            sums[0, j] += distance
            sums[1, j] += distance * distance


@kernel
def merge(stats: Array, seen: int, sums: Array, added: int, norm: Array) -> None:
    """Merge `sums` about the shift in `norm` into `stats` (mean, variance), then refresh `norm`.

    This is the pairwise update of Chan, Golub and LeVeque (1979). It leaves `sums` zeroed.
    """
    share = added / max(seen + added, 1)
    for j in range(stats.shape[1]):
        if added:
            offset = sums[0, j] / added
            spread = sums[1, j] / added - offset * offset
            if spread < 1e-14 * offset * offset:  # only the rounding of that difference
                spread = 0.0
            delta = norm[0, j] + offset - stats[0, j]
            stats[0, j] += share * delta
            stats[1, j] = (1 - share) * (stats[1, j] + share * delta * delta) + share * spread
        sums[0, j] = sums[1, j] = 0.0
        std = math.sqrt(stats[1, j])
        norm[0, j], norm[1, j], norm[2, j] = stats[0, j], 1 / std if std > _FLAT else 1.0, LIMIT


@reduction
def all_finite(x: Array) -> bool:
    zero = 0.0
    for value in x.flat:
        zero += 0.0 * value  # NaN for NaN and for infinity
    return zero == 0


@reduction
def explained_variance(advantages: Array, targets: Array, rows: Array) -> float:
    """1 - Var(target - value) / Var(target), or 0 where the targets do not vary."""
    a_mean = t_mean = a_spread = t_spread = 0.0
    for row in rows:
        a_mean += advantages[row]
        t_mean += targets[row]
    for row in rows:
        a_spread += (advantages[row] - a_mean / len(rows)) ** 2
        t_spread += (targets[row] - t_mean / len(rows)) ** 2
    return 1 - a_spread / t_spread if t_spread > 0 else 0.0
