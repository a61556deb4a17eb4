"""Putting together the parts that a config asks for."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from upslope.algorithms.base import Algorithm, RunContext
from upslope.algorithms.lagrangian import Lagrangian
from upslope.engines import choice
from upslope.envs import lookup
from upslope.envs.checks.info_names import check_figures
from upslope.errors import require
from upslope.evaluation.against import Rival, rule_for
from upslope.evaluation.compiled_check import CompiledEnvCheck
from upslope.evaluation.periodic import RunEvaluator, can_evaluate_midway, check_evaluates
from upslope.interfaces import Iteration, Metrics, Rollouts, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.storage import container
from upslope.storage.validation import conform
from upslope.training import ram_estimate, worker_setup
from upslope.training.action_range import narrow_actions
from upslope.training.config import Config
from upslope.training.initial_policy import initial_policy
from upslope.training.multiplier_updates import MultiplierUpdates
from upslope.training.resolve import choose_engine
from upslope.training.summary import announce
from upslope.training.tasks import Tasks
from upslope.workers.episode_log import EpisodeLog

if TYPE_CHECKING:
    from upslope.envs.native.onlookers import SharedInputs


def check_buildable(config: Config, tasks: Tasks) -> None:
    """Refuse a run that this machine or these environments cannot serve, before anything is allocated."""
    if config.engine == "torch":
        require("torch", choose_engine(config.options, config.network)[1] or "the torch engine", "torch")
    ram_estimate.check_sizes(config, tasks.training)
    check_evaluates(config.settings, config.options, can_evaluate_midway(config.needs.job, *tasks))
    for task in dict.fromkeys(tasks):
        check_figures(task)


class Components:
    """Everything that trains. What must be closed goes on `stack`."""

    algorithm: Algorithm[Any]
    iterate: Callable[[int], Iteration]
    multipliers: MultiplierUpdates | None

    def __init__(
        self,
        config: Config,
        tasks: Tasks,
        start: PolicyCore | None,
        stack: contextlib.ExitStack,
        *,
        resumed: bool = False,
        check_compiled: bool = True,
    ) -> None:
        """`start` is a trained policy to go on from. `check_compiled` compares a compiled class on its episodes."""
        self.config, self.task, self._tasks, self._stack = config, tasks.training, tasks, stack
        self._check_compiled = check_compiled
        options, job = config.options, config.needs.job
        check_buildable(config, tasks)
        self.rival = None
        if options.against is not None:
            self.rival = Rival(rule_for(options.against, tasks.evaluation, options), tasks.evaluation)
        self.policy = policy = initial_policy(config, self.task, start, resumed)
        narrows = config.settings.narrow_actions and not start
        probed = (
            narrow_actions(policy, self.task, options.seed, options.schedule_steps or options.steps) if narrows else 0
        )
        self._build_evaluation()
        self.evaluator.spent += probed
        if options.device == "cuda":
            self._mirror_on_gpu()
        self._scheduled = self.task.end_values()  # shared with the workers and the log
        self.apply_env_schedule(0)
        self.episodes = (
            EpisodeLog(policy, job.n_envs * self.task.agents, options.seed, self._scheduled)
            if isinstance(job, Rollouts)
            else None
        )

    @property
    def may_fall_back(self) -> bool:
        """Whether it was `auto` that compiled a class, and not the user."""
        return self.config.options.env_backend == "auto" and any(task.compiled for task in self._tasks)

    @property
    def shared_inputs(self) -> list[SharedInputs]:
        """Of the classes that `auto` compiled."""
        return [task.compiled.inputs for task in dict.fromkeys(self._tasks) if task.compiled and task.compiled.inputs]

    def apply_env_schedule(self, step: int) -> Metrics:
        """Have episodes start, from now on, with the values that the environment's schedules have at `step`."""
        if not (env_schedule := self.task.source.env_schedule):
            return {}
        self._scheduled[:] = env_schedule.at(step, self.config.options.schedule_steps or self.config.options.steps)
        return {f"env/{name}": value for name, value in zip(env_schedule.names, self._scheduled.tolist(), strict=False)}

    def start(self, saved: State | None) -> None:
        """Make the environments, or the workers that hold them, and the algorithm."""
        announce(self.config, self.task, self.policy, resumed=bool(saved))
        self._running = self._stack.enter_context(contextlib.ExitStack())
        self._start(saved)

    def restart_in_python(self, saved: State) -> None:
        """Give up the compiled classes, and go on from `saved`."""
        self._running.close()
        for task in self._tasks:
            task.use_python()
        container.fill(self.policy.tensors(), saved["policy"]["tensors"])
        self._build_evaluation()
        self.apply_env_schedule(int(saved["history"]["totals"]["steps"]))
        self._start(saved)

    def _build_evaluation(self) -> None:
        tasks, options, needs, policy = self._tasks, self.config.options, self.config.needs, self.policy
        self.evaluator = RunEvaluator(
            options, needs, tasks, policy, can_evaluate_midway(needs.job, *tasks), self._stack
        )
        self.compiled_check = CompiledEnvCheck([*tasks], policy, options.seed, options.steps, self._check_compiled)

    def _start(self, saved: State | None) -> None:
        config, task, options = self.config, self.task, self.config.options
        if saved and self.episodes:
            self.episodes.restore(saved["episodes"])
        if options.workers == "auto":  # on Ray, that is one for each of the cluster's cores
            config = config.with_options(workers=None if options.ray else worker_setup.auto_worker_count(config, task))
        workers = worker_setup.start_workers(config, task, self.policy, self.episodes, self._scheduled, self._running)
        learner = None
        if config.needs.learner:
            key = keys.fold(options.seed, keys.DROPOUT)
            learner = choice.learner(config.engine, self.policy, lookup.resolved(options.loss), key)
        lengths, refining = (options.schedule_steps or options.steps, options.steps), options.init is not None
        job, lagrangian, self.multipliers = config.needs.job, None, None
        if task.figures:
            lagrangian = Lagrangian(task.figures.requirements, job.n_envs if isinstance(job, Rollouts) else 0)
            self.multipliers = MultiplierUpdates(lagrangian, self.evaluator, lengths[0])
        context = RunContext(
            self.policy,
            workers,
            learner,
            options.seed,
            *lengths,
            refining,
            ram_estimate.frames(config, task),
            task.agents,
            task.compute_reward,
            lagrangian,
        )
        self.algorithm = config.algorithm(config.settings, context)
        self.iterate = self.algorithm.iterate
        if options.device == "cuda":
            from upslope.engines.torch.device import mirrored

            self.iterate = functools.partial(mirrored, self.iterate, self._mirror, config.needs.learner)
        self.compiled_check.announce()
        self.evaluator.prepare(worker_setup.evaluation_pool(config, self.evaluator.task, self.policy, self._stack))
        if saved:
            conform(saved, self.state() | {"policy": None}, "state")  # the policy was checked as it was read
            self.algorithm.optimizer.restore(saved["optimizer"])
            self.algorithm.restore(saved["algorithm"])
            self.evaluator.restore(saved["evaluator"])
            if self.multipliers:
                self.multipliers.restore(saved["multipliers"])

    def state(self) -> State:
        return {
            "policy": self.policy.state(),
            "optimizer": self.algorithm.optimizer.state(),
            "algorithm": self.algorithm.state(),
            "episodes": self.episodes and self.episodes.state(),
            "evaluator": self.evaluator.state(),
            "multipliers": self.multipliers and self.multipliers.state(),
            "compiled": bool(self.task.compiled),
        }

    def _mirror_on_gpu(self) -> None:
        from upslope.engines.torch.mirror import Mirror
        from upslope.kernels.torch import devices

        self.policy.actor = self._mirror = Mirror(self.policy, devices.cuda())
        self._stack.callback(setattr, self.policy, "actor", self.policy.network)
