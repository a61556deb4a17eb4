"""The policy that a run starts from: a new one, or one that takes over a trained policy's weights."""

from __future__ import annotations

import dataclasses
from typing import Any

from upslope.envs import lookup
from upslope.envs.fit import check_fit, fitted
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.as_trained import check_first
from upslope.evaluation.controllers import NamedController
from upslope.interfaces import PLAIN, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.policy.networks.models import copied
from upslope.policy.policy import core_of
from upslope.settings.options import Options
from upslope.training import entities
from upslope.training.config import Config

_KEPT = ("critic_hidden", "entities")  # of a trained policy's network, beside what the settings say


def trained_policy(options: Options, saved: State | None) -> PolicyCore | None:
    """That of the checkpoint `saved`, or else the one that `init` names."""
    if not saved and options.init is None:
        return None
    if saved and options.model is not None and saved["policy"]["description"]["network"]["type"] != "custom":
        raise UsageError("the saved policy's network is upslope's own, so it takes no model")  # before importing one
    model = copied(lookup.resolved(options.model))
    return PolicyCore.restore(**saved["policy"], model=model) if saved else core_of(options.init, model)


def initial_policy(config: Config, task: Task, start: PolicyCore | None, resumed: bool) -> PolicyCore:
    settings, needs, model = config.settings, config.needs, lookup.resolved(config.options.model)
    seed = keys.fold(config.options.seed, keys.WEIGHTS)
    network: dict[str, Any] = {"type": config.network, "critic": needs.critic, "head": needs.head, "seed": seed}
    network |= {"hidden": settings.hidden, "activation": settings.activation} | settings.memory()
    network["rate_limit"] = config.options.rate_limit or (start and start.rate_limit)
    if start and not resumed:
        check_first(NamedController("the init policy", start, {}), task, config.options)
    if start:
        check_fit(start, task)
        start = fitted(start, task)
        model = copied(start.model) if model is None else model
        network |= {name: value for name, value in start.network.describe().items() if name in _KEPT}
    elif rows := entities.rows_of(config.options, task.observation_space, None):
        network["entities"] = entities.described(task, rows)

    policy = PolicyCore(task.observation_space, task.action_space, network, model)
    check_fit(policy, task)
    if config.network == "mlp":
        policy.mlp.initialize(seed)
        if needs.centered:  # see OnPolicy.gather
            for tower in policy.mlp.towers:
                policy.mlp.scale_outputs(tower, 0)
    if policy.critics:
        policy.critics.initialize(~seed)
    if start:
        _inherit(
            policy, start, resumed or needs.centered or policy.head != PLAIN or not start.normalizer.value_offset[0]
        )
    if needs.log_std is not None and not resumed:
        policy.heads.log_std[:] = needs.log_std
    policy.origin = dataclasses.replace(config.origin(), **task.labels)
    policy.masked = bool(resumed and start and start.masked)
    return policy


def _inherit(policy: PolicyCore, source: PolicyCore, critic: bool) -> None:
    """Take over the actor and the normaliser; log_std, where the source trained it; and with `critic` that too."""
    given, critic = source.tensors(), critic and policy.samples
    for name, tensor in policy.tensors().items():
        untrained = name == "log_std" and not source.network.has_critic
        if name in given and not untrained and (critic or not name.startswith("critic.")):
            tensor[...] = given[name]
    policy.normalizer.value_offset[:] = source.normalizer.value_offset * critic
    policy.normalizer.totals[1:] *= critic  # the scale of values belongs to the critic
