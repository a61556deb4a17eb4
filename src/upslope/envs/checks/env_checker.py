"""A few seconds of random play in a new environment: the checks of a run, and the experiments that it cannot spare."""

from __future__ import annotations

import contextlib
import statistics
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from upslope.envs.checks.faults import WHY_COPIES
from upslope.envs.checks.findings import Finding, Findings
from upslope.envs.checks.monitor import FIRST_STEPS, SEED_ADVICE, is_loose
from upslope.envs.checks.random_play import Moment, play, quietly, replays
from upslope.envs.checks.sharing import REMEDY
from upslope.envs.native.env import NativeEnv
from upslope.envs.task import Task
from upslope.errors import RunError, UsageError
from upslope.interfaces import FILLER, PLAIN, RUNNING, TERMINATED, Envs
from upslope.jit.clock import clock
from upslope.settings.options import EnvOptions, Options
from upslope.spaces.actions import Actions
from upslope.spaces.entities import suggested
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf, has_sequence

_PLAY_SECONDS, _PLAY_STEPS, _PLAY_EPISODES = 1.5, 20_000, 100  # whichever comes first
_REPLAY_SECONDS, _REPLAY_STEPS = 0.4, 300  # the part of that play which is done again
_TIMING_SECONDS, _TIMED_STEPS = 0.1, 4 * FIRST_STEPS
_ALL_SECONDS = 6.0  # no experiment starts that would end later


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    observation_space: str | None = None
    action_space: str | None = None
    backend: str | None = None
    time_limit: int | None = None
    fixed_count: int | None = None  # of copies, where that is not upslope's to choose
    # Each is None where there was no way, or no time, to tell.
    repeats: bool | None = None
    alike: bool | None = None
    separate: bool | None = None
    compilable: bool = False  # whether its class looks as if the native backend would take it
    declined: str | None = None  # why a run of the default length would leave such a class to Python
    head: str = PLAIN  # the off-policy head that could train it, if any
    observation_bytes: int = 0
    rows: Leaf | None = None  # a table with a row for each option of the action
    allows_zero_rows: bool = False  # whether the mask allows a row of that table that is all zeros
    has_sequence: bool = False
    columns: Leaf | None = None  # or with a column for each
    ending_pays: bool = False  # whether a policy would gain by terminating its episodes early
    steps: int = 0
    step_seconds: float | None = None  # of one copy
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)


