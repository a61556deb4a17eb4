"""In a worker: make one candidate and score it, or play one controller, within an allowance."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from upslope.compiler.translate import entry
from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import DivergedError, EndlessEpisodeError, is_of_compiled_code
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.scoring import Evaluation
from upslope.gym_wrappers import preprocessing
from upslope.imitation.run import imitate
from upslope.imitation.trainer import ROUNDS
from upslope.interfaces import PLAIN, Rollouts
from upslope.jit.clock import clock
from upslope.policy.core import PolicyCore
from upslope.policy.origin import Origin
from upslope.policy.policy import Policy, core_of
from upslope.search.trial import collected_warnings
from upslope.settings.options import EnvOptions, Options
from upslope.solver.budget import Allowance, Meter, compile_seconds
from upslope.solver.constant import best_constant
from upslope.solver.playing import joined, play_within
from upslope.solver.problem import Probe
from upslope.solver.recipes import Recipe
from upslope.training.build import Components
from upslope.training.config import Config
from upslope.training.loop import Loop
from upslope.training.recorder import Recorder
from upslope.training.request import read_request
from upslope.training.resolve import resolve
from upslope.training.run import Run
from upslope.training.tasks import Tasks, open_tasks
from upslope.workers.server import WorkerLostError

MOST_EPISODES = 2000  # that score a candidate
NATIVE_STEP = 0.01  # of a step in Python, as a first guess
_SCORING, _MOST_SCORING = 0.12, 0.4  # shares of a job: as a rule, and at most for the sake of one episode
_CHECK_AT, _ON_TIME, _CUT_AT = 0.1, (0.8, 1.12), 1.12  # shares of a run's time
_ASKING, _UPDATE = 25e-6, 60e-6  # seconds of imitation: for each step beside the simulator's, and for each update
_VISIT = 35e-6  # seconds to translate a node. All workers must choose alike, so they count, and do not time.
_FEWEST_ITERATIONS, _MAKING = 6, 0.2  # in a run; and the most of its time for making copies of the simulator
_LESSONS, _UPDATES = 100_000, (200, 40_000)

# A worker serves one `solve`. This is its compiled task, or None once `auto` has left the class to Python.
_kept: list[Tasks | None] = []
_open = contextlib.ExitStack()


class Simulator(NamedTuple):
    """What every job needs."""

    env: Any  # as the user named it
    portable: Any  # what that name stands for
    options: Options  # without what concerns the workers or the evaluation
    wrapper: Any  # as the user named it
    limit: int | None
    compile_for: float  # the steps that could repay compiling
    translating: float  # about the most seconds for one translation of its class, which no cache keeps
    probe: Probe
    length: float  # of an episode, as far as is known by now


class Job(NamedTuple):
    """Make a candidate."""

    simulator: Simulator
    allowance: Allowance
    seed: int
    episodes: int  # the key of those that score it
    recipe: Recipe | None = None  # None for the best constant action
    start: PolicyCore | NamedController | None = None  # a policy to go on from, or a rule to imitate
    step_seconds: float | None = None  # of this recipe's training, if it has been measured
    thorough: bool = False  # whether a compiled class is compared with Python on whole episodes


class Made(NamedTuple):
    policy: PolicyCore | None = None
    config: Config | None = None  # which trains it again, if one does
    scored: Evaluation | None = None
    step_seconds: float = 0.0
    failure: str | None = None


class Match(NamedTuple):
    """Play one controller: in the real environment `real`, or else as a candidate is scored."""

    simulator: Simulator
    allowance: Allowance
    who: NamedController
    episodes: int
    most: int
    first: int = 0
    real: tuple[Any, EnvOptions] | None = None


class Done(NamedTuple):
    result: Any
    steps: int
    seconds: float
    compiled: float  # seconds, on top of those
    backend: tuple[str, str] | None  # and why
    warnings: tuple[str, ...]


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
        batches = play_within(match.who, envs, task, meter := Meter(match.allowance), *series)
    told = tuple(record.getMessage() for record in records)
    return Done(batches, meter.steps, meter.seconds, compile_seconds() - compiled, None, told)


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
        made = _constant(job, task, meter, step_seconds)
    elif isinstance(job.start, NamedController):
        made = _imitate(job, job.start, task, meter)
    else:
        made = _train(
            job, job.recipe, tasks, meter, job.step_seconds or step_seconds + job.recipe.learning_seconds(task.spec)
        )
    assert made.policy
    # A run that is late still gets its score.
    meter.allowance = job.allowance._replace(seconds=meter.seconds + (job.allowance * scoring).seconds)
    batches = _play(NamedController("", made.policy, {}), tasks, meter, job.episodes, MOST_EPISODES)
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


def _constant(job: Job, task: Task, meter: Meter, step_seconds: float) -> Made:
    episodes = meter.left.buys(step_seconds) / job.simulator.length
    with quietly(), contextlib.closing(task.open(1) if task.backend == "native" else task.open_real(1)) as envs:
        policy = best_constant(task, envs, meter, job.seed, episodes)
    policy.origin = Origin(algorithm="constant", preprocessing=preprocessing(task.first))
    return Made(policy)


def _imitate(job: Job, rule: NamedController, task: Task, meter: Meter) -> Made:
    simulator, probe, left = job.simulator, job.simulator.probe, meter.left
    lessons = (left * (0.4 if math.isinf(left.steps) else 1)).buys(probe.step_seconds + probe.rule_seconds + _ASKING)
    steps = int(max(min(lessons - ROUNDS * probe.longest, _LESSONS), 1))  # each round finishes its last episode
    updates = steps if math.isinf(left.seconds) else 0.5 * left.seconds / _UPDATE
    flags: dict[str, Any] = {"steps": steps, "updates": int(min(max(updates, _UPDATES[0]), _UPDATES[1]))}
    flags |= {"seed": job.seed, "eval_episodes": 0, "max_episode_steps": simulator.limit}
    teacher = Policy(rule.controller) if isinstance(rule.controller, PolicyCore) else rule.controller
    if (hasattr(teacher, "reset") or getattr(rule.controller, "has_memory", False)) and not task.multi_agent:
        flags |= {"frame_stack": 4, "observe_action": True}
    made_by = {name: getattr(simulator.options, name) for name in ("env_kwargs", "wrapper", "skip_check")}
    run = imitate(teacher, simulator.portable, progress=False, **flags, **made_by)
    meter.steps += run.steps
    config = Config(simulator.env, run.settings, replace(simulator.options, steps=steps, seed=job.seed))
    return Made(core_of(run.policy), _as_named(config, job))


def _config(job: Job, recipe: Recipe, task: Task, left: Allowance, step_seconds: float) -> Config:
    """Its `env` has the user's name, which may have a tuned preset."""
    simulator, start = job.simulator, job.start if isinstance(job.start, PolicyCore) else None
    steps, making = max(int(left.buys(step_seconds)), 1), simulator.probe.make_seconds * (task.backend != "native")
    options = replace(simulator.options, steps=steps, seed=job.seed, init=start and Policy(start))
    flags = recipe.flags(task.spec) | {"max_episode_steps": simulator.limit}
    config = resolve(replace(read_request(simulator.env, recipe.algorithm, flags), options=options), task.spec, start)
    if isinstance(rollouts := config.needs.job, Rollouts) and not task.fixed_count:
        affordable = max(min(_MAKING * left.seconds / max(making, 1e-9), steps / _FEWEST_ITERATIONS), 1)
        config = config.with_settings(n_envs=int(min(rollouts.n_envs, affordable)))
    if isinstance(rollouts := config.needs.job, Rollouts) and config.needs.head == PLAIN:  # nothing stops one midway
        longest = max(steps // (_FEWEST_ITERATIONS * rollouts.n_envs), 1)
        config = config.with_settings(n_steps=min(rollouts.n_steps, longest))
    return config


def _as_named(config: Config, job: Job) -> Config:
    return config.with_options(init=None, wrapper=job.simulator.wrapper)


def _train(job: Job, recipe: Recipe, tasks: Tasks, meter: Meter, step_seconds: float) -> Made:
    """Schedules must end with the run, so one that turns out too slow or too quick for its time starts again."""
    task, backend = tasks.training, tasks.training.backend
    for may_restart in (True, False):
        config = _config(job, recipe, task, meter.left, step_seconds)
        start = job.start.copy() if isinstance(job.start, PolicyCore) else None
        with contextlib.ExitStack() as stack:
            components = Components(config, tasks, start, stack, check_compiled=job.thorough)
            meter.steps += components.evaluator.spent
            components.start(None)
            recorder, pace = Recorder(components, None, None), _Pace(config, meter, may_restart)
            Loop(recorder, [pace]).train()
        run, step_seconds = recorder.run, pace.step_seconds or step_seconds
        meter.steps += run.steps
        if run.stop_reason == "diverged":
            raise DivergedError
        if run.stop_reason not in ("steps", "callback"):  # a scheduler signals every process of a job
            raise WorkerLostError(f"was {run.stop_reason}")
        if not pace.off_pace:
            break
    if run.stop_reason == "callback":
        config = config.with_options(steps=run.steps, schedule_steps=config.options.steps)
    config = _as_named(config, job)
    if config.options.env_backend == "auto" and (task.compiled or backend != "native"):  # which depends on the steps
        config = config.with_options(env_backend=backend)
    recorder.stamp()
    return Made(components.policy, config if task.backend == backend else None, step_seconds=step_seconds)


class _Pace:
    """A watcher that stops a run before it overspends, or early on if it is far from the pace that was planned."""

    def __init__(self, config: Config, meter: Meter, may_restart: bool) -> None:
        self._planned, self._left, self._meter = config.options.steps, meter.left, meter
        # Off-policy learning is quick until its updates begin, and is the only kind that ends on its last step.
        self._warm_up = getattr(config.settings, "learning_starts", 0) if config.needs.head != PLAIN else 0
        self._exact = config.needs.head != PLAIN and isinstance(config.needs.job, Rollouts)
        self._may_restart = may_restart and math.isfinite(self._left.seconds)
        self._began, self._first, self._last = clock(), (0, 0.0), (0, 0.0)
        self.step_seconds, self.off_pace = 0.0, False

    def __call__(self, run: Run) -> bool:
        steps, seconds, (before, then) = run.steps, clock() - self._began, self._last
        self._last = steps, seconds
        if not self._first[0] or steps <= self._warm_up:  # the first iteration is checked, and loads kernels
            self._first = self._last
        else:
            self.step_seconds = (seconds - self._first[1]) / (steps - self._first[0])
        if self._may_restart and self.step_seconds and seconds >= _CHECK_AT * self._left.seconds:
            self._may_restart, share = False, self._planned * self.step_seconds / self._left.seconds
            early = seconds < 3 * _CHECK_AT * self._left.seconds
            self.off_pace = early and not _ON_TIME[0] <= share <= _ON_TIME[1] and steps < self._planned
        following = min(steps - before, self._planned - steps) if self._exact else steps - before
        late = seconds + (seconds - then) * following / (steps - before) > _CUT_AT * self._left.seconds
        return self.off_pace or late or steps + following > self._left.steps
