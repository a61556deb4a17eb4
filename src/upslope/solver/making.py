"""The three ways to make a candidate's policy within what a meter allows."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import Any

from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import DivergedError, UsageError
from upslope.evaluation.controllers import NamedController
from upslope.imitation.run import imitate
from upslope.imitation.trainer import ROUNDS
from upslope.interfaces import PLAIN, Rollouts
from upslope.jit.clock import clock
from upslope.policy.core import PolicyCore
from upslope.policy.origin import Origin
from upslope.policy.policy import Policy, core_of
from upslope.settings.imitation import OF_THE_TASK
from upslope.settings.options import Options
from upslope.solver.budget import Allowance, Meter
from upslope.solver.constant import best_constant
from upslope.solver.orders import Job, Made
from upslope.solver.recipes import Recipe, suggested_entities
from upslope.training.build import Components
from upslope.training.config import Config
from upslope.training.entities import rows_of
from upslope.training.loop import Loop
from upslope.training.multiplier_updates import TRAINED_PER_GREEDY
from upslope.training.recorder import Recorder
from upslope.training.request import read_request
from upslope.training.resolve import memory_for, resolve
from upslope.training.run import Run
from upslope.training.shortlist import CHOOSING_SHARE
from upslope.training.tasks import Tasks
from upslope.workers.server import WorkerLostError

_CHECK_AT, _ON_TIME, _CUT_AT = 0.1, (0.8, 1.12), 1.12  # shares of a run's time
_ASKING, _UPDATE = 25e-6, 60e-6  # seconds of imitation: for each step beside the simulator's, and for each update
_UPDATE_BY_ROW, _USUAL_MEMBERS = 40e-6, 20  # likewise with entities; and a guess at the length of a Sequence
_FEWEST_ITERATIONS, _MAKING = 6, 0.2  # in a run; and the most of its time for making copies of the simulator
_LESSONS, _UPDATES = 100_000, (200, 40_000)


def constant(job: Job, task: Task, meter: Meter, step_seconds: float) -> Made:
    episodes = meter.left.buys(step_seconds) / job.simulator.length
    with quietly(), contextlib.closing(task.open(1) if task.backend == "native" else task.open_real(1)) as envs:
        policy = best_constant(task, envs, meter, job.seed, episodes, job.simulator.options.rate_limit)
    policy.origin = Origin(algorithm="constant", **task.labels)
    return Made(policy)


def imitation(job: Job, rule: NamedController, task: Task, meter: Meter) -> Made:
    """A table may match the actions by chance, so where entities are only suggested, two students compete."""
    options, memory = job.simulator.options, memory_for(job.simulator.options)
    teacher = Policy(rule.controller) if isinstance(rule.controller, PolicyCore) else rule.controller
    if (hasattr(teacher, "reset") or getattr(rule.controller, "has_memory", False)) and not task.multi_agent:
        memory = {"frame_stack": 4, "observe_action": True} | memory
    suggested = None if options.entities else suggested_entities(task.spec)
    left = meter.left * (0.5 if suggested else 1)
    students = [_student(job, teacher, task, options, memory, left)]
    with contextlib.suppress(UsageError):  # as where the rule picks a row of zeros
        students += [_student(job, teacher, task, replace(options, entities=suggested), {}, left)] if suggested else []
    meter.steps += students[0][0].steps * (2 if suggested else 1)
    run, config = min(students, key=lambda student: student[0].metrics["held_out_error"])
    return Made(core_of(run.policy), _as_named(config, job))


def _student(
    job: Job, teacher: Any, task: Task, options: Options, memory: dict[str, Any], left: Allowance
) -> tuple[Run, Config]:
    simulator, probe = job.simulator, job.simulator.probe
    lessons = (left * (0.4 if math.isinf(left.steps) else 1)).buys(probe.step_seconds + probe.rule_seconds + _ASKING)
    steps = int(max(min(lessons - ROUNDS * probe.longest, _LESSONS), 1))  # each round finishes its last episode
    rows, update = rows_of(options, task.observation_space, None), _UPDATE
    if rows:
        memory, update = {}, _UPDATE_BY_ROW * (_USUAL_MEMBERS if rows.is_sequence else rows.space.shape[0])
    updates = steps if math.isinf(left.seconds) else 0.5 * left.seconds / update
    flags: dict[str, Any] = {"steps": steps, "updates": int(min(max(updates, _UPDATES[0]), _UPDATES[1]))}
    flags |= {"seed": job.seed, "eval_episodes": 0, "max_episode_steps": simulator.limit}
    made_by = {name: getattr(options, name) for name in OF_THE_TASK}
    run = imitate(teacher, simulator.portable, progress=False, **flags, **memory, **made_by)
    return run, Config(simulator.env, run.settings, replace(options, steps=steps, seed=job.seed))


def _config(job: Job, recipe: Recipe, task: Task, left: Allowance, step_seconds: float) -> Config:
    """Its `env` has the user's name, which may have a tuned preset."""
    simulator, start = job.simulator, job.start if isinstance(job.start, PolicyCore) else None
    steps, making = max(int(left.buys(step_seconds)), 1), simulator.probe.make_seconds * (task.backend != "native")
    options = replace(simulator.options, steps=steps, seed=job.seed, init=start and Policy(start))
    flags: dict[str, Any] = recipe.flags(task.spec) | {"max_episode_steps": simulator.limit}
    options = replace(options, entities=flags.get("entities", options.entities))
    config = resolve(replace(read_request(simulator.env, recipe.algorithm, flags), options=options), task.spec, start)
    if isinstance(rollouts := config.needs.job, Rollouts) and not task.fixed_count:
        affordable = max(min(_MAKING * left.seconds / max(making, 1e-9), steps / _FEWEST_ITERATIONS), 1)
        config = config.with_settings(n_envs=int(min(rollouts.n_envs, affordable)))
    if isinstance(rollouts := config.needs.job, Rollouts) and config.needs.head == PLAIN:  # nothing stops one midway
        longest = max(steps // (_FEWEST_ITERATIONS * rollouts.n_envs), 1)
        config = config.with_settings(n_steps=min(rollouts.n_steps, longest))
    return config


def _for_training(job: Job, task: Task, left: Allowance, step_seconds: float) -> Allowance:
    """Under requirements, greedy episodes take steps all through a run, and time at its end."""
    if not task.figures:
        return left
    choosing = CHOOSING_SHARE * job.simulator.probe.played_seconds * (task.backend != "native")
    steps = left.steps / (1.05 + 1 / TRAINED_PER_GREEDY + CHOOSING_SHARE)
    return Allowance(steps, left.seconds * max(step_seconds / (step_seconds + choosing), 0.5) * 0.97)


def _as_named(config: Config, job: Job) -> Config:
    return config.with_options(init=None, wrapper=job.simulator.wrapper)


def trained(job: Job, recipe: Recipe, tasks: Tasks, meter: Meter, step_seconds: float) -> Made:
    """Schedules must end with the run, so one that turns out too slow or too quick for its time starts again."""
    task, backend = tasks.training, tasks.training.backend
    for may_restart in (True, False):
        left = _for_training(job, task, meter.left, step_seconds)
        config = _config(job, recipe, task, left, step_seconds)
        start = job.start.copy() if isinstance(job.start, PolicyCore) else None
        with contextlib.ExitStack() as stack:
            components = Components(config, tasks, start, stack, check_compiled=job.thorough)
            meter.steps += (probed := components.evaluator.spent)
            components.start(None)
            pace = _Pace(config, _for_training(job, task, meter.left, step_seconds), may_restart)
            recorder = Recorder(components, None, None)
            Loop(recorder, [pace]).train()
        run, step_seconds = recorder.run, pace.step_seconds or step_seconds
        meter.steps += run.steps + components.evaluator.spent - probed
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
    return Made(recorder.selection.chosen, config if task.backend == backend else None, step_seconds=step_seconds)


class _Pace:
    """A watcher that stops a run before it overspends, or early on if it is far from the pace that was planned."""

    def __init__(self, config: Config, left: Allowance, may_restart: bool) -> None:
        self._planned, self._left = config.options.steps, left
        self._warm_up = config.needs.warmup_steps  # which are quick, since nothing is learned yet
        self._exact = config.needs.head != PLAIN  # off-policy learning ends on its last step, within an iteration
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
