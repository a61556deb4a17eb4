"""Fitting the discount to the time limit, which is found from the episodes themselves."""

from __future__ import annotations

import numpy as np

from upslope.algorithms.time_limit import TimeLimit
from upslope.interfaces import FILLER, TERMINATED, TRUNCATED, Rollout

_LEAST = 0.9  # a share of a short episode would be a step or two, which hides every delayed reward
_FINITE = 4  # times as far ahead, where a clock or a termination says that the task itself ends at the limit


class Horizon:
    """A discount is a chance of 1 - gamma that each step is the last, so the time limit suggests one.

    It looks `share` of the limit ahead, and no further than `gamma` does. Episodes that terminate need no discount.
    """

    def __init__(self, share: float, gamma: float) -> None:
        self.share, self.most = share, gamma
        # For the steps at a time limit and for the others: their count, and their rewards' sum and sum of squares.
        self.sums = np.zeros((2, 3))

    def gamma(self, rollout: Rollout, limit: TimeLimit | None) -> float:
        """Where the time limit turns out to be a deadline, or is observed, this marks its steps as terminations."""
        cut = rollout.outcomes == TRUNCATED
        for sums, chosen in zip(self.sums, (cut, ~cut & (rollout.outcomes != FILLER)), strict=True):
            rewards = rollout.rewards[chosen]
            sums += len(rewards), rewards.sum(), np.square(rewards).sum()
        if self.is_final(limit):
            rollout.outcomes[cut] = TERMINATED
        return self.fitted(limit)

    def fitted(self, limit: TimeLimit | None) -> float:
        """The discount for the steps in `sums`."""
        if self.is_deadline():
            return self.most
        cuts, others = self.sums[:, 0].tolist()
        share = self.share * (_FINITE if limit and (limit.has_clock or limit.terminates) else 1)
        return float(min(max(1 - cuts / (share * max(cuts + others, 1)), _LEAST), self.most))

    def is_final(self, limit: TimeLimit | None) -> bool:
        """Whether nothing comes after the time limit, so that it must not bootstrap."""
        return bool(limit and limit.has_clock) or self.is_deadline()

    def is_deadline(self) -> bool:
        """Whether the last step holds most of the rewards' variance. It is then a terminal reward."""
        (cuts, cut_sum, cut_squares), (others, other_sum, other_squares) = self.sums.tolist()
        usual = other_sum / max(others, 1)
        last, rest = cut_squares - 2 * usual * cut_sum + cuts * usual**2, other_squares - usual * other_sum
        return bool(others >= 5 * cuts and last > 2 * rest + 1e-12 * other_squares)
