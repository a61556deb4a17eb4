"""From what the user named or passed to something that can play."""

from __future__ import annotations

import functools
import inspect
import logging
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from upslope.envs import lookup
from upslope.errors import UsageError
from upslope.policy.policy import Policy, core_of, load
from upslope.settings.config_file import RUN_CONFIG
from upslope.settings.literals import with_arguments
from upslope.settings.search import BEST_CONFIG
from upslope.storage.run_folder import network_type, read_config

log = logging.getLogger("upslope")

RANDOM = "random"
_CODE = re.compile(r".+\.py|(.+\.py|[\w.]{2,}):[\w.]+(\(.*\))?", re.DOTALL)  # one letter before the colon is a drive


class NamedController(NamedTuple):
    name: str
    controller: Any  # a PolicyCore, a function, an object with `predict`, or RANDOM
    config: dict[str, Any]  # of a policy's run, if it was named by its folder

    @property
    def is_random(self) -> bool:
        return isinstance(self.controller, str)


def open_policy(policy: Policy | str | os.PathLike[str], model: Any = None) -> tuple[Policy, dict[str, Any]]:
    """A policy, and its run's config if it was named by its folder. A config is trusted like a script."""
    if isinstance(policy, Policy):
        return policy, {}
    paths = [path for name in (RUN_CONFIG, BEST_CONFIG) if (path := Path(policy, name)).is_file()]
    config = read_config(paths[0]) if paths else {}
    if model is None and network_type(policy) == "custom":  # no other needs it, so none other may run its code
        model = config.get("model")
    loaded = load(policy, lookup.resolved(model))
    if (last := loaded.origin.last_steps) is not None:
        steps = f"{loaded.origin.steps:,}", f"{last:,}"
        log.info("%s is its run's best policy, from step %s. The last, at step %s, was worse.", policy, *steps)
    return loaded, config


def find_rule(text: str) -> tuple[Any, dict[str, Any]]:
    """What `file.py:PID(kp=4)` names, and its parameters. They are read as data."""
    name, unnamed, parameters = with_arguments(text)
    if unnamed:
        raise UsageError(f"give each of a rule's parameters by name, as in {name}(kp=4)")
    return lookup.find(name), parameters


def with_parameters(rule: Any, parameters: dict[str, Any]) -> Any:
    """An instance of a class, or a function of the observation."""
    name, is_class = getattr(rule, "__name__", type(rule).__name__), inspect.isclass(rule)
    try:
        signature = inspect.signature(rule)
        signature.bind(**parameters) if is_class else signature.bind_partial(None, **parameters)
    except TypeError as error:
        if is_class and not parameters:
            raise UsageError(f"cannot make a {name} ({error}): pass one that is made") from None
        raise UsageError(f"cannot give {name} these parameters: {error}") from None
    return rule(**parameters) if is_class else functools.partial(rule, **parameters)


def load_controller(given: Any, model: Any = None) -> NamedController:
    """A name is first of all a path, so a run folder may be called anything."""
    if isinstance(given, Policy):
        return NamedController("policy", core_of(given), {})
    name, parameters = getattr(given, "__name__", type(given).__name__), dict[str, Any]()
    if isinstance(given, str | os.PathLike):
        name = str(os.fspath(given))
        if name == RANDOM and not Path(name).exists():
            return NamedController(name, RANDOM, {})
        if not _CODE.fullmatch(name) or (os.path.exists(name) and not name.endswith(".py")):
            policy, config = open_policy(given, model)
            return NamedController(name, core_of(policy), config)
        if name.endswith(".py"):
            raise UsageError(f"say what to call in {name}, as in {name}:rule")
        given, parameters = find_rule(name)
    if inspect.isclass(given) or parameters:
        given = with_parameters(given, parameters)
    if not callable(getattr(given, "predict", given)):
        hint = " Pass its .policy." if isinstance(getattr(given, "policy", None), Policy) else ""
        raise UsageError(f'{name} is not a policy, a function, an object with predict, or "{RANDOM}".{hint}')
    return NamedController(name, given, {})
