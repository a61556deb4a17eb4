"""Limiting how far continuous actions move in a step, and adding up how far they do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import kernel


class Limiter(NamedTuple):
    last: Array  # (N, A)
    rest: Array  # (A,): what stands for the last controls at an episode's start
    steps: Array  # (A,): the most that each may change; infinite for a choice


@kernel
def settle(limiter: Limiter, outcomes: Array) -> None:
    """Start again from rest wherever an episode had ended."""
    for n in range(len(outcomes)):
        for j in range(len(limiter.rest) if outcomes[n] != RUNNING else 0):
            limiter.last[n, j] = limiter.rest[j]


@kernel
def limit(limiter: Limiter, controls: Array) -> None:
    """In place."""
    for n in range(len(controls)):
        for j in range(controls.shape[1]):
            last, step = limiter.last[n, j], limiter.steps[j]
            limiter.last[n, j] = controls[n, j] = min(max(controls[n, j], last - step), last + step)


@kernel
def add_travel(travel: Array, previous: Array, controls: Array, inverse_ranges: Array, lengths: Array) -> None:
    """`lengths` counts each episode's earlier steps."""
    for n in range(len(controls)):
        for j in range(controls.shape[1]):
            sent = np.float32(controls[n, j])  # as the plant gets it, and as a rule would give it
            travel[n] = travel[n] + abs(sent - previous[n, j]) * inverse_ranges[j] if lengths[n] else 0.0
            previous[n, j] = sent
        lengths[n] += 1
