"""A count-based exploration bonus (Strehl and Littman, 2008; Tang et al., 2017), paid only while rewards are flat."""

from __future__ import annotations

import logging
import math

import numpy as np

from upslope.interfaces import Array, Rollout, State
from upslope.jit.compiling import steady
from upslope.kernels import rewards

WAITING, ON, OVER = range(3)
_STEPS, _EPISODES = 200, 4  # in a row, that show rewards to be flat
_FINDS = 30  # steps that do better, after which the rewards themselves lead the way
_LAST_START, _LAST_END = 0.3, 0.6  # shares of the run
_LONGEST_GAMBLE = 150_000  # steps
_CELLS, _ACROSS = 2**18, 4  # in all, and across the range that each feature has while rewards are flat
_UNIT, _BLIND_UNIT = 0.03, 1e-3  # a share of the largest reward; and where all were zero, less than any is likely to be
_COMMON, _OVER_COSTS = 0.2, 100.0


class Novelty:
    """Rewards are flat when step after step pays the highest reward ever seen, and that is zero or a cost.

    Nothing then tells one action from another, so each state earns `unit / sqrt(visits)` until something better has
    been found often enough. It happens once, and early: the run must be left time to learn from the true rewards alone.
    """

    def __init__(self, total_steps: int, may_override: bool = False) -> None:
        self._total_steps, self._may_override, self.phase, self.began = total_steps, may_override, WAITING, 0
        self.highest, self.largest = -math.inf, 0.0  # of all rewards, and of their sizes
        self.flat = 0.0  # the reward that switched it on
        self.counts = np.zeros(rewards.COUNTS, np.int64)  # see rewards.follow_flatness
        self.first_costs = 0.0  # the share of the first steps that cost anything
        self.ranges = np.zeros((2, 0))  # each feature's least and greatest value in the streak
        self.visits = np.zeros(0, np.int32)
        self._follow = steady(rewards.follow_flatness)

    @property
    def unit(self) -> float:
        """The bonus of a first visit, or 0 while there is none."""
        if self.phase != ON:
            return 0.0
        if self.flat < 0:  # less than a step costs, so that ending the episode still pays
            return -self.flat / 2
        return (_OVER_COSTS if self.overrides_costs else _UNIT) * self.largest or _BLIND_UNIT

    @property
    def overrides_costs(self) -> bool:
        """Where most actions cost, rewards are flat because it has learned to avoid them. It must try them again.

        That is a gamble: if there is nothing to find, the policy was already the best.
        """
        costly = self._may_override and self.first_costs > _COMMON
        return costly and self.began > 0 and self.highest == self.flat == 0

    def see(self, rollout: Rollout, step: int) -> None:
        if self.phase == OVER:
            return
        counts, flat = self.counts, self.flat if self.phase == ON else math.inf
        young = counts[rewards.STEPS] < _STEPS
        self.highest, size = self._follow(rollout.rewards, rollout.outcomes, self.highest, flat, counts)
        self.largest = max(self.largest, size)
        if young:
            self.first_costs = float(counts[rewards.COSTS] / max(counts[rewards.STEPS], 1))
        obs = rollout.obs.reshape(rollout.outcomes.size, -1)
        late = step >= (_LAST_END if self.phase == ON else _LAST_START) * self._total_steps
        late = late or (self.overrides_costs and step - self.began >= _LONGEST_GAMBLE)
        if late or counts[rewards.FINDS] >= _FINDS or (self.phase == WAITING and self.highest > 0):
            self.phase, self.ranges, self.visits = OVER, np.zeros((2, 0)), np.zeros(0, np.int32)
        elif self.phase == WAITING:
            self._wait(obs, step)
        if self.phase == ON:
            rewards.count_visits(obs, rollout.outcomes.ravel(), self._inverse_widths(), self.visits)

    def _wait(self, obs: Array, step: int) -> None:
        streak, episodes = self.counts[rewards.STREAK], self.counts[rewards.STREAK_EPISODES]
        if streak < min(len(obs), _STEPS) / 2:
            self.ranges = self.ranges[:, :0]
            return
        obs = np.vstack([obs, self.ranges]) if self.ranges.size else obs
        self.ranges = np.array([obs.min(0), obs.max(0)], float)
        if streak >= _STEPS and episodes >= _EPISODES:
            self.phase, self.flat, self.visits = ON, self.highest, np.zeros(_CELLS, np.int32)
            self.began = max(step, 1)
            if self.overrides_costs:
                logging.getLogger("upslope").info(
                    "It now avoids every cost, so for a while it will ignore them to look for a reward. If there is"
                    " none, it goes back to this policy. --no-novelty-bonus turns that off."
                )

    def _inverse_widths(self) -> Array:
        spans = self.ranges[1] - self.ranges[0]
        return _ACROSS / np.where(spans > 0, spans, 1)

    def add_bonus(self, obs: Array, to: Array, scale: float = 1.0) -> None:
        """Add that of each row of `obs`, divided by `scale`. Their mean is taken off, or it would pay to dawdle."""
        bonus = np.zeros(len(obs))
        rewards.add_novelty(obs, self._inverse_widths(), self.visits, self.unit / scale, bonus)
        to += bonus - bonus.mean()

    def state(self) -> State:
        names = "phase", "began", "highest", "largest", "flat", "counts", "first_costs", "ranges", "visits"
        return {name: getattr(self, name) for name in names}

    def restore(self, state: State) -> None:
        for name in self.state():
            setattr(self, name, np.array(state[name]) if isinstance(state[name], np.ndarray) else state[name])
