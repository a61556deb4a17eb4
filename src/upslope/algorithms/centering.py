"""Keeping a critic's targets around zero and of unit size, whatever the level and the units of the rewards."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array, Rollout
from upslope.jit.compiling import steady
from upslope.kernels import returns
from upslope.policy.core import PolicyCore

_LEAST_MEMORY = 5000  # steps: enough to span the episodes that several environments play side by side
_RESOLUTION = 1e-6  # differences under this share of the reward are rounding, and must not be scaled up


def decay(steps: int, step: int) -> float:
    """What `steps` more leave of a running sum, so that it follows the last quarter or so of a run at `step`."""
    return math.exp(-steps / (_LEAST_MEMORY + step / 4))


class Centering:
    """The critic stands for `offset + scale * output`. Both follow the last quarter or so of the run.

    A constant c in every reward adds c / (1 - gamma) to every value, which gradient steps reach only slowly.
    So the offset is solved for: it is the constant that makes the mean temporal-difference error zero. Where
    nothing terminates this is reward centring (Naik et al., 2024), and it stays right where episodes do.
    """

    def __init__(self, policy: PolicyCore) -> None:
        self.policy, self.normalizer = policy, policy.normalizer
        self.sums = np.zeros(3)  # see returns.bellman_sums
        self._bellman_sums = steady(returns.bellman_sums)

    def fit_offset(self, rollout: Rollout, gamma: float, step: int) -> None:
        normalizer = self.normalizer
        self._kept = decay(rollout.rewards.size, step)
        self.sums *= self._kept
        self.sums += self._bellman_sums(
            rollout.rewards,
            rollout.outcomes,
            rollout.values,
            rollout.final_values,
            normalizer.reward_scale,
            gamma,
        )
        steps, terminations, errors = self.sums.tolist()
        # The offset enters each step's error times gamma - 1, and a termination's times -1.
        self._weight = max((1 - gamma) * steps + gamma * terminations, 1e-9 * steps)
        normalizer.value_offset[0] = errors / self._weight
        self._least = _RESOLUTION * errors / steps

    def fit_scale(self, rollout: Rollout, targets: Array) -> None:
        """Follow the mean and size of `targets`, and change no value in doing so: PopArt (van Hasselt et al., 2016).

        Any level in the critic's outputs suits the offset. Left there, it would hold the scale at its largest for good.
        """
        normalizer, before = self.normalizer, self.normalizer.reward_scale
        last_layer = self.policy.actor.weights[self.policy.mlp.last_layer("critic")]

        level = float(targets.sum() / self.sums[0])
        for outputs in (last_layer[-1:], rollout.values, rollout.final_values):
            outputs -= level
        normalizer.value_offset[0] += before * level
        self.sums[2] += before * level * self._weight

        squares = before**2 * float(np.square(targets - level, dtype=float).sum()) + len(targets) * self._least**2
        normalizer.see_returns(len(targets), squares, self._kept)
        for outputs in (last_layer, rollout.values, rollout.final_values):
            outputs *= before / normalizer.reward_scale
