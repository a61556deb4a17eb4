"""Telling from its training returns that a run did not learn, or lost what it had, and the likeliest remedy."""

from __future__ import annotations

import math
import statistics

import numpy as np

from upslope.formatting import format_number
from upslope.training.config import Config
from upslope.training.history import History
from upslope.training.run import Run

_FEWEST = 8  # episodes whose mean is worth comparing
_SURE = 2.5  # standard errors
_FAR = 0.25  # of what the run had gained at its best
_SHORT = 50  # episodes, or iterations, that are too few to expect a gain from


class _Curve:
    """The mean training return over any stretch of a run's episodes."""

    def __init__(self, history: History) -> None:
        rows = [row for row in history.rows if "episode_return" in row]
        self._ends = np.array([0, *(row["episodes"] for row in rows)])
        self._sums = np.cumsum([0, *np.diff(self._ends) * [row["episode_return"] for row in rows]])
        self.episodes = int(self._ends[-1])
        self.spread = statistics.pstdev(history.returns) if history.returns else 0.0

    def mean(self, first: float, last: float) -> float:
        before, after = np.interp([first, last], self._ends, self._sums)
        return float((after - before) / (last - first))

    def above(self, high: float, low: float, *counts: float) -> bool:
        """Whether two means, of so many episodes, differ by more than chance or rounding."""
        error = self.spread * math.sqrt(sum(1 / count for count in counts))
        return high - low > _SURE * error + 1e-9 * abs(low)


def advice(run: Run, history: History, config: Config, evaluated: bool) -> str | None:
    """Where the run was `evaluated` on the way, those scores have already shown any fall."""
    if run.stop_reason not in ("steps", "max_seconds", "callback"):
        return None
    if run.steps <= (wait := config.needs.warmup_steps) and wait:
        return f"It learned nothing, because learning starts after {wait:,} steps: lower --learning-starts."
    if (curve := _Curve(history)).episodes < 2 * _FEWEST or config.options.env_schedule:  # a moving task has no trend
        return None
    tail = max(curve.episodes / 10, _FEWEST)
    began, ended = curve.mean(0, _FEWEST), curve.mean(curve.episodes - tail, curve.episodes)
    if fall := _fall(curve, began, ended, tail):
        return None if evaluated else f"{fall}. To hold on to a gain, try {gentler(run)}."
    # A quick gain shows against the first few episodes, and a slight one only against many.
    starts = np.geomspace(_FEWEST, curve.episodes / 2, 4)
    if any(curve.above(ended, curve.mean(0, count), count, tail) for count in starts):
        return None
    if (greedy := run.evaluation) and curve.above(greedy.mean_return, ended, len(greedy.returns), tail):
        return None  # the noise of training hides what the policy knows
    first, last = format_number(began), format_number(ended)
    news = f"It ended no better than it began: {first} in its first episodes, and {last} in its last."
    return f"{news} {_against_stalling(run, curve, config, curve.above(began, ended, _FEWEST, tail))}"


def _fall(curve: _Curve, began: float, ended: float, tail: float) -> str | None:
    best = max(curve.mean(first, first + tail) for first in np.linspace(0, curve.episodes - tail, 20))
    sure = curve.above(best, ended, tail / 2, tail / 2)  # halved, since the best of many is partly luck
    if sure and curve.above(best, began, _FEWEST) and best - ended > _FAR * (best - began):
        return f"Its training return ended at {format_number(ended)}, well below its best of {format_number(best)}"
    return None


def gentler(run: Run) -> str:
    rate = max(row.get("learning_rate", 0.0) for row in run.history) / 3
    return f"a lower rate that decays: --learning-rate linear:{rate:.1g}"


def _against_stalling(run: Run, curve: _Curve, config: Config, worse: bool) -> str:
    if not run.metrics.get("learning_rate", 1) and not any(row.get("learning_rate") for row in run.history):
        return "Its learning rate is zero: raise --learning-rate."
    if worse:
        return f"Its steps may be too large: try {gentler(run)}."
    if not curve.spread:
        return "Its recent episodes all returned the same, so there is nothing to climb: reward partial progress too."
    if min(curve.episodes, run.metrics["iterations"]) < _SHORT:
        return "It was short: raise --steps."
    if not config.preset or not config.given.isdisjoint(config.settings.names()):
        return "Try the algorithm's name with no settings of your own, so that a preset chooses them, or more --steps."
    return "Try more --steps, or see that the observation holds all that a good action depends on."
