"""Getting the result of a run: from the journal, or else from the job pool and into the journal."""

from __future__ import annotations

import logging
import math
import statistics
from collections.abc import Callable, Hashable, Iterable
from concurrent import futures
from time import monotonic
from typing import Any, Protocol

from upslope.errors import RunError, UsageError
from upslope.policy.core import PolicyCore
from upslope.search.journal import Journal
from upslope.search.results import TrialResult
from upslope.search.trial import TrialOutput
from upslope.settings.ranges import Range
from upslope.settings.search import SearchOptions
from upslope.workers.job_pool import JobPool
from upslope.workers.server import WorkerLostError

log = logging.getLogger("upslope")

_POLL_SECONDS = 0.1
_KEPT = 16  # policies, which is more than can still win
_MARGIN = 1.2  # on an estimate of time: the settings that score best tend to be the slower ones


class StoppedError(Exception):
    """By a signal."""


class OutOfTimeError(Exception):
    pass


class Searched(Protocol):
    """An algorithm's settings, or a rule's parameters."""

    options: SearchOptions
    ranges: dict[str, Range]
    baseline: str  # what trial 0 is called
    seed: int
    max_restarts: int

    @property
    def first(self) -> dict[str, Any]:
        """The values of trial 0."""

    @property
    def lag(self) -> int:
        """How many trials may be running when the next is drawn."""

    def settings_of(self, result: TrialResult) -> Hashable:
        """The same for trials that do not differ."""

    def submit(self, pool: JobPool, order: TrialResult) -> futures.Future[TrialOutput]: ...


class Runner:
    """An order is a `TrialResult` with no score yet. `watch` is called while waiting, and `received` lists signals."""

    def __init__(self, plan: Searched, journal: Journal, pool: JobPool, received: list[str]) -> None:
        self.plan, self.journal, self.width = plan, journal, pool.size
        self.watch: Callable[[], object] = lambda: None
        self.limit = plan.options.tune_seconds or math.inf
        self._pool, self._received = pool, received
        self._running: dict[futures.Future[TrialOutput], TrialResult] = {}
        self._best: dict[int, tuple[TrialResult, PolicyCore]] = {}  # of each trial's runs since this process began
        self._told = set[str]()
        self.steps: dict[tuple[str, int, int], int] = {}  # that each run of a rule played
        self._origin: float | None = None

    @property
    def seconds(self) -> float:
        """Over every resume. As in a run, the clock does not count start-up and compilation."""
        return self.journal.seconds if self._origin is None else monotonic() - self._origin

    def seconds_for(self, runs: int) -> float | None:
        """An estimate, which allows for the last of them to end alone."""
        recent = [result.seconds for result in list(self.journal.results.values())[-40:] if not result.failure]
        return statistics.fmean(recent) * (runs + self.width - 1) / self.width if recent else None

    def has_time_for(self, runs: int) -> bool:
        """Beyond those that are under way."""
        return self.seconds + _MARGIN * (self.seconds_for(runs + len(self._running)) or 0) < self.limit

    def has_started(self, order: TrialResult) -> bool:
        return order.key in self.journal.results or any(order.key == each.key for each in self._running.values())

    def start(self, order: TrialResult) -> None:
        if self.has_started(order):
            return
        try:
            self._running[self.plan.submit(self._pool, order)] = order
        except UsageError as error:
            self._record(order, TrialOutput(0, failure=str(error)))

    def wait_for_room(self) -> None:
        """One job waits its turn, so that no worker is idle while the next is drawn."""
        self._wait(lambda: len(self._running) <= self.width)

    def results(self, orders: Iterable[TrialResult]) -> list[TrialResult]:
        wanted, done = list(orders), self.journal.results
        for order in wanted:
            self.start(order)
        self._wait(lambda: all(order.key in done for order in wanted))
        return [done[order.key] for order in wanted]

    def policy(self, result: TrialResult) -> PolicyCore | None:
        """That of a run from before a resume is trained again, since the journal keeps none."""
        if (best := self._best.get(result.trial)) and best[0].key == result.key:
            return best[1]
        for future in self._running:
            future.cancel()
        self._running, self.limit, again = {}, math.inf, self.plan.submit(self._pool, result)
        while futures.wait([again], _POLL_SECONDS).not_done:
            if self._received:
                raise StoppedError
        return self._output(result, again).policy

    def kept(self, trial: int) -> PolicyCore | None:
        """The best that this process has of a trial's settings."""
        return self._best[trial][1] if trial in self._best else None

    def _wait(self, enough: Callable[[], bool]) -> None:
        while not enough():
            done, _ = futures.wait(self._running, _POLL_SECONDS, futures.FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):  # keep what can be kept
                if not (self._received and future.exception()):
                    order = self._running.pop(future)
                    self._record(order, self._output(order, future))
            if self._received:
                raise StoppedError
            # Without the first trial there would be no policy to give.
            if self.seconds > self.limit and not enough() and not any(map(_is_first, self._running.values())):
                raise OutOfTimeError
            self.watch()

    def _output(self, order: TrialResult, future: futures.Future[TrialOutput]) -> TrialOutput:
        try:
            return future.result()
        except WorkerLostError as error:
            if order.trial:  # as when the system kills it for its memory
                return TrialOutput(0, failure=f"its worker {error}")
            restarts, baseline = self.plan.max_restarts, self.plan.baseline
            raise RunError(f"a worker {error}, after {restarts} restarts on one run of {baseline}") from None

    def _record(self, order: TrialResult, output: TrialOutput) -> None:
        if self._origin is None and output.seconds:
            self._origin = monotonic() - output.seconds - self.journal.seconds
        scores = dict(zip(("score", "unseen"), output.scores, strict=False))
        result = order._replace(**scores, seconds=output.seconds, failure=output.failure, violation=output.violation)  # type: ignore[arg-type]
        self.journal.add(result, self.seconds)
        self.steps[result.key] = output.steps
        best = self._best.get(result.trial)
        if output.policy and (not best or standing(result) > standing(best[0])):
            self._best[result.trial] = result, output.policy
        if len(self._best) > _KEPT:
            del self._best[min(filter(None, self._best), key=lambda trial: standing(self._best[trial][0]))]
        for warning in output.warnings if _is_first(order) else ():
            log.warning(warning)
        if output.failure and (kind := output.failure[:20]) not in self._told:
            self._told.add(kind)
            log.warning("A run of trial %d scores worst: %s.", order.trial, output.failure.rstrip("."))


def _is_first(order: TrialResult) -> bool:
    return order.stage == "trial" and order.trial == 0


def standing(result: TrialResult) -> tuple[float, float, int]:
    """Orders runs in a way that does not depend on which ended first."""
    return *result.rank, result.seed
