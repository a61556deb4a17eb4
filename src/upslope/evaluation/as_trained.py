"""Giving each controller the environment to be measured in, with the preprocessing that it learned under."""

from __future__ import annotations

import dataclasses
import json
import logging
from typing import Any, NamedTuple

from upslope.envs import lookup
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import sb3_models
from upslope.evaluation.controllers import NamedController
from upslope.gym_wrappers import PREPROCESSING, class_name, preprocessing
from upslope.policy.core import PolicyCore
from upslope.settings import disturbances
from upslope.settings.literals import with_arguments
from upslope.settings.options import EnvOptions, Options

log = logging.getLogger("upslope")

_INHERITED = ("env_kwargs", "wrapper", "env_schedule", *disturbances.NAMES, "skip_check")
_ANYWAY = "To play it in this environment all the same, pass --skip-check observation."


class Setup(NamedTuple):
    """The arguments of a `Task`."""

    env: Any
    options: EnvOptions
    limit: Any


def record_of(who: NamedController) -> dict[str, Any]:
    """How a policy was trained: by its folder's config, which alone may name code, or else by its own file."""
    return who.config or dataclasses.asdict(who.controller.origin) if isinstance(who.controller, PolicyCore) else {}


def conditions(who: NamedController) -> EnvOptions:
    """The disturbances and the requirements that a policy was trained under; none for a rule."""
    record = record_of(who)
    require = record.get("require") or [each.get("text") for each in record.get("certificate", ())] or None
    values: dict[str, Any] = {name: record.get(name) for name in disturbances.NAMES} | {"require": require}
    return EnvOptions(**values)


def _wrappers(who: NamedController) -> tuple[str, ...] | None:
    """Those that it was trained with, or None if they were Python objects."""
    record = record_of(who)
    return None if "wrapper" in record.get("needed_again", ()) else Options.read("wrapper", record.get("wrapper")) or ()


def common_setup(first: NamedController, given: Setup) -> Setup:
    """Fill in what the caller left out from how `first`, a policy, was evaluated in its run."""
    record, trusted = record_of(first), bool(first.config)
    needed = set(record.get("needed_again", ()))
    run = Options(**{name: record[name] for name in (*_INHERITED, "eval_env", "eval_env_kwargs") if name in record})
    limit = record.get("max_episode_steps") if given.limit is None else given.limit
    stored: EnvOptions
    separate = run.eval_env is not None or "eval_env" in needed
    if separate and _same_name(given.env, record.get("env")) and not _same_name(given.env, run.eval_env):
        name, stored, held_out = given.env, run, False
        log.info("Playing in the environment that it trained on, as asked.")
    else:
        name, stored = run.for_evaluation(None if separate else record.get("env"))
        held_out = separate or run.holds_out or "eval_env_kwargs" in needed
        needed -= {"env_kwargs", "env_schedule"} if separate else set()
        needed |= {"env_kwargs"} if "eval_env_kwargs" in needed else set()

    did = "was evaluated on" if held_out else "was trained on"
    if given.env is None and not isinstance(name, str):
        raise UsageError(f"this policy {did} an environment given as a Python object: pass --env")
    if given.env is None and lookup.imports_code(name) and not trusted:
        raise UsageError(f"this policy {did} {name!r}, which runs code: if you trust it, pass it as --env")
    if given.env is not None and not _same_name(given.env, name):
        if held_out:
            log.info("Playing in the environment that was given, without the arguments of the run's evaluation.")
        return given._replace(limit=limit)

    values = given.options.values()
    for option in (option for option in _INHERITED if values[option] is None):
        flag, value = "--" + option.replace("_", "-"), stored.values()[option]
        if option in needed:
            why = "that could not be saved" if trusted else "that its file does not hold"
            folder = "" if trusted else ", or name its run folder"
            if option == "env_kwargs" and "eval_env_kwargs" in needed:
                raise UsageError(f"this policy was evaluated with eval_env_kwargs {why}: pass them as {flag}{folder}")
            raise UsageError(f"this policy was trained with {option} {why}: pass {flag} again{folder}")
        if value and not trusted and (option == "wrapper" or (option == "env_kwargs" and _names_code(value))):
            raise UsageError(
                f"this policy was trained with {option} {json.dumps(value)}: if you trust that, pass {flag}"
            )
        values[option] = value
    fixed = given.options.env_kwargs or {}
    if given.options.vary is None and values["vary"]:  # an argument that is given is meant to hold
        values["vary"] = tuple(each for each in values["vary"] if each.rpartition("=")[0] not in fixed)
    if held_out and given.options.env_kwargs is None:
        log.info("Playing in the run's evaluation environment, not the one that it trained on.")
    elif held_out:  # to change one argument must not bring back the training data
        values["env_kwargs"] = (run.eval_env_kwargs or {}) | values["env_kwargs"]
        kept = ", ".join(key for key in run.eval_env_kwargs or () if key not in (given.options.env_kwargs or ()))
        log.info("Playing with the arguments that were given%s.", kept and f", and {kept} as in the run's evaluation")
    return Setup(name, EnvOptions(**values), limit)


