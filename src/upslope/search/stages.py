"""The search itself. What it does follows from the seed and the results, and never from which run ended first."""

from __future__ import annotations

import contextlib
import math
import statistics
from typing import Any

from upslope.errors import UsageError
from upslope.kernels import keys
from upslope.search.results import TrialResult, Verdict
from upslope.search.runner import OutOfTimeError, Runner, standing
from upslope.search.sampler import Sampler
from upslope.search.verdict import LOOKS, is_final, judge

_STAGES = ("trial", "race", "verdict", "draw")
_FIRST_LOOK = 2 * min(LOOKS)  # runs


def rounds(trials: int) -> list[tuple[int, int]]:
    """The race after this many trials: how many are in each round, and the new seeds that each gets."""
    field = min(math.ceil(trials / 4), 6)
    return [(size, seeds) for size, seeds in ((field, 2), (math.ceil(field / 2), 3)) if size > 1]


def runs_after(trials: int) -> int:
    """About how many runs the race and the verdict take."""
    return sum(size * seeds for size, seeds in rounds(trials)) + _FIRST_LOOK * (1 + (trials > _FIRST_LOOK))


def most_after(trials: int) -> int:
    """How many they can take at most."""
    return sum(size * seeds for size, seeds in rounds(trials)) + 2 * max(LOOKS)


def _form(runs: list[TrialResult]) -> tuple[float, float, float]:
    """The fewer failures the better, then the less violation of any requirements, then the higher the mean score."""
    scores = [run.merit for run in runs if not run.failure]
    return len(scores) / len(runs), -statistics.fmean(run.violation for run in runs), statistics.fmean(scores)


class Search:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.plan = runner, runner.plan
        self.stage, self.orders = "trial", list[TrialResult]()  # every run that was asked for
        self.trials: list[TrialResult] = []
        self.verdict: Verdict | None = None

    def results(self, stage: str | None = None) -> list[TrialResult]:
        done = self.runner.journal.results
        return [done[order.key] for order in (self.orders_of(stage) if stage else self.orders) if order.key in done]

    def orders_of(self, stage: str) -> list[TrialResult]:
        return [order for order in self.orders if order.stage == stage]

    def run(self) -> bool:
        """What is left of the three stages, as far as the time allows. False if no trial could challenge."""
        journal = self.runner.journal
        with contextlib.suppress(OutOfTimeError):
            self.explore(journal.standing.trials)
            journal.stand(journal.standing._replace(trials=len(self.trials)))
            if not (challenger := self.race()):
                return False
            self.compare(challenger)
        return True

    def winning_trial(self) -> int:
        """The verdict's, unless none of its runs keeps the requirements and another trial's does."""
        trial = self.verdict.trial if self.verdict and self.verdict.gain else 0
        best = max(self.results(), key=standing)
        own = max((run for run in self.results() if run.trial == trial), key=standing)
        return best.trial if own.violation and not best.violation and not best.failure else trial

    def explore(self, count: int | None) -> None:
        """Trials: `count` of them, or as many as the bounds allow.

        Each is drawn from the results of all but the last few before it, so that those can still be running.
        """
        runner, options, sampler, shown = self.runner, self.plan.options, Sampler(self.plan.ranges), 0
        lag = max(4, runner.width) if options.tune_seconds else self.plan.lag
        for trial in range(count or options.most_trials):
            for result in runner.results(self.orders[shown : max(trial - lag, 0)]):
                sampler.show(result)
                shown += 1
            order = TrialResult("trial", trial, self._seed("trial", trial), self.plan.first)
            if known := runner.journal.results.get(order.key):
                order = known
            elif trial:
                runner.wait_for_room()
                if trial > 1 and not count and not runner.has_time_for(1 + runs_after(trial + 1)):
                    break
                order = order._replace(values=sampler.draw(self._seed("draw", trial)))
            self.orders.append(order)
            runner.start(order)
        self.trials = list(self.orders)  # their number keys the seeds to come
        self.trials = self._run(self.trials)

    def race(self) -> TrialResult | None:
        """The trial that holds up best on more seeds, halving the field as it goes. None if none can challenge."""
        self.stage, field, used = "race", sorted(self._entrants(), key=_form, reverse=True), 0
        for size, seeds in rounds(len(self.trials)):
            field = field[:size]
            orders = self._orders("race", [runs[0] for runs in field], range(used, used := used + seeds))
            if len(field) < 2 or not self._has_time(orders, _FIRST_LOOK):
                break
            results = self._run(orders)
            field = sorted((runs + results[i :: len(field)] for i, runs in enumerate(field)), key=_form, reverse=True)
        return field[0][0] if field else None

    def compare(self, challenger: TrialResult) -> None:
        """With the preset, on more seeds for as long as that may settle it."""
        self.stage, worst = "verdict", min(run.merit for run in self.results() if not run.failure)
        with contextlib.suppress(OutOfTimeError):
            for seeds in LOOKS:
                orders = self._orders("verdict", [challenger, self.trials[0]], range(seeds))
                if self.verdict and (is_final(self.verdict) or not self._has_time(orders, 0)):
                    break
                results = self._run(orders)
                self.verdict = judge(results[::2], results[1::2], worst)

    def _entrants(self) -> list[list[TrialResult]]:
        """The trials that scored, grouped by their settings, which a short list of choices repeats."""
        groups: dict[Any, list[TrialResult]] = {}
        for result in self.trials:
            with contextlib.suppress(UsageError):
                groups.setdefault(self.plan.settings_of(result), []).append(result)
        return [runs for runs in groups.values() if runs[0].trial and not all(run.failure for run in runs)]

    def _orders(self, stage: str, field: list[TrialResult], indices: range) -> list[TrialResult]:
        """All get the same seeds. A search that is extended gets new ones."""
        seeds = [self._seed(stage, len(self.trials), index) for index in indices]
        return [TrialResult(stage, entrant.trial, seed, entrant.values) for seed in seeds for entrant in field]

    def _has_time(self, orders: list[TrialResult], more: int) -> bool:
        left = sum(not self.runner.has_started(order) for order in orders)
        return not left or self.runner.has_time_for(left + more)

    def _run(self, orders: list[TrialResult]) -> list[TrialResult]:
        asked = {order.key for order in self.orders}
        self.orders += [order for order in orders if order.key not in asked]
        for order in orders + self._spare_work():
            self.runner.start(order)
        return self.runner.results(orders)

    def _spare_work(self) -> list[TrialResult]:
        """The verdict will need the preset's runs whoever wins the race, so workers that would wait take those."""
        ahead = self._orders("verdict", self.trials[:1], range(min(LOOKS)))
        return [order for order in ahead if not self.runner.has_started(order)][: self.runner.width - 1]

    def _seed(self, purpose: str, *indices: int) -> int:
        key = keys.fold(self.plan.seed, -2 - _STAGES.index(purpose))
        for index in indices:
            key = keys.fold(key, index)
        return keys.reset_seed(key)
