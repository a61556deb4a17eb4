"""In a worker: train one run of a search, and score its final policy."""

from __future__ import annotations

import contextlib
import logging
import logging.handlers
from collections.abc import Iterator
from typing import NamedTuple

from upslope.engines import choice
from upslope.envs.fit import fitted
from upslope.envs.task import Task
from upslope.errors import DivergedError, EndlessEpisodeError, UsageError, is_of_compiled_code
from upslope.evaluation.requirements import violation
from upslope.evaluation.scoring import Evaluation, joined, play_by
from upslope.jit.clock import clock
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.training.build import Components
from upslope.training.config import Config
from upslope.training.initial_policy import trained_policy
from upslope.training.loop import Loop
from upslope.training.recorder import Recorder
from upslope.training.tasks import Tasks, as_chosen, open_tasks
from upslope.workers.server import WorkerLostError

_FIRST_EPISODES, _MOST_EPISODES = 8, 1024

# A worker serves one search. These are its compiled tasks, for training and for scoring, and what keeps them open.
_compiled: list[Tasks] = []
_open = contextlib.ExitStack()


class Job(NamedTuple):
    config: Config
    episodes: list[int]  # the key of each set to score on
    compiled: bool  # whether its tasks are
    check_compiled: (
        bool  # whether a compiled class is compared with its Python form, which can double a short run's time
    )
    preset: bool  # then a refusal is about the user's input, and not about values that the search drew
    class_compiled: bool = False  # what `auto` chose for the search


class TrialOutput(NamedTuple):
    seconds: float
    scores: tuple[float, ...] = ()
    policy: PolicyCore | None = None
    failure: str | None = None
    warnings: tuple[str, ...] = ()
    steps: int = 0  # that a rule played
    violation: float = 0.0


def run_trial(job: Job) -> TrialOutput:
    with collected_warnings() as records:
        if any(task.backend != "native" for tasks in _compiled for task in tasks):  # a trial went on in Python
            _compiled.clear()
            _open.close()
        if job.compiled and not _compiled:
            with contextlib.suppress(UsageError, MemoryError):  # the attempt meets it again
                _compiled.append(_open_tasks(job, _open))
        began, answer = clock(), _attempt(job, records)
    told = () if answer.failure else tuple(record.getMessage() for record in records)
    return answer._replace(seconds=clock() - began, warnings=told)


def _attempt(job: Job, records: list[logging.LogRecord]) -> TrialOutput:
    try:
        with contextlib.ExitStack() as stack:
            try:
                components, judge = _build(job, stack)
                records.clear()  # the plan met these, and has told them
                components.start(None)
            except UsageError as error:
                if job.preset:
                    raise
                return TrialOutput(0, failure=str(error))
            recorder = Recorder(components, None, None)
            Loop(recorder, []).train()
            if recorder.run.stop_reason == "diverged":
                raise DivergedError
            if recorder.run.stop_reason != "steps":  # a scheduler signals every process of a job
                raise WorkerLostError(f"was {recorder.run.stop_reason}")
            try:
                results = _scores(components, policy := recorder.selection.chosen, judge, job)
            except EndlessEpisodeError:  # a greedy policy that is stuck, which other settings may not give
                return TrialOutput(0, failure="an episode did not end: set --max-episode-steps")
            scores = tuple(result.mean_return for result in results)
            return TrialOutput(0, scores, policy, violation=violation(joined(results).figures))
    except DivergedError:
        return TrialOutput(0, failure="it diverged")
    except MemoryError:
        return TrialOutput(0, failure="it does not fit in memory")


def _build(job: Job, stack: contextlib.ExitStack) -> tuple[Components, Task]:
    """The run's parts, and the task that scores it. Only the plateau rule needs evaluations on the way."""
    config = job.config
    tasks = _compiled[0] if _compiled else _open_tasks(job, stack)
    if config.settings.plateau_patience is None:
        config = config.with_options(eval_episodes=0)
    start = trained_policy(config.options, None)
    return Components(config, tasks, start, stack, check_compiled=job.check_compiled), tasks.evaluation


def _open_tasks(job: Job, stack: contextlib.ExitStack) -> Tasks:
    config = job.config
    return open_tasks(
        config.env, config.options, config.settings.max_episode_steps, stack, as_chosen(job.class_compiled)
    )


def _scores(components: Components, policy: PolicyCore, task: Task, job: Job) -> list[Evaluation]:
    try:
        scores = [_score(components, policy, task, key, job.config) for key in job.episodes]
        components.compiled_check.compare_branches(job.config.options.steps)
    except Exception as error:
        if not (task.compiled and components.may_fall_back and is_of_compiled_code(error)):
            raise
        logging.getLogger("upslope").warning("A trial is scored in Python: %s", str(error).partition("\n")[0])
        task.use_python()
        return [_score(components, policy, task, key, job.config) for key in job.episodes]
    return scores


def _score(components: Components, policy: PolicyCore, task: Task, key: int, config: Config) -> Evaluation:
    """Greedy play. Unless the user counts them, episodes double until they have taken enough steps.

    A compiled step without learning is nearly free, so there that is all of the run's steps, and elsewhere a tenth.
    A class that `auto` compiled counts as Python, since that must not change which trial wins.
    """
    native, options = task.backend == "native", config.options
    with contextlib.closing(task.open(1) if native else task.open_real(1)) as envs:
        score = choice.player(
            fitted(policy, task), envs, task.limit, most_steps=components.evaluator.final_patience
        ).score
        if options.eval_episodes:
            return play_by(score, task, key, options.eval_episodes)
        batches, played = list[Evaluation](), 0
        left = options.steps / (1 if native and not (task.compiled and options.env_backend == "auto") else 10)
        while left > 0 and played < _MOST_EPISODES:
            batches.append(more := play_by(score, task, keys.fold(key, played), played or _FIRST_EPISODES))
            played, left = played + len(more.returns), left - sum(more.lengths)
    return joined(batches)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[logging.LogRecord]]:
    """Every run would give the same ones, so they go back with the answer."""
    log, handler = logging.getLogger("upslope"), logging.handlers.BufferingHandler(1000)
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    propagate, log.propagate = log.propagate, False
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
        log.propagate = propagate
