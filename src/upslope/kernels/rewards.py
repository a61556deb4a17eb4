"""Statistics of the rewards and the states in rollouts, from which the rewards that are learned from are made."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import FILLER, RUNNING, TERMINATED, Array
from upslope.jit.compiling import inline, kernel
from upslope.kernels.keys import fold

# A histogram has a bin for zeros, one for positive rewards, and one for each octave of the negative ones.
ZERO, POSITIVE, FIRST_OCTAVE, BINS = 0, 1, 2, 130
_OCTAVE_OF_ONE = 64
_GAP = 5  # empty octaves between the ordinary rewards and the outliers

STEPS, COSTS, STREAK, STREAK_EPISODES, FINDS, COUNTS = range(6)  # places in `counts`, and its length


@inline
def _octave(size: float) -> int:
    return min(max(math.frexp(size)[1] + _OCTAVE_OF_ONE, FIRST_OCTAVE), BINS - 1)


@kernel
def add_to_histogram(rewards: Array, outcomes: Array, histogram: Array, highest: Array) -> None:
    """`histogram` is (bins, outcomes, 3): the count, sum and sum of squares of each one's rewards."""
    for t in range(len(rewards)):
        for n in range(rewards.shape[1]):
            if outcomes[t, n] != FILLER:
                reward = rewards[t, n]
                sums = histogram[_octave(-reward) if reward < 0 else POSITIVE if reward else ZERO, outcomes[t, n]]
                sums[0] += 1
                sums[1] += reward
                sums[2] += reward * reward
                highest[0] = max(highest[0], reward)


@kernel
def first_outlier_bin(histogram: Array, highest: float) -> int:
    """The bin just beyond the highest wide gap, if every positive reward is on its near side. Otherwise BINS."""
    beyond = BINS
    for index in range(BINS - 1, FIRST_OCTAVE - 1, -1):
        used = histogram[index, 0, 0] + histogram[index, 1, 0] + histogram[index, 2, 0] > 0
        if used or (highest > 0 and index == _octave(highest)):
            if beyond < BINS and beyond - index > _GAP:
                return beyond
            if highest > 0 and index <= _octave(highest):
                break
            beyond = index
    return BINS


def octave_start(index: int) -> float:
    """The size of the smallest penalty in a bin."""
    return 2.0 ** (index - _OCTAVE_OF_ONE - 1)


@kernel
def follow_flatness(rewards: Array, outcomes: Array, highest: float, flat: float, counts: Array) -> tuple[float, float]:
    """Add to `counts`, and give the highest reward so far and the largest size of one here.

    A streak is of steps that paid the highest. A find is a reward above `flat`, or a termination where all steps cost.
    """
    size = 0.0
    for t in range(len(rewards)):
        for n in range(rewards.shape[1]):
            reward, outcome = rewards[t, n], outcomes[t, n]
            if outcome == FILLER:
                continue
            if reward == highest:
                counts[STREAK] += 1
                counts[STREAK_EPISODES] += outcome != RUNNING
            else:
                counts[STREAK] = counts[STREAK_EPISODES] = 0
            highest, size = max(highest, reward), max(size, abs(reward))
            counts[STEPS] += 1
            counts[COSTS] += reward < 0
            counts[FINDS] += reward > flat or (outcome == TERMINATED and reward == highest < 0)
    return highest, size


@inline
def _cell(obs: Array, inverse_widths: Array, cells: int) -> int:
    key = 0
    for j in range(len(obs)):
        key = fold(key, int(min(max(np.floor(obs[j] * inverse_widths[j] + 0.5), -1e18), 1e18)))
    return key % cells


@kernel
def count_visits(obs: Array, outcomes: Array, inverse_widths: Array, visits: Array) -> None:
    """Each row of `obs` falls in a cell of a grid, and the cells are hashed into `visits`."""
    for row in range(len(obs)):
        visits[_cell(obs[row], inverse_widths, len(visits))] += outcomes[row] != FILLER


@kernel
def add_novelty(obs: Array, inverse_widths: Array, visits: Array, coefficient: float, rewards: Array) -> None:
    """Add coefficient / sqrt(visits) for each row of `obs`."""
    for row in range(len(obs)):
        rewards[row] += coefficient / math.sqrt(max(visits[_cell(obs[row], inverse_widths, len(visits))], 1))
