"""Handing a run's evaluations to other processes, once they prove slow enough to repay starting those."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from upslope.interfaces import Members, Metrics, Scores
from upslope.jit.clock import clock

Score: TypeAlias = Callable[[Members], tuple[Scores, list[Metrics]]]

PATIENCE = 1.0  # seconds: about what a process takes to start


class ParallelEvaluator:
    """Each episode has its key beforehand, so where it is played changes nothing."""

    def __init__(self, start_pool: Callable[[], Score]) -> None:
        self._start_pool, self._seconds = start_pool, 0.0
        self._there: Score | None = None

    def score(self, here: Score, least_here: int, members: Members) -> tuple[Scores, list[Metrics]]:
        """`here` plays in this process, and gets the first `least_here` members in any case."""
        results, count = list[tuple[Scores, list[Metrics]]](), len(members.noise)
        while len(results) < count and (len(results) < least_here or self._seconds < PATIENCE):
            began, at = clock(), len(results)
            results.append(here(Members(*(field[at : at + 1] for field in members))))
            self._seconds += clock() - began
        if len(results) < count:
            self._there = self._there or self._start_pool()
            results.append(self._there(Members(*(field[len(results) :] for field in members))))
        scores, infos = zip(*results, strict=True)
        return Scores(*map(np.concatenate, zip(*scores, strict=True))), [info for part in infos for info in part]
