"""Putting together the parts that a config asks for."""

from __future__ import annotations

import contextlib
import logging
from dataclasses import dataclass

from upslope.algorithms.a2c import A2CAlgorithm
from upslope.algorithms.es import ESAlgorithm
from upslope.algorithms.experience import Experience
from upslope.algorithms.ppo import PPOAlgorithm
from upslope.engines import choice
from upslope.envs import naming
from upslope.envs.task import Task
from upslope.interfaces import Algorithm, Workers
from upslope.optim.flat import Optimizer
from upslope.policy.policy import Policy
from upslope.run import start
from upslope.run.config import Config
from upslope.run.examiner import Examiner
from upslope.settings import A2C, ES, PPO, ActorCritic
from upslope.workers.worker import Worker

log = logging.getLogger("upslope")


@dataclass(frozen=True)
class Parts:
    config: Config
    task: Task
    policy: Policy
    engine: str
    optimizer: Optimizer
    algorithm: Algorithm
    examiner: Examiner


def assemble(config: Config, stack: contextlib.ExitStack) -> Parts:
    """Whatever must be closed after the run goes on `stack`."""
    options = config.options
    task = Task(config.env, options, config.settings.max_episode_steps, options.env_backend)
    stack.callback(task.close)
    config, policy = start.first_policy(config, task)
    settings = config.settings
    stored, needed = config.storable()
    policy.info = {
        name: stored.get(name) for name in ("algorithm", "env", "env_kwargs", "wrapper", "max_episode_steps")
    }
    policy.info["needed_again"] = needed
    examiner = Examiner(config, task, policy, stack)

    engine, why = start.choose_engine(config, policy.network.describe())
    log.info("%s on %s: %s steps, seed %d", settings.name.upper(), task.name, f"{options.steps:,}", options.seed)
    log.info("  engine   %s (%s; %s weights)", engine, why, f"{policy.weights.size:,}")
    log.info("  backend  %s (%s)", task.backend, task.reason)
    log.info("  preset   %s", task.name if config.preset else "none")

    count = settings.n_envs if isinstance(settings, ActorCritic) else task.players
    workers = stack.enter_context(contextlib.closing(Worker(task, policy, settings, options.seed, range(count))))
    examiner.prepare()
    trained = policy.weights[: policy.network.actor_size] if isinstance(settings, ES) else policy.weights
    optimizer = Optimizer(settings, trained, options.steps)
    return Parts(
        config, task, policy, engine, optimizer, _algorithm(config, engine, policy, workers, optimizer), examiner
    )


def _algorithm(config: Config, engine: str, policy: Policy, workers: Workers, optimizer: Optimizer) -> Algorithm:
    settings, steps, seed = config.settings, config.options.steps, config.options.seed
    if isinstance(settings, ES):
        return ESAlgorithm(settings, steps, policy.normalizer, workers, optimizer, seed)
    assert isinstance(settings, A2C | PPO)
    experience = Experience(settings, policy.normalizer, workers)
    learner = choice.learner(engine, policy, naming.resolved(config.options.loss), seed)
    if isinstance(settings, A2C):
        return A2CAlgorithm(settings, steps, experience, learner, optimizer)
    return PPOAlgorithm(settings, steps, experience, learner, optimizer, seed)
