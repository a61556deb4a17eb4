"""The controllers that play side by side, and the environment that each is measured in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from upslope.envs.checks.info_names import check_figures
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import as_trained
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.controllers import NamedController, load_controller
from upslope.policy.core import PolicyCore
from upslope.settings.fields import integer, optional, read_as, several
from upslope.settings.options import EnvOptions
from upslope.spaces.names import distinct


class Field(NamedTuple):
    players: list[NamedController]  # each under a name of its own
    lead: NamedController  # the one whose run chose the environment
    setups: dict[str, Setup]  # by name; the lead's own object, for all who share it


def line_up(policy: Any, model: Any, against: Any, given: Setup) -> Field:
    players = _players(load_controller(policy, model), against)
    policies = [who for who in players if isinstance(who.controller, PolicyCore)]
    if given.env is None and not policies:
        raise UsageError(f"{players[0].name} is no trained policy, so it names no environment: pass --env")
    lead, asked = (policies or players)[0], given.options.wrapper is not None
    common = as_trained.common_setup(lead, given) if policies else given
    common = common._replace(limit=read_as("max_episode_steps", optional(integer(1)), common.limit))
    setups = {who.name: common if who is lead else as_trained.own_setup(who, lead, common, asked) for who in players}
    return Field(players, lead, setups)


def _players(first: NamedController, against: Any) -> list[NamedController]:
    if isinstance(against, Mapping):
        players = [first, *(load_controller(other)._replace(name=str(name)) for name, other in against.items())]
    else:
        players = [first, *(() if against is None else several(load_controller)(against))]
    names = distinct(who.name for who in players)
    return [who._replace(name=name) for who, name in zip(players, names, strict=True)]


def check_plays(who: NamedController, lead: NamedController, task: Task, options: EnvOptions) -> None:
    if who is lead:
        as_trained.check_first(who, task, options)
    else:
        as_trained.check_preprocessing(who, task, options, as_trained.trained_preprocessing(lead) or [])
    if isinstance(who.controller, PolicyCore):
        check_fit(who.controller, task)
    check_figures(task)
