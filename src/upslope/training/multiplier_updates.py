"""When the Lagrange multipliers are updated, and from which episodes."""

from __future__ import annotations

import math
import statistics

import numpy as np

from upslope.algorithms.lagrangian import Lagrangian
from upslope.evaluation.periodic import RunEvaluator
from upslope.evaluation.scoring import Evaluation, joined
from upslope.interfaces import Array, Metrics, State
from upslope.policy.core import PolicyCore

TRAINED_PER_GREEDY = 3  # steps
_UPDATES, _USUAL_RUN = 100, 300_000  # a longer run is updated as often at first, since it may be stopped early
_MOST_EPISODES, _MOST_INTERVALS = 300, 4  # of one update
_SCOUTS = 1 / 16  # of its episodes


class MultiplierUpdates:
    """They follow the greedy policy, which is the one that ships. With no spare simulator, training stands in."""

    def __init__(self, lagrangian: Lagrangian, evaluator: RunEvaluator, total_steps: int) -> None:
        self._lagrangian, self._evaluator, self._total = lagrangian, evaluator, total_steps
        self._last_step = self._played = 0
        self._length = 0.0  # of a greedy episode

    def review(self, policy: PolicyCore, steps: int) -> Metrics:
        """Update them, if it is time."""
        evaluator, lagrangian, since = self._evaluator, self._lagrangian, steps - self._last_step
        interval = min(self._total, max(10 * steps, _USUAL_RUN)) / _UPDATES
        if since < interval or not evaluator.lengths:
            return {}
        if not evaluator.can_play_midway:
            figures, self._played = lagrangian.training_figures(self._played), lagrangian.episodes
        else:
            figures = self._greedy_figures(policy, since / TRAINED_PER_GREEDY)
        if not len(figures):
            return {}
        self._last_step = steps
        return lagrangian.update(figures, min(since / interval, _MOST_INTERVALS), min(steps / self._total, 1))

    def _greedy_figures(self, policy: PolicyCore, budget: float) -> Array:
        """Of about so many steps. Where episodes may have grown much longer, a few go first to show that."""
        evaluator, batches = self._evaluator, list[Evaluation]()
        length = self._length or evaluator.lengths[-1]
        for share in (1,) if length > (evaluator.task.limit or math.inf) / 2 else (_SCOUTS, 1):
            room = min(int(budget / length), _MOST_EPISODES - sum(len(each.lengths) for each in batches))
            if (count := math.ceil(share * room)) <= 0:
                break
            result, self._played = evaluator.greedy(policy, count, self._played), self._played + count
            if not result:
                self._length += TRAINED_PER_GREEDY * budget
                break
            batches.append(result)
            budget -= sum(result.lengths)
            self._length = length = statistics.fmean(joined(batches).lengths)
        return np.transpose(list(joined(batches).figures.values()))

    def state(self) -> State:
        return {"last_step": self._last_step, "played": self._played, "length": self._length} | self._lagrangian.state()

    def restore(self, state: State) -> None:
        self._last_step, self._played, self._length = state["last_step"], state["played"], state["length"]
        self._lagrangian.restore(state)