def step_seconds(task: Task) -> float:
    """What one step of one copy usually takes, from a moment of random play in a copy of its own."""
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        moments, began, durations = play(envs, Actions(task.action_space), 0), clock(), list[float]()
        next(moments)
        while len(durations) < _TIMED_STEPS and (len(durations) < 2 or clock() - began < _TIMING_SECONDS):
            durations.append(next(moments).seconds)
        return statistics.fmean(durations[len(durations) // 2 :]) / len(envs.obs)  # the first steps are watched


class _Trial:
    def __init__(self, task: Task, report: Report, stack: contextlib.ExitStack, began: float) -> None:
        self.task, self.report, self._stack = task, report, stack
        self._making_seconds, self._deadline = clock() - began, began + _ALL_SECONDS
        self.actions, self.envs = Actions(task.action_space), self._open()
        self.trace: list[Moment] = []
        self._trace_seconds = 0.0

    @property
    def saw_an_end(self) -> bool:
        """Whether the experiments took in a whole episode."""
        return any((moment.outcomes != RUNNING).any() for moment in self.trace)

    def measure(self) -> None:
        report, began, durations = self.report, clock(), []
        returns, lengths = np.zeros(len(self.envs.obs)), np.zeros(len(self.envs.obs), int)
        going_on: list[float] = []  # the rewards of steps that terminated nothing
        endings: list[tuple[int, float]] = []  # the length and the last reward of each episode that was terminated
        for age, moment in enumerate(play(self.envs, self.actions, 0)):
            began = began if age else clock()  # a slow reset should not cost the steps their time
            elapsed = clock() - began
            if age < 2 or (age <= _REPLAY_STEPS and elapsed < _REPLAY_SECONDS and age == len(self.trace)):
                self.trace.append(moment)
                self._trace_seconds = self.trace[0].seconds + elapsed
            if not age:
                continue
            real, ended = moment.outcomes != FILLER, ~np.isin(moment.outcomes, (RUNNING, FILLER))
            returns, lengths = returns + moment.rewards, lengths + real
            report.returns += returns[ended].tolist()
            report.lengths += lengths[ended].tolist()
            over = moment.outcomes == TERMINATED
            going_on += moment.rewards[real & ~over].tolist()
            endings += zip(lengths[over].tolist(), moment.rewards[over].tolist(), strict=True)
            returns[ended] = lengths[ended] = 0
            report.steps += int(real.sum())
            durations.append(moment.seconds / len(real))
            enough = age >= _PLAY_STEPS or (len(report.returns) >= _PLAY_EPISODES and age > 2 * _REPLAY_STEPS)
            if enough or elapsed > _PLAY_SECONDS:
                break
        report.step_seconds = statistics.median(durations)
        report.ending_pays = _ending_pays(going_on, endings, report.lengths, self.task.limit)
        report.observation_bytes = self.envs.obs[0].nbytes
        report.has_sequence = has_sequence(self.task.observation_space)
        if report.rows and len(self.actions.sizes) == 1:
            span, count = Observations(self.task.observation_space).span_of(report.rows), report.rows.space.shape[0]
            seen = ((m.obs[0, span].reshape(count, -1).any(1), m.masks[0]) for m in self.trace if not m.outcomes[0])
            report.allows_zero_rows = any(
                mask.sum() > 1 and mask.size == count and mask[~rows].any() for rows, mask in seen
            )
        if not (
            report.rows or report.has_sequence or self.task.multi_agent or (self.task.vector and self.envs.masks.size)
        ):
            report.head = self.actions.suited_head()

    def compare(self) -> None:
        """Play the same seed and actions again: alone, in another copy, and in turns with that copy."""
        report, cost = self.report, self._trace_seconds
        if not (getattr(self.envs, "seeded", True) and self._has_time(cost)):
            return
        report.repeats = self._replays(self.envs)
        if not (report.repeats and self.task.copyable and self._has_time(self._making_seconds + 2 * cost)):
            return
        other = self._open(1)
        # A simulator that the second copy has taken over shows here too.
        report.separate = self._replays(self.envs, beside=play(other, self.actions, 1))
        if self._has_time(cost):
            report.alike = self._replays(other)

    def _replays(self, envs: Envs, beside: Iterator[Moment] | None = None) -> bool | None:
        return replays(self.trace, play(envs, self.actions, 0), beside) or (
            None if is_loose(self.task.first) else False
        )

    def _has_time(self, seconds: float) -> bool:
        return clock() + seconds < self._deadline

    def _open(self, index: int = 0) -> Envs:
        return self._stack.enter_context(contextlib.closing(self.task.open_real(1, index, learning=not index)))


def _ending_pays(
    going_on: list[float], endings: list[tuple[int, float]], lengths: list[int], limit: int | None
) -> bool:
    """Whether no step gains, and a termination costs less than the steps that it spares.

    Episodes that all end at one step have a horizon, which the policy does not choose.
    """
    if not (going_on and endings) or max(going_on) > 0 or min(lengths) == max(lengths):
        return False
    longest, cost = limit or max(lengths), statistics.fmean(going_on)
    return cost < 0 and statistics.fmean(last - cost * (1 + longest - length) for length, last in endings) > 0


def check(env: Any, options: EnvOptions, limit: int | None = None) -> Report:
    """An environment that cannot be found or made raises. Whatever goes wrong after that is a finding."""
    report, began, trial = Report(), clock(), None
    findings = Findings(lambda finding: None, strict=False)
    with findings, contextlib.closing(Task(env, options, limit, "auto")) as task:
        report.observation_space, report.action_space = str(task.observation_space), str(task.action_space)
        report.rows, report.columns = (suggested(*task.spec[:2], axis) for axis in (0, 1))
        report.backend, report.time_limit, report.fixed_count = task.backend, task.limit, task.fixed_count
        report.compilable = task.backend == "gymnasium" and task.looks_compilable()
        try:
            with contextlib.ExitStack() as stack:
                trial = _Trial(task, report, stack, began)
                trial.measure()
                trial.compare()
            if task.backend == "native" and isinstance(task.first.unwrapped, NativeEnv):
                task.open(1).close()  # which compiles it
        except (UsageError, RunError) as error:
            findings.tell(
                "error", " ".join([f"{str(error).rstrip('.')}.", *getattr(error, "__notes__", ())]), refused=True
            )
        except Exception as error:
            traceback.print_exc()
            report.separate = False if WHY_COPIES in getattr(error, "__notes__", ()) else report.separate
            findings.tell(
                "error",
                " ".join(line.strip() for line in traceback.format_exception_only(error)),
                refused=report.separate is not False,
            )
    if report.compilable and not findings.has("error"):
        _try_compiling(report, env, options, limit)
    _explain(report, findings, thorough=trial is not None and trial.saw_an_end and not task.vector)
    report.findings = [finding for finding in report.findings if finding.kind not in (options.skip_check or ())]
    return report


def _try_compiling(report: Report, env: Any, options: EnvOptions, limit: int | None) -> None:
    """Choose as a run of the default length would."""
    steps = Options.defaults()["steps"]
    with quietly(), contextlib.closing(Task(env, options, limit, "auto", steps=steps)) as task:
        report.backend, report.compilable = task.backend, bool(task.compiled) or task.looks_compilable()
        report.declined = None if task.compiled else task.reason


def _explain(report: Report, findings: Findings, thorough: bool) -> None:
    if report.repeats is False:
        findings.tell("seed", f"one seed and the same actions gave two different episodes, {SEED_ADVICE}")
    if report.separate is False:
        findings.tell(
            "sharing", f"the copies are not separate: playing one changes what another returns. {REMEDY}", refused=True
        )
    if report.alike is False and not findings.has("randomness", "sharing", "normalization"):
        message = (
            "the copies are not alike: with one seed and the same actions, two of them gave different episodes, so"
            " evaluation would measure another problem. Draw whatever varies in reset, from self.np_random."
        )
        findings.tell("copies", message)
    # Shared state that did no harm in a whole episode is only scratch space.
    harmless = report.separate and thorough
    report.findings = [finding for finding in findings.found if not (harmless and finding.kind == "sharing")]
    report.separate = False if findings.has("sharing") and not harmless else report.separate
