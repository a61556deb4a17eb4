"""Keyed randomness: every draw is a pure function of a 64-bit key, and keys derive from keys.

`fold(key, i)` is output i of SplitMix64 seeded with `key` (Steele, Lea and Flood, 2014).
"""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import inline, inline_kernel, kernel, reduction

# What a run's seed is first folded with.
WEIGHTS, ACTIONS, RESETS, SHUFFLE, NOISE, PERIODIC, EVALUATION, DROPOUT = range(8)
NEXT = -1  # an environment's next episode has the key fold(this episode's key, NEXT)

GAMMA = np.uint64(0x9E3779B97F4A7C15)
MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_M1, _M2 = np.uint64(MIXERS[0][1]), np.uint64(MIXERS[1][1])


@inline_kernel
def fold(key: int, index: int) -> int:
    z = np.uint64(key) + np.uint64(index + 1) * GAMMA
    z = (z ^ (z >> np.uint64(30))) * _M1
    z = (z ^ (z >> np.uint64(27))) * _M2
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


def spawn(key: int, count: int, first: int = 0) -> Array:
    """The keys `fold(key, first)`, `fold(key, first + 1)`, ..."""
    keys = np.empty(count, np.int64)
    _spawn(key, first, keys)
    return keys


@kernel
def _spawn(key: int, first: int, keys: Array) -> None:
    for i in range(len(keys)):
        keys[i] = fold(key, first + i)


def delay(keys: Array) -> None:
    """Shift keys so that `fold(key, i + 1)` is what `fold(key, i)` was: a draw that went unused comes again."""
    keys.view(np.uint64)[:] -= GAMMA


def reset_seed(key: int) -> int:
    """The seed for `env.reset`: 31 bits, which the C and legacy NumPy generators of simulators accept."""
    return key & 0x7FFFFFFF


@inline
def uniform(key: int) -> float:
    """A number in [0, 1)."""
    return (np.uint64(key) >> np.uint64(11)) * 2.0**-53


@inline
def normal(key: int) -> float:
    """A standard normal, by the Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key)))
    return radius * math.cos(2.0 * math.pi * uniform(fold(key, 0)))


@kernel
def shuffle(rows: Array, key: int) -> None:
    """Fisher-Yates, in place."""
    for i in range(len(rows) - 1, 0, -1):
        j = int(uniform(fold(key, i)) * (i + 1))
        rows[i], rows[j] = rows[j], rows[i]


@reduction
def orthonormal_rows(out: Array, key: int) -> None:
    """Fill a wide matrix with random orthonormal rows. LAPACK's QR would depend on its thread count."""
    count, width = out.shape
    for i in range(count):
        row = out[i]
        for j in range(width):
            row[j] = normal(fold(key, i * width + j))
        for earlier in range(i + 1):
            other, dot = out[earlier], 0.0
            for j in range(width):
                dot += row[j] * other[j]
            share = dot if earlier < i else 1.0 - 1.0 / math.sqrt(dot)  # against itself: rescale to one
            for j in range(width):
                row[j] -= share * other[j]
