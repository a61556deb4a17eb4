"""In a worker: make one candidate and score it, or play one controller, within an allowance."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from upslope.compiler.translate import entry
from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import DivergedError, EndlessEpisodeError, is_of_compiled_code
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.scoring import Evaluation, joined
from upslope.evaluation.visited import VisitedEnvs
from upslope.search.trial import collected_warnings
from upslope.solver import making
from upslope.solver.budget import Allowance, Meter, compile_seconds
from upslope.solver.orders import Done, Job, Made, Match, Simulator
from upslope.solver.playing import play_within
from upslope.training.tasks import Tasks, open_tasks

_MOST_EPISODES = 2000  # that score a candidate
NATIVE_STEP = 0.01  # of a step in Python, as a first guess
_SCORING, _MOST_SCORING = 0.12, 0.4  # shares of a job: as a rule, and at most for the sake of one episode
_VISIT = 35e-6  # seconds to translate a node. All workers must choose alike, so they count, and do not time.

# A worker serves one `solve`. This is its compiled task, or None once `auto` has left the class to Python.
_kept: list[Tasks | None] = []
_open = contextlib.ExitStack()


def warm_up(_: None) -> None:
    """Unpickling this imports all that a job needs."""


def prepare(simulator: Simulator) -> Done:
    """Choose the backend, and compile for it."""
    return _metered(simulator, Allowance(), lambda tasks, meter: None)


def make(job: Job) -> Done:
    def work(tasks: Tasks, meter: Meter) -> Made:
        try:
            return _make(job, tasks, meter)
        except DivergedError:
            return Made(failure="it diverged")
        except EndlessEpisodeError:  # a greedy policy that is stuck, which another recipe may not give
            return Made(failure="an episode did not end: set --max-episode-steps")
        except MemoryError:
            return Made(failure="it does not fit in memory")

    return _metered(job.simulator, job.allowance, work)


def play(match: Match) -> Done:
    """Its result is a list of batches of episodes."""
    series = match.episodes, match.most, match.first
    if not match.real:
        return _metered(match.simulator, match.allowance, lambda tasks, meter: _play(match.who, tasks, meter, *series))
    compiled = compile_seconds()
    with collected_warnings() as records, quietly(), contextlib.ExitStack() as stack:
        task = stack.enter_context(contextlib.closing(Task(*match.real, match.simulator.limit)))
        envs = stack.enter_context(contextlib.closing(task.open_real(1)))
        kept = VisitedEnvs(envs) if match.keeps_observations else None
        batches = play_within(match.who, kept or envs, task, meter := Meter(match.allowance), *series)
    told = tuple(record.getMessage() for record in records)
    return Done(
        batches,
        meter.steps,
        meter.seconds,
        compile_seconds() - compiled,
        None,
        told,
        kept.visited(match.who.controller) if kept else None,
    )


def _metered(simulator: Simulator, allowance: Allowance, work: Callable[[Tasks, Meter], Any]) -> Done:
    compiled = compile_seconds()
    with collected_warnings() as records, _tasks(simulator) as tasks:
        meter, backend = Meter(allowance), (tasks.training.backend, tasks.training.reason)
        result = work(tasks, meter)
    told = () if getattr(result, "failure", None) else tuple(record.getMessage() for record in records)
    return Done(result, meter.steps, meter.seconds, compile_seconds() - compiled, backend, told)


@contextlib.contextmanager
def _tasks(simulator: Simulator) -> Iterator[Tasks]:
    """A class is compiled once. One in Python is made anew, so that no job sees what another left in it."""
    if _kept and _kept[0] and _kept[0].training.backend != "native":  # a job went on in Python
        _kept.clear()
        _open.close()
    with contextlib.ExitStack() as stack:
        if not (tasks := _kept[0] if _kept else None):
            steps = None if _kept else simulator.compile_for
            with entry.at_most(simulator.translating / _VISIT):
                tasks = open_tasks(simulator.portable, simulator.options, simulator.limit, stack, steps)
            _kept[:] = [tasks if tasks.training.backend == "native" else None]
            if _kept[0]:
                _open.enter_context(stack.pop_all())
        yield tasks


def _make(job: Job, tasks: Tasks, meter: Meter) -> Made:
    simulator, task = job.simulator, tasks.training
    step_seconds = simulator.probe.step_seconds * (NATIVE_STEP if task.backend == "native" else 1)
    an_episode = 1.1 * simulator.length / max(job.allowance.buys(step_seconds), 1)
    scoring = max(_SCORING, an_episode) if an_episode < _MOST_SCORING else 0
    meter.allowance = job.allowance * (1 - scoring)
    if not job.recipe:
        made = making.constant(job, task, meter, step_seconds)
    elif isinstance(job.start, NamedController):
        made = making.imitation(job, job.start, task, meter)
    else:
        guess = step_seconds + job.recipe.learning_seconds(task.spec)
        made = making.trained(job, job.recipe, tasks, meter, job.step_seconds or guess)
    assert made.policy
    # A run that is late still gets its score.
    meter.allowance = job.allowance._replace(seconds=meter.seconds + (job.allowance * scoring).seconds)
    batches = _play(NamedController("", made.policy, {}), tasks, meter, job.episodes, _MOST_EPISODES)
    return made._replace(scored=joined(batches) if batches else None)


def _play(who: NamedController, tasks: Tasks, meter: Meter, key: int, most: int, first: int = 0) -> list[Evaluation]:
    task = tasks.training
    try:
        with quietly(), contextlib.closing(task.open(1) if task.backend == "native" else task.open_real(1)) as envs:
            return play_within(who, envs, task, meter, key, most, first)
    except Exception as error:
        if not (task.compiled and is_of_compiled_code(error)):
            raise
        task.use_python()
        return _play(who, tasks, meter, key, most, first)
