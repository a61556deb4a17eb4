"""The policy that a run starts from, and the engine that trains it."""

from __future__ import annotations

import copy
import logging
from typing import Any

from upslope.envs import lookup
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError, require
from upslope.interfaces import Rollouts, State
from upslope.kernels import keys
from upslope.policy.policy import Policy, load
from upslope.spaces.images import is_image
from upslope.spaces.tree import leaves
from upslope.training.config import Config
from upslope.training.sizing import check_sizes

log = logging.getLogger("upslope")


def _with(config: Config, why: str, **values: Any) -> Config:
    """Settings that something else dictates. One that the user set otherwise is an error."""
    for name, value in values.items():
        if name in config.chosen and getattr(config.settings, name) != value:
            raise UsageError(f"{name} must be {value}, not {getattr(config.settings, name)}: {why}")
    return config.with_settings(**values)


def choose_engine(config: Config, network: dict[str, Any]) -> tuple[str, str]:
    """The engine, and why."""
    options = config.options
    if options.loss is not None and not config.needs.learner:
        raise UsageError(f"{config.settings.name.upper()} takes no gradients, so it has no loss to replace")
    need = {"custom": "your model", "cnn": "the Nature CNN, for images"}.get(network["type"])
    need = need or ("your loss" if options.loss is not None else None)
    need = need or ("training on cuda" if options.device == "cuda" else None)
    if need and options.engine == "compiled":
        raise UsageError(f"the compiled engine does not cover {need}; leave the engine to auto")
    if need or options.engine == "torch":
        require("torch", need or "the torch engine", "torch")
        return "torch", need or "as asked"
    shape = "-".join(map(str, network["hidden"]))
    return "compiled", f"a {shape} {network['activation']} perceptron" if shape else "a linear policy"


def _network(config: Config, task: Task, source: Policy | None) -> dict[str, Any]:
    settings, options = config.settings, config.options
    images = any(is_image(leaf.space) for leaf in leaves(task.observation_space))
    kind = "custom" if options.model is not None else "cnn" if images and options.engine != "compiled" else "mlp"
    return {
        "type": source.network.describe()["type"] if source else kind,
        "hidden": settings.hidden,
        "activation": settings.activation,
        "critic": config.needs.critic,
        "seed": keys.fold(options.seed, keys.WEIGHTS),
    }


def first_policy(config: Config, task: Task, saved: State | None) -> tuple[Config, Policy]:
    """A policy that is new, `saved` or built on `init`, and the config as it and the environment leave it."""
    init, model = config.options.init, lookup.resolved(config.options.model)
    if saved:
        init = Policy.restore(**saved, model=copy.deepcopy(model))
    source = init if init is None or isinstance(init, Policy) else load(init, copy.deepcopy(model))
    if source:
        check_fit(source, task)
        model = copy.deepcopy(source.model) if model is None else model
        shape = {
            name: getattr(source.network, name) for name in ("hidden", "activation") if hasattr(source.network, name)
        }
        if not saved:  # a run may be saved before its normaliser has seen anything
            shape["normalize_obs"] = source.normalizer.normalizes_obs
        config = _with(config, f"the {'saved' if saved else 'init'} policy decides it", **shape)
    network = _network(config, task, source)
    choose_engine(config, network)
    if config.settings.normalize_obs is None:
        config = config.with_settings(normalize_obs=network["type"] == "mlp")
    if task.fixed_count and isinstance(job := config.needs.job, Rollouts):
        if task.fixed_count == 1 and job.n_envs > 1 and not task.vector:
            log.warning("Training in the one environment given. For more, pass a function that makes one.")
        config = config.with_settings(n_envs=task.fixed_count)
    check_sizes(config, task)

    policy = Policy(task.observation_space, task.action_space, network, model)
    if network["type"] == "mlp":
        policy.perceptron.initialize(network["seed"])
    policy.heads.log_std[:] = config.needs.log_std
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
