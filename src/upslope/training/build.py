"""Putting together the parts that a config asks for."""

from __future__ import annotations

import contextlib
import logging

from upslope.algorithms.a2c import A2CAlgorithm
from upslope.algorithms.es import ESAlgorithm
from upslope.algorithms.experience import Experience
from upslope.algorithms.ppo import PPOAlgorithm
from upslope.engines import choice
from upslope.envs import lookup
from upslope.envs.task import Task
from upslope.evaluation.periodic import Examiner
from upslope.interfaces import Algorithm, State, Workers
from upslope.kernels import keys
from upslope.optim.flat import Optimizer
from upslope.settings import A2C, ES, PPO
from upslope.settings.actor_critic import ActorCritic
from upslope.training import first_policy, staffing
from upslope.training.config import Config
from upslope.workers.episode_log import EpisodeLog

log = logging.getLogger("upslope")


class Parts:
    """Everything that trains, new or as a checkpoint `saved` it. What must be closed goes on `stack`."""

    algorithm: Algorithm

    def __init__(self, config: Config, saved: State | None, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.task = Task(config.env, config.options, config.settings.max_episode_steps, config.options.env_backend)
        stack.callback(self.task.close)
        self.config, self.policy = first_policy.first_policy(config, self.task, saved and saved["policy"])
        settings, options, policy = self.config.settings, self.config.options, self.policy
        stored, needed = self.config.storable()
        origin = ("algorithm", "env", "env_kwargs", "wrapper", "max_episode_steps")
        policy.info = dict(saved["policy"]["description"]["info"]) if saved else {}
        policy.info |= {name: stored.get(name) for name in origin} | {"needed_again": needed}

        self.engine, self._why = first_policy.choose_engine(self.config, policy.network.describe())
        self.examiner = Examiner(config.env, settings, options, self.task, policy, stack)
        self._schedule_steps = options.schedule_steps or options.steps
        if options.device == "cuda":
            self._mirror_on_gpu()
        self.optimizer = self._optimizer()
        self.episodes = EpisodeLog(policy, settings.n_envs, options.seed) if isinstance(settings, ActorCritic) else None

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
        log.info("  preset   %s", task.name if config.preset else "as saved" if saved else "none")
        if saved:
            self.optimizer.restore(saved["optimizer"])
            self.examiner.last_step, self.examiner.last_cost = saved["examiner"]
            if self.episodes:
                self.episodes.restore(saved["episodes"])
        self.algorithm = self._algorithm(staffing.hire(config, task, self.policy, self.episodes, self._stack))
        if options.device == "cuda":
            from upslope.engines.torch.device import Mirrored

            self.algorithm = Mirrored(self.algorithm, self._mirror, not isinstance(config.settings, ES))
        self.examiner.prepare()
        if saved:
            self.algorithm.restore(saved["algorithm"])

    def state(self) -> State:
        return {
            "policy": self.policy.state(),
            "optimizer": self.optimizer.state(),
            "algorithm": self.algorithm.state(),
            "episodes": self.episodes and self.episodes.state(),
            "examiner": [self.examiner.last_step, self.examiner.last_cost],
        }

    def _mirror_on_gpu(self) -> None:
        from upslope.engines.torch.mirror import Mirror
        from upslope.kernels.torch import devices

        self.policy.actor = self._mirror = Mirror(self.policy, devices.cuda())
        self._stack.callback(setattr, self.policy, "actor", self.policy.network)

    def _optimizer(self) -> Optimizer:
        settings, policy, steps = self.config.settings, self.policy, self._schedule_steps
        if isinstance(settings, ES):  # one step a generation, on the host whatever plays
            return Optimizer(settings, policy.weights[: policy.network.actor_size], steps)
        if self.config.options.device == "cpu":
            return Optimizer(settings, policy.weights, steps)
        from upslope.optim.torch_flat import DeviceOptimizer

        return DeviceOptimizer(settings, policy.actor.weights, steps)

    def _algorithm(self, workers: Workers) -> Algorithm:
        settings, options, steps = self.config.settings, self.config.options, self._schedule_steps
        if isinstance(settings, ES):
            return ESAlgorithm(settings, steps, self.policy.normalizer, workers, self.optimizer, options.seed)
        assert isinstance(settings, A2C | PPO)
        experience = Experience(settings, self.policy.normalizer, workers)
        key = keys.fold(options.seed, keys.DROPOUT)
        learner = choice.learner(self.engine, self.policy, lookup.resolved(options.loss), key)
        if isinstance(settings, A2C):
            return A2CAlgorithm(settings, steps, experience, learner, self.optimizer)
        return PPOAlgorithm(settings, steps, experience, learner, self.optimizer, options.seed)
