"""Putting together the parts that a config asks for."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

from upslope.algorithms.base import Algorithm, RunContext
from upslope.engines import choice
from upslope.envs import lookup
from upslope.envs.task import Task
from upslope.evaluation.periodic import RunEvaluator
from upslope.interfaces import Iteration, Metrics, Rollouts, State
from upslope.kernels import keys
from upslope.storage.validation import conform
from upslope.training import automatic, initial_policy, ram_estimate, worker_setup
from upslope.training.config import Config
from upslope.workers.episode_log import EpisodeLog

log = logging.getLogger("upslope")


class Components:
    """Everything that trains, new or as a checkpoint `saved` it. What must be closed goes on `stack`."""

    algorithm: Algorithm[Any]
    iterate: Callable[[int], Iteration]

    def __init__(
        self, config: Config, saved: State | None, stack: contextlib.ExitStack, task: Task | None = None
    ) -> None:
        """A `task` that is given is only borrowed, so that many runs can share one compiled class."""
        self._stack = stack
        self.task = task or Task(
            config.env, config.options, config.settings.max_episode_steps, config.options.env_backend
        )
        if not task:
            stack.callback(self.task.close)
        self.config, self.policy = initial_policy.first_policy(config, self.task, saved and saved["policy"])
        settings, options, policy = self.config.settings, self.config.options, self.policy
        job = self.config.needs.job
        policy.origin = self.config.origin()

        self.engine, self._why = initial_policy.choose_engine(self.config, policy.describe()["network"])
        self.evaluator = RunEvaluator(config.env, settings, options, job, self.task, policy, stack)
        if options.device == "cuda":
            self._mirror_on_gpu()
        self._scheduled = self.task.end_values()  # shared with the workers and the log
        self.apply_env_schedule(0)
        self.episodes = (
            EpisodeLog(policy, job.n_envs * self.task.agents, options.seed, self._scheduled)
            if isinstance(job, Rollouts)
            else None
        )

    def apply_env_schedule(self, step: int) -> Metrics:
        """Have episodes start, from now on, with the values that the environment's schedules have at `step`."""
        if not (env_schedule := self.task.source.env_schedule):
            return {}
        self._scheduled[:] = env_schedule.at(step, self.config.options.schedule_steps or self.config.options.steps)
        return {f"env/{name}": value for name, value in zip(env_schedule.names, self._scheduled.tolist(), strict=True)}

    def start(self, saved: State | None) -> None:
        """Make the environments, or the workers that hold them, and the algorithm."""
        config, task, options = self.config, self.task, self.config.options
        log.info(
            "%s on %s: %s steps, seed %d", config.settings.name.upper(), task.name, f"{options.steps:,}", options.seed
        )
        log.info("  engine   %s (%s; %s weights)", self.engine, self._why, f"{self.policy.weights.size:,}")
        if options.device == "cuda":
            log.info("  device   %s", self.policy.actor.weights.device)
        log.info("  backend  %s (%s)", task.backend, task.reason)
        log.info("  preset   %s", "as saved" if saved else self._preset())
        if saved and self.episodes:
            self.episodes.restore(saved["episodes"])
        if options.workers == "auto":  # on Ray, that is one for each of the cluster's cores
            config = config.with_options(workers=None if options.ray else worker_setup.auto_worker_count(config, task))
        workers, learner = (
            worker_setup.start_workers(config, task, self.policy, self.episodes, self._scheduled, self._stack),
            None,
        )
        if config.needs.learner:
            key = keys.fold(options.seed, keys.DROPOUT)
            learner = choice.learner(self.engine, self.policy, lookup.resolved(options.loss), key)
        lengths, refining = (options.schedule_steps or options.steps, options.steps), options.init is not None
        context = RunContext(
            self.policy,
            workers,
            learner,
            options.seed,
            *lengths,
            refining,
            ram_estimate.frames(config, task),
            task.agents,
        )
        self.algorithm = config.algorithm(config.settings, context)
        self.iterate = self.algorithm.iterate
        if options.device == "cuda":
            from upslope.engines.torch.device import mirrored

            self.iterate = functools.partial(mirrored, self.iterate, self._mirror, config.needs.learner)
        self.evaluator.prepare(worker_setup.evaluation_pool(config, self.evaluator.task, self.policy, self._stack))
        if saved:
            conform(saved, self.state() | {"policy": None}, "state")  # the policy was checked as it was read
            self.algorithm.optimizer.restore(saved["optimizer"])
            self.algorithm.restore(saved["algorithm"])
            self.evaluator.restore(saved["evaluator"])

    def state(self) -> State:
        return {
            "policy": self.policy.state(),
            "optimizer": self.algorithm.optimizer.state(),
            "algorithm": self.algorithm.state(),
            "episodes": self.episodes and self.episodes.state(),
            "evaluator": self.evaluator.state(),
        }

    def _preset(self) -> str:
        if self.config.preset == "automatic":
            return automatic.described(self.config, self.task).replace("\n", "\n" + 11 * " ")
        return self.task.name if self.config.preset else "none"

    def _mirror_on_gpu(self) -> None:
        from upslope.engines.torch.mirror import Mirror
        from upslope.kernels.torch import devices

        self.policy.actor = self._mirror = Mirror(self.policy, devices.cuda())
        self._stack.callback(setattr, self.policy, "actor", self.policy.network)
