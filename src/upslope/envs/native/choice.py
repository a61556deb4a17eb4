"""Which compiled form an environment gets, if any: a built-in twin, its own three functions, or its class."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium import wrappers

from upslope.compiler.refusal import RefusalError
from upslope.envs.attributes import ATTRIBUTE
from upslope.envs.native import classic
from upslope.envs.native.env import NativeEnv, is_plain
from upslope.envs.source import Source
from upslope.errors import UsageError

if TYPE_CHECKING:
    from upslope.envs.native.class_copies import CompiledClass

FEWEST_STEPS = 20_000  # for which `auto` looks at a class at all
TOO_SHORT = "the run is too short to repay compiling"
AN_INSTANCE = "it steps the instance given; to compile, pass a function that makes one"
AS_BEFORE = "as before"
FORMALITIES = (TOO_SHORT, AN_INSTANCE, AS_BEFORE)  # reasons that hold nothing against the class
_TRANSPARENT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class DeclinedError(Exception):
    """Why `auto` leaves a class to Python. `compilable` says whether the native backend might take it all the same."""

    def __init__(self, reason: str, compilable: bool = True) -> None:
        super().__init__(reason)
        self.compilable = compilable


class MissingInfoError(UsageError):
    """A compiled form lacks a number that a requirement names. Most likely, so does the Python form."""


def peeled(env: Any) -> Any:
    """An environment without its outer time limits and checks, which the engines see to."""
    return peeled(env.env) if type(env) in _TRANSPARENT else env


def functions_of(source: Source, env: Any) -> tuple[NativeEnv, str] | None:
    """The environment as three functions, if it has such a form, and what they are."""
    core = env.unwrapped
    bare = not source.wrappers and peeled(env) is core
    attributes = source.env_schedule.attributes if source.env_schedule else []
    of_params = all(each.steps[:-1] == [(ATTRIBUTE, "params")] for each in attributes)
    if bare and isinstance(core, NativeEnv) and is_plain(core) and source.copyable and of_params:
        return core, "your NativeEnv, compiled"
    if bare and not attributes and source.id in classic.IDS and classic.is_unmodified(source.id, env):
        return classic.twin(source.id, env), "a compiled twin of Gymnasium's own"
    return None


def compile_class(source: Source, env: Any) -> CompiledClass:
    """Compile an instance of its own, and try both of its forms at random."""
    from upslope.envs.native.class_copies import CompiledClass  # a tenth of a second that other runs need not pay

    try:
        own = source.make() if source.copyable else copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        if source.copyable:
            raise
        raise UsageError(
            f"{source.name} cannot be copied to be compiled ({error}): pass a function that makes one"
        ) from error
    try:
        compiled = CompiledClass(source, own)
        compiled.look_at_copies()
        compiled.begin()
    except BaseException as error:
        own.close()
        source.close()
        if isinstance(error, RefusalError) and error.place.installed and source.id:  # there is nothing to rewrite
            where = f"{Path(error.place.file).name}, line {error.place.line}"
            raise UsageError(f"{source.name} has no native version: {error.reason} ({where})") from None
        raise
    return compiled
