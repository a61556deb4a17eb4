"""The policy that a run starts from, and the engine that trains it."""

from __future__ import annotations

import logging
import math
import statistics
from dataclasses import replace
from typing import Any

from upslope.envs import lookup
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError, require
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED, Rollouts, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.networks.models import copied
from upslope.policy.policy import core_of
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.tree import leaves
from upslope.training.automatic import automatic_values
from upslope.training.config import Config
from upslope.training.ram_estimate import check_sizes

log = logging.getLogger("upslope")

_TRAINERS = {PLAIN: "ppo, a2c or es", SQUASHED: "sac", Q_VALUES: "dqn"}
_TAKES = {SQUASHED: "Box actions with finite bounds", Q_VALUES: "one Discrete action"}


def _with(config: Config, why: str, **values: Any) -> Config:
    """Settings that something else dictates. One that the user set otherwise is an error."""
    for name, value in values.items():
        if name in config.chosen and getattr(config.settings, name) != value:
            raise UsageError(f"{name} must be {value}, not {getattr(config.settings, name)}: {why}")
    return config.with_settings(**values)


def _remembering_as(source: PolicyCore, config: Config, why: str) -> Config:
    """A preset leaves memory to the starting policy. A settings object does not, since it is another network."""
    if source.network.recurrent and "recurrent" not in config.settings.names():
        raise UsageError(f"{config.settings.name.upper()} trains no recurrent network, and the init policy is one")
    memory = {name: value for name, value in source.memory().items() if name in config.settings.names()}
    stated = config if config.preset else replace(config, chosen=frozenset(memory))
    return replace(config, settings=_with(stated, why, **memory).settings)


def _in_half_ranges(config: Config, task: Task) -> Config:
    actions, log_std = Actions(task.action_space), config.needs.log_std
    if scales := [scale for scale in actions.mapping[1, len(actions.sizes) :] if scale > 0]:
        log_std -= math.log(statistics.geometric_mean(scales))
    return replace(config.with_settings(log_std_init=round(log_std, 4)), std_in_action_units=False)


def _check_head(config: Config, task: Task, source: PolicyCore | None) -> None:
    name, head, suited = config.settings.name.upper(), config.needs.head, Actions(task.action_space).suited_head()
    if head not in (PLAIN, suited):
        others = _TRAINERS[PLAIN] if suited == PLAIN else f"{_TRAINERS[suited]}, {_TRAINERS[PLAIN]}"
        raise UsageError(f"{name} takes {_TAKES[head]}, not {task.action_space}: train with {others}")
    if task.many_agents and head != PLAIN:
        raise UsageError(f"{name} trains one agent: train a PettingZoo environment with {_TRAINERS[PLAIN]}")
    if source and source.head != head:
        raise UsageError(
            f"{name} cannot start from this policy, whose network has another kind of outputs:"
            f" train it further with {_TRAINERS[source.head]}"
        )
    if config.options.loss is not None and head != PLAIN:
        raise UsageError(f"your own loss replaces that of A2C or PPO, not {name}'s")


def _is_imitated(source: PolicyCore) -> bool:
    """Imitation leaves a critic that says zero everywhere, and has seen no return."""
    if not (isinstance(source.network, MlpNetwork) and source.network.has_critic):
        return False
    return not (source.weights[source.network.last_layer("critic")].any() or source.normalizer.totals[1])


def _after_imitation(config: Config) -> Config:
    """A tuned preset is for learning from nothing, so the automatic one takes its place."""
    settings = config.settings
    if config.preset and "kl_step" in settings.names():
        own = {name: value for name, value in settings.values().items() if name in {*config.chosen, *config.memory}}
        return replace(config, settings=type(settings)(**own), preset="automatic", imitated=True)
    if config.needs.learner and getattr(settings, "kl_step", None) is None:
        log.warning("The init policy is an imitation, which these settings may wreck. PPO with its preset is safe.")
    return config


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
    words = f"a {shape} {network['activation']} MLP" if shape else "a linear policy"
    return "compiled", words + (f" after a GRU of {network['recurrent']}" if network.get("recurrent") else "")


