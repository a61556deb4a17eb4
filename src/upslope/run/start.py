"""The policy that a run starts from, and the checks that come before any work."""

from __future__ import annotations

import dataclasses
import logging
import math
from typing import Any

import psutil

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.kernels import keys
from upslope.policy import spaces
from upslope.policy.codecs import Actions, Observations
from upslope.policy.mlp import tower_size
from upslope.policy.policy import Policy, load
from upslope.run.config import Config
from upslope.settings import ES, ActorCritic

log = logging.getLogger("upslope")

_PYTHON_ENV_BYTES = 20_000  # about the least that a wrapped Gymnasium environment takes


def _layout(description: Any) -> Any:
    """A space's description without what a policy can shrug off: an observation's bounds and dtype."""
    if isinstance(description, dict):
        return {key: _layout(part) for key, part in description.items() if key not in ("low", "high", "dtype")}
    return [_layout(part) for part in description] if isinstance(description, list) else description


def check_fit(policy: Policy, task: Task) -> None:
    Observations(task.observation_space), Actions(task.action_space)  # these refuse an unknown space
    ours, theirs = policy.observation_space, task.observation_space
    if _layout(spaces.describe(ours)) != _layout(spaces.describe(theirs)):
        raise UsageError(f"the policy observes {ours}, but {task.name} gives {theirs}")
    if spaces.describe(policy.action_space) != spaces.describe(task.action_space):
        raise UsageError(f"the policy acts in {policy.action_space}, but {task.name} takes {task.action_space}")


def check_memory(need: float, cause: str) -> None:
    have = psutil.virtual_memory().total
    if need > have:
        raise UsageError(
            f"this needs at least {need / 1e9:,.0f} GB of memory, and the machine has {have / 1e9:,.0f} GB:"
            f" lower {cause}"
        )


def check_sizes(config: Config, task: Task) -> None:
    """Refuse, before allocating anything, a run that cannot fit."""
    settings, features, actions = (
        config.settings,
        Observations(task.observation_space).size,
        Actions(task.action_space),
    )
    weights = tower_size([features, *settings.hidden, actions.n_outputs])
    needs = {"hidden": 4 * 24 * weights, "eval_episodes": 100 * config.options.eval_episodes}
    if isinstance(settings, ActorCritic):
        row = 4 * (features + actions.size) + 53
        env = row if task.backend == "native" else _PYTHON_ENV_BYTES
        needs["n_envs or n_steps"] = settings.n_envs * (env + settings.n_steps * row)
    if isinstance(settings, ES):
        member = 16 * features + 100 * settings.episodes_per_member
        needs["population or episodes_per_member"] = settings.population * member
    check_memory(math.fsum(needs.values()), max(needs, key=needs.__getitem__))


def _with(config: Config, why: str, **values: Any) -> Config:
    """Settings that something else dictates. One that the user set otherwise is an error."""
    for name, value in values.items():
        if name in config.chosen and getattr(config.settings, name) != value:
            raise UsageError(f"{name} must be {value}, not {getattr(config.settings, name)}: {why}")
    return dataclasses.replace(config, settings=dataclasses.replace(config.settings, **values))


def first_policy(config: Config, task: Task) -> tuple[Config, Policy]:
    """A new policy, or one built on `init`, and the config as the environment and that policy leave it."""
    init = config.options.init
    source = init if init is None or isinstance(init, Policy) else load(init)
    if source:
        check_fit(source, task)
        shape = {"hidden": source.network.hidden, "activation": source.network.activation}
        config = _with(config, "the init policy decides it", **shape, normalize_obs=source.normalizer.normalizes_obs)
    if task.fixed_count and isinstance(config.settings, ActorCritic):
        if task.fixed_count == 1 and config.settings.n_envs > 1:
            log.warning("Training in the one environment given. For more, pass a function that makes one.")
        config = dataclasses.replace(config, settings=dataclasses.replace(config.settings, n_envs=task.fixed_count))
    check_sizes(config, task)

    settings = config.settings
    network = {
        "hidden": settings.hidden,
        "activation": settings.activation,
        "critic": isinstance(settings, ActorCritic),
    }
    policy = Policy(task.observation_space, task.action_space, network)
    policy.network.initialize(keys.fold(config.options.seed, keys.WEIGHTS))
    if isinstance(settings, ActorCritic):
        policy.heads.log_std[:] = settings.log_std_init
    if source:
        _inherit(policy, source)
    return config, policy


def _inherit(policy: Policy, source: Policy) -> None:
    """Take over the actor and the normaliser; and the critic and log_std, where both policies train them."""
    given = source.tensors()
    for name, tensor in policy.tensors().items():
        if name in given and (name != "log_std" or source.network.has_critic):
            tensor[...] = given[name]
    if not policy.network.has_critic:
        policy.normalizer.totals[1:] = 0  # the reward scale belongs to the critic