def _same_name(given: Any, stored: Any) -> bool:
    """A file may be reached by several paths."""
    if not (isinstance(given, str) and isinstance(stored, str)):
        return False
    ours, theirs = lookup.split_file(given), lookup.split_file(stored)
    return (ours[0].resolve(), ours[1]) == (theirs[0].resolve(), theirs[1]) if ours and theirs else given == stored


def own_setup(who: NamedController, first: NamedController, common: Setup, asked: bool) -> Setup:
    """A rival plays under its own observation and action wrappers. `asked`: the caller named the common ones."""
    own, theirs = _wrappers(who), _wrappers(first)
    if record_of(who) and (record_of(who).get("env_kwargs") or None) != (record_of(first).get("env_kwargs") or None):
        log.info("%s was trained with other env_kwargs than %s. Both play in one environment.", who.name, first.name)
    applied, skipped = common.options.wrapper or (), "observation" in (common.options.skip_check or ())
    if not isinstance(who.controller, PolicyCore) or own in (None, theirs, applied) or skipped:
        return common
    assert own is not None
    if asked and theirs is not None and applied != theirs:
        raise UsageError(
            f"{who.name} and {first.name} were trained with different wrappers: leave out --wrapper. {_ANYWAY}"
        )
    if own and not who.config:
        raise UsageError(f"{who.name} was trained with the wrapper {own[0]}, which runs code: name its run folder")
    ours, others = ([each for each in side if not _preprocesses(each)] for side in (own, applied))
    if ours != others:
        odd = next((each for each in (*ours, *others) if (each in ours) != (each in others)), ours[0] if ours else "")
        raise UsageError(
            f"only one of {who.name} and {first.name} was trained with the wrapper {getattr(odd, '__name__', odd)},"
            f" which may change the rewards, so their returns would not compare. {_ANYWAY}"
        )
    return common._replace(options=dataclasses.replace(common.options, wrapper=own))


def check_preprocessing(who: NamedController, task: Task, options: EnvOptions, foreign: list[str]) -> None:
    """Refuse a task that lacks a wrapper which `who` learned under, or has a `foreign` one which it did not."""
    if (trained := trained_preprocessing(who)) is None or "observation" in (options.skip_check or ()):
        return
    present = preprocessing(task.first)
    if missing := [name for name in trained if name not in present]:
        raise UsageError(
            f"{who.name} was trained with the wrapper {missing[0]}, and acts wrongly without it: add it with --wrapper."
            f" {_ANYWAY}"
        )
    if extra := [name for name in present if name in foreign and name not in trained]:
        raise UsageError(f"{who.name} was trained without the wrapper {extra[0]}, and acts wrongly under it. {_ANYWAY}")


def check_first(who: NamedController, task: Task, options: EnvOptions) -> None:
    """Other wrappers, or other numbers in them, are the caller's choice. One that is left behind is an oversight."""
    present = set(map(class_name, preprocessing(task.first)))
    lacks_one = any(class_name(each) not in present for each in trained_preprocessing(who) or ())
    if not isinstance(who.controller, PolicyCore) or (lacks_one and options.wrapper is None):
        check_preprocessing(who, task, options, [])


def check_teacher(who: NamedController, task: Task, options: EnvOptions) -> None:
    """A teacher sees what its student does, so it cannot have wrappers of its own."""
    check_preprocessing(who, task, options, preprocessing(task.first) if options.wrapper else [])
    lacking = [each for each in _wrappers(who) or () if each not in (options.wrapper or ())]
    by_name = all(isinstance(each, str) for each in options.wrapper or ())
    if lacking and by_name and "observation" not in (options.skip_check or ()):
        raise UsageError(f"{who.name} was trained with the wrapper {lacking[0]}: add it with --wrapper. {_ANYWAY}")


def trained_preprocessing(who: NamedController) -> list[str] | None:
    """None where it is not known, as for a rule."""
    if not isinstance(who.controller, PolicyCore):
        return sb3_models.trained_preprocessing(who.controller)
    return None if who.controller.origin.preprocessing is None else list(who.controller.origin.preprocessing)


def _preprocesses(wrapper: Any) -> bool:
    found = lookup.find(with_arguments(wrapper)[0]) if isinstance(wrapper, str) else wrapper
    return isinstance(found, type) and issubclass(found, PREPROCESSING)


def _names_code(value: Any) -> bool:
    """Some registered environments import what an argument names."""
    if isinstance(value, dict | list):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and lookup.imports_code(value)
