"""Getting jobs done on the pool, and what they cost into the budget and the journal."""

from __future__ import annotations

import logging
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import replace
from typing import Any

from upslope.envs import lookup
from upslope.errors import RunError
from upslope.search.progress import row
from upslope.search.runner import StoppedError
from upslope.settings.options import Options
from upslope.settings.search import SIMULATOR_OPTIONS
from upslope.solver import jobs, stressing
from upslope.solver.budget import Budget
from upslope.solver.journal import RaceJournal
from upslope.solver.orders import Done, Job, Made, Match, Simulator
from upslope.solver.problem import Problem
from upslope.solver.results import Candidate
from upslope.workers.job_pool import JobPool
from upslope.workers.server import WorkerLostError

log = logging.getLogger("upslope")

_POLL_SECONDS = 0.1
_TRANSLATING = 0.08  # of the time; a class may need translating three times


class Runner:
    """`watch` is called while waiting, and `received` lists signals."""

    def __init__(self, problem: Problem, journal: RaceJournal, budget: Budget, pool: JobPool, received: list[str]):
        self.problem, self.journal, self.budget, self.pool, self.received = problem, journal, budget, pool, received
        self.watch: Callable[[], object] = lambda: None
        self.on_candidate: Callable[[], object] = lambda: None
        self._told = {f"Warning: {finding.message}" for finding in problem.findings.found}
        probe, options = journal.state.probe, problem.options
        assert probe
        wrappers = options.wrapper and tuple(map(lookup.wrapper, options.wrapper))
        names = (*SIMULATOR_OPTIONS, "rate_limit", "entities", "env_backend")
        made_by = {name: getattr(options, name) for name in names}
        made_by["wrapper"] = wrappers
        self.simulator = Simulator(
            problem.env,
            problem.portable,
            Options(**made_by, eval_episodes=0),
            options.wrapper,
            problem.limit,
            budget.total / probe.step_seconds if budget.by_time else budget.total,
            _TRANSLATING * budget.total if budget.by_time and options.env_backend == "auto" else math.inf,
            probe,
            probe.length,
        )

    def prepare(self) -> None:
        """Every worker comes to the same backend."""
        backends = [done.backend for _, done in self._completed(jobs.prepare, [self.simulator] * self.pool.size)]
        if not (backend := next(filter(None, backends), None)):
            raise RunError("every worker died as it made the simulator")
        self.journal.note(backend=backend)
        log.info(row("backend", "{} ({})".format(*backend)))

    def make(self, orders: Sequence[tuple[Candidate, Job]]) -> None:
        """Each candidate goes into the journal as soon as it is made."""
        for index, done in self._completed(jobs.make, [job for _, job in orders]):
            order = orders[index][0]
            made: Made = done.result
            config = made.config and made.config.with_options(**self._evaluation_options())
            if made.policy:
                origin = made.policy.origin
                named = config.origin() if config else self.problem.config().origin()
                algorithm = origin.algorithm
                made.policy.origin = replace(named, algorithm=algorithm, steps=origin.steps, **origin.labels())
            candidate = order._replace(
                steps=made.policy.origin.steps if made.policy else 0,
                length=statistics.fmean(made.scored.lengths) if made.scored else 0.0,
                seconds=done.seconds,
                spent=done.steps,
                step_seconds=made.step_seconds,
                failure=made.failure,
            ).after(made.scored)
            self.journal.add(candidate, made.policy, config.to_toml() if config else None, self.budget.seconds)
            if made.failure:
                self._tell(f"A run of {order.recipe} is dropped: {made.failure.rstrip('.')}.")
            self.on_candidate()

    def play(self, matches: Sequence[Match]) -> list[Any]:
        """Each one's batches of episodes."""
        results = dict(self._completed(jobs.play, matches))
        for done in results.values():
            if isinstance(done.result, Made):
                raise RunError(f"in evaluation, {done.result.failure}")
            self.journal.keep_observations(done.visited)
        self.budget.steps += sum(done.steps for done in results.values())
        return [results[index].result for index in range(len(matches))]

    def stress(self, order: stressing.Order) -> str:
        ((_, done),) = self._completed(stressing.stress, [order])
        self.budget.steps += done.steps
        return done.result if isinstance(done.result, str) else f"In the stress test, {done.result.failure}."

    def _evaluation_options(self) -> dict[str, Any]:
        return {name: getattr(self.problem.options, name) for name in ("eval_env", "eval_env_kwargs")}

    def _completed(self, function: Callable[[Any], Done], work: Sequence[Any]) -> Iterator[tuple[int, Done]]:
        running = {self.pool.submit(function, job): index for index, job in enumerate(work)}
        compiled = list[float]()
        before = self.budget.compiled
        while running:
            done, _ = futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):  # keep what can be kept
                if self.received and future.exception():
                    continue
                try:
                    outcome = future.result()
                except WorkerLostError as error:  # as when the system kills it for its memory
                    outcome = Done(Made(failure=f"its worker {error}"), 0, 0.0, 0.0, None, ())
                compiled.append(outcome.compiled)
                self.budget.compiled = before + max(sum(compiled) / self.pool.size, *compiled)  # side by side
                for warning in outcome.warnings:
                    self._tell(warning)
                yield running.pop(future), outcome
            if self.received:
                raise StoppedError
            self.watch()

    def _tell(self, warning: str) -> None:
        """Every job would give the same ones, but for their numbers."""
        if not any(told[:60] == warning[:60] for told in self._told):
            self._told.add(warning)
            log.warning(warning)
