"""From what the user named or passed to something that can play, and the environment that it came from."""

from __future__ import annotations

import dataclasses
import inspect
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from upslope.envs import lookup
from upslope.errors import UsageError
from upslope.policy.core import PolicyCore
from upslope.policy.policy import Policy, core_of, load
from upslope.settings.config_file import RUN_CONFIG
from upslope.settings.options import EnvOptions
from upslope.settings.search import BEST_CONFIG
from upslope.storage.run_folder import read_config

RANDOM = "random"
_CODE = re.compile(r".+\.py(:[\w.]+)?|[\w.]{2,}:[\w.]+", re.DOTALL)  # one letter before the colon is a drive


class NamedController(NamedTuple):
    name: str
    controller: Any  # a PolicyCore, a function, an object with `predict`, or RANDOM
    config: dict[str, Any]  # of a policy's run, if it was named by its folder


def open_policy(policy: Policy | str | os.PathLike[str], model: Any = None) -> tuple[Policy, dict[str, Any]]:
    """A policy, and its run's config if it was named by its folder. A config is trusted like a script."""
    if isinstance(policy, Policy):
        return policy, {}
    paths = [path for name in (RUN_CONFIG, BEST_CONFIG) if (path := Path(policy, name)).is_file()]
    config = read_config(paths[0]) if paths else {}
    return load(policy, lookup.resolved(config.get("model") if model is None else model)), config


def load_controller(given: Any, model: Any = None) -> NamedController:
    """A name is first of all a path, so a run folder may be called anything."""
    if isinstance(given, Policy):
        return NamedController("policy", core_of(given), {})
    name = getattr(given, "__name__", type(given).__name__)
    if isinstance(given, str | os.PathLike):
        name = str(os.fspath(given))
        if name == RANDOM and not Path(name).exists():
            return NamedController(name, RANDOM, {})
        if not _CODE.fullmatch(name) or (os.path.exists(name) and not name.endswith(".py")):
            policy, config = open_policy(given, model)
            return NamedController(name, core_of(policy), config)
        if name.endswith(".py"):
            raise UsageError(f"say what to call in {name}, as in {name}:rule")
        given = lookup.find(name)
    if inspect.isclass(given):
        try:
            inspect.signature(given).bind()
        except TypeError as error:
            raise UsageError(f"cannot make a {name} ({error}): pass one that is made") from None
        given = given()
    if not callable(getattr(given, "predict", given)):
        hint = " Pass its .policy." if isinstance(getattr(given, "policy", None), Policy) else ""
        raise UsageError(f'{name} is not a policy, a function, an object with predict, or "{RANDOM}".{hint}')
    return NamedController(name, given, {})


def as_trained(
    controllers: list[NamedController], env: Any, given: EnvOptions, limit: Any
) -> tuple[Any, EnvOptions, Any]:
    """Fill in what the caller left out from how the first policy was trained. Only a config may name code."""
    first = next((each for each in controllers if isinstance(each.controller, PolicyCore)), None)
    if first is None:
        if env is None:
            raise UsageError(f"{controllers[0].name} is no trained policy, so it names no environment: pass --env")
        return env, given, limit
    trained, trusted = first.config or dataclasses.asdict(first.controller.origin), bool(first.config)
    name, limit = trained.get("env"), trained.get("max_episode_steps") if limit is None else limit
    if env is None:
        if not isinstance(name, str):
            raise UsageError("this policy was trained on an environment given as a Python object: pass --env")
        if lookup.imports_code(name) and not trusted:
            raise UsageError(f"this policy was trained on {name!r}, which runs code: if you trust it, pass it as --env")
        env = name
    if not isinstance(env, str) or env != name:
        return env, given, limit

    values = {option: value for option, value in given.values().items() if option != "model"}
    for option, value in values.items():
        flag, stored = "--" + option.replace("_", "-"), trained.get(option)
        if value is not None:
            continue
        if option in trained.get("needed_again", ()):
            raise UsageError(f"this policy was trained with {option} that could not be saved: pass {flag} again")
        if stored and not trusted and (option == "wrapper" or (option == "env_kwargs" and _names_code(stored))):
            raise UsageError(
                f"this policy was trained with {option} {json.dumps(stored)}: if you trust that, pass {flag}"
            )
        values[option] = stored
    return env, EnvOptions(**values), limit


def _names_code(value: Any) -> bool:
    """Some registered environments import what an argument names."""
    if isinstance(value, dict | list):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and lookup.imports_code(value)