def _kind(config: Config, task: Task, source: PolicyCore | None) -> str:
    if source:
        return str(source.network.describe()["type"])
    options, images = config.options, any(is_image(leaf.space) for leaf in leaves(task.observation_space))
    return "custom" if options.model is not None else "cnn" if images and options.engine != "compiled" else "mlp"


def first_policy(config: Config, task: Task, saved: State | None) -> tuple[Config, PolicyCore]:
    """A policy that is new, `saved` or built on `init`, and the config as it and the environment leave it."""
    init, model = config.options.init, lookup.resolved(config.options.model)
    source = PolicyCore.restore(**saved, model=copied(model)) if saved else init and core_of(init, copied(model))
    _check_head(config, task, source)
    config = _in_half_ranges(config, task) if config.std_in_action_units else config
    kind, why = _kind(config, task, source), f"the {'saved' if saved else 'init'} policy decides it"
    config = _remembering_as(source, config, why) if source else config
    if source and not saved and _is_imitated(source):
        config = _after_imitation(config)
    if config.preset == "automatic":  # its values were measured on MLPs alone
        config = (
            config.with_settings(**automatic_values(config, task)) if kind == "mlp" else replace(config, preset=None)
        )
    if kind != "mlp" and not saved and (unused := list(filter(config.asks_for, ("activation", "hidden")))):
        log.warning("Ignoring %s: the network is not upslope's MLP.", " and ".join(unused))
    if source:
        check_fit(source, task)
        model = copied(source.model) if model is None else model
        shape = {
            name: getattr(source.network, name) for name in ("hidden", "activation") if hasattr(source.network, name)
        }
        if not saved:  # a run may be saved before its normaliser has seen anything
            shape["normalize_obs"] = source.normalizer.normalizes_obs
        config = _with(config, why, **shape)
    network: dict[str, Any] = {
        "type": kind,
        "critic": config.needs.critic,
        "head": config.needs.head,
        "seed": keys.fold(config.options.seed, keys.WEIGHTS),
    }
    network |= {"hidden": config.settings.hidden, "activation": config.settings.activation} | config.memory
    if source and (widths := source.network.describe().get("critic_hidden")) is not None:
        network["critic_hidden"] = widths
    choose_engine(config, network)
    if config.settings.normalize_obs is None:
        config = config.with_settings(normalize_obs=network["type"] == "mlp")
    if task.fixed_count and isinstance(job := config.needs.job, Rollouts):
        if task.fixed_count == 1 and job.n_envs > 1 and not task.vector:
            log.warning("Training in the one environment given. For more, pass a function that makes one.")
        config = config.with_settings(n_envs=task.fixed_count)
    check_sizes(config, task)

    policy = PolicyCore(task.observation_space, task.action_space, network, model)
    check_fit(policy, task)
    if network["type"] == "mlp":
        policy.mlp.initialize(network["seed"])
        for tower in policy.mlp.towers if config.needs.centered else ():  # see OnPolicy.gather
            policy.weights[policy.mlp.last_layer(tower)] = 0
    if policy.critics:
        policy.critics.initialize(~network["seed"])
    policy.heads.log_std[:] = config.needs.log_std
    if source:
        fits = bool(saved) or config.needs.centered or policy.head != PLAIN or not source.normalizer.value_offset[0]
        _inherit(policy, source, critic=fits)
        if not saved and ("log_std_init" in config.chosen or config.asks_for("log_std_init")):
            policy.heads.log_std[:] = config.needs.log_std
        start = getattr(config.settings, "first_temperature", None)
        if not saved and policy.critics and start and config.asks_for("ent_coef"):
            policy.critics.log_alpha[0] = math.log(start)
    return config, policy


def _inherit(policy: PolicyCore, source: PolicyCore, critic: bool) -> None:
    """Take over the actor and the normaliser; log_std, where both policies train it; and with `critic` that too."""
    given, critic = source.tensors(), critic and policy.samples
    for name, tensor in policy.tensors().items():
        untrained = name == "log_std" and not source.network.has_critic
        if name in given and not untrained and (critic or not name.startswith("critic.")):
            tensor[...] = given[name]
    policy.normalizer.value_offset[:] = source.normalizer.value_offset * critic
    policy.normalizer.totals[1:] *= critic  # the scale of values belongs to the critic
