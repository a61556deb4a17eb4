"""Hindsight experience replay (Andrychowicz et al., 2017), with goals from later in the same episode."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.interfaces import Array, State
from upslope.jit.compiling import steady
from upslope.kernels import replay
from upslope.kernels.replay import Goals, Ring, Targets, Transitions
from upslope.spaces.goals import goal_spans
from upslope.spaces.observations import Observations

_SHARE = 0.8  # of each batch: four relabelled transitions to each real one, as in the paper
_WRONG = 0.05  # of the rewards checked. Goals are kept as float32, so one at the very threshold may differ.


class Hindsight:
    """Makes most of each batch into single steps towards a goal that the episode went on to reach.

    The first keeps its own goal, which checks that `compute_reward` gives the rewards that the steps were paid.
    It may not, if a wrapper changes them, or if it needs the step's info, which is not kept.
    """

    def __init__(self, inputs: Observations, compute_reward: Callable[..., Any], batch_size: int, limit: float) -> None:
        (achieved, desired), self._compute_reward, self._limit = goal_spans(inputs), compute_reward, limit
        count, size = max(int(_SHARE * batch_size), 1), desired.stop - desired.start
        self._shape = (count, *inputs.space["desired_goal"].shape)  # type: ignore[index]
        reached, wanted = np.zeros((2, count, size), np.float32)
        self._goals = Goals(achieved.start, desired.start, reached, wanted, np.zeros(1))
        self._infos = np.array([{} for _ in range(count)])
        self._relabel = steady(replay.relabel)
        self._takes_batches: bool | None = None
        self.trusted, self.checked, self.wrong = True, 0, 0
        self.sums = np.zeros(3)  # the count, sum and sum of squares of the rewards given

    def relabel(self, ring: Ring, targets: Targets, key: int, batch: Transitions) -> bool:
        """Says whether the batch is fit to learn from."""
        if not self.trusted:
            return True
        if not self._relabel(ring, key, self._goals, batch):
            return False
        try:
            rewards = self._rewards().clip(-self._limit, self._limit)
        except Exception as error:
            return self._give_up(f"raised {error!r:.100}")
        paid, self.checked = self._goals.first_reward.item(), self.checked + 1
        self.wrong += not abs(rewards.item(0) - paid) <= 1e-4 * abs(paid) + 1e-5
        if self.wrong >= 3 + _WRONG * self.checked or not np.isfinite(rewards[0]):
            return self._give_up(f"gave {rewards[0]:g} for a step that was paid {paid:g}")
        rewards = np.where(rewards < targets.outlier_threshold, targets.outlier_factor * rewards, rewards)
        places = np.concatenate([[0], 1 + np.flatnonzero(batch.discounts[1 : len(rewards)])])
        rewards = rewards[places]
        self.sums += len(rewards), rewards.sum(), rewards @ rewards
        batch.returns[places] = (rewards - targets.offset * (1 - targets.gamma)) / targets.scale
        batch.discounts[places] = targets.gamma
        return True

    def _give_up(self, what: str) -> bool:
        self.trusted = False
        message = "Hindsight replay is off from here: compute_reward(achieved_goal, desired_goal, {}) %s."
        logging.getLogger("upslope").warning(message, what)
        return False

    def _rewards(self) -> Array:
        """Gymnasium-Robotics asks that `compute_reward` take batches, but many take one goal at a time."""
        achieved, desired = (x.reshape(self._shape).copy() for x in (self._goals.achieved, self._goals.desired))
        if self._takes_batches:
            return np.asarray(self._compute_reward(achieved, desired, self._infos), float).reshape(len(achieved))
        each = np.array(
            [self._compute_reward(*goals, {}) for goals in zip(achieved, desired, strict=True)], float
        ).ravel()
        if self._takes_batches is None and np.ptp(each):
            try:
                together = np.asarray(self._compute_reward(achieved, desired, self._infos), float).ravel()
                self._takes_batches = np.array_equal(together, each)
            except Exception:
                self._takes_batches = False
        return each

    def state(self) -> State:
        return {"trusted": self.trusted, "checked": self.checked, "wrong": self.wrong, "sums": self.sums}

    def restore(self, state: State) -> None:
        self.trusted, self.checked, self.wrong, self.sums[:] = (state[name] for name in self.state())
