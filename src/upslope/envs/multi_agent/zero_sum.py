"""Telling a game whose agents' rewards cancel, so that their mean measures nothing."""

from __future__ import annotations

import contextlib
import itertools
from typing import TYPE_CHECKING

import numpy as np

from upslope.envs.checks import random_play
from upslope.spaces.actions import Actions

if TYPE_CHECKING:
    from upslope.envs.task import Task

_EPISODES, _FEWEST, _ROUNDS = 20, 3, 5000


def rewards_cancel(task: Task) -> bool:
    """Whether, in a few episodes at random, the agents' returns differ among themselves yet always have one sum.

    It plays a copy of its own, or the instance that was passed: call it once training is over.
    """
    if task.agents < 2:
        return False
    episodes = [np.zeros(task.agents)]
    with random_play.quietly(), contextlib.closing(task.open_agents(range(task.agents))) as rows:
        for moment in itertools.islice(random_play.play(rows, Actions(task.action_space), 0), 1, _ROUNDS):
            episodes[-1] += moment.rewards
            if rows.endings.any():
                episodes.append(np.zeros(task.agents))
            if len(episodes) > _EPISODES:
                break
    if len(returns := np.array(episodes[:-1])) < _FEWEST:
        return False
    rounding = 1e-6 * np.abs(returns).max()
    # Agents who always get the same unequal pay have not shown that one's gain is another's loss.
    contested = np.ptp(returns, axis=1).max() > rounding and np.ptp(returns, axis=0).max() > rounding
    return bool(contested and np.ptp(returns.sum(1)) <= rounding)
