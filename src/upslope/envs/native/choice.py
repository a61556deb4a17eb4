"""Which compiled form an environment gets, if any: a built-in twin, its own three functions, or its class."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium import wrappers

from upslope.compiler.refusal import RefusalError
from upslope.envs.native import classic
from upslope.envs.native.env import NativeEnv, is_plain
from upslope.envs.source import Source
from upslope.errors import UsageError

if TYPE_CHECKING:
    from upslope.envs.native.class_comparison import Comparison

_TRANSPARENT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


def peeled(env: Any) -> Any:
    """An environment without its outer time limits and checks, which the engines see to."""
    return peeled(env.env) if type(env) in _TRANSPARENT else env


def functions_of(source: Source, env: Any) -> tuple[NativeEnv | None, str]:
    """The environment as three functions, if it has such a form; and why, or why not."""
    core = env.unwrapped
    if not isinstance(core, NativeEnv) and source.id not in classic.IDS:
        return None, "it has no native version"
    bare = not source.wrappers and peeled(env) is core
    if bare and isinstance(core, NativeEnv) and is_plain(core) and source.copyable:
        return core, "your NativeEnv, compiled"
    if source.schedule and not isinstance(core, NativeEnv):
        return None, "its compiled twin has no attributes to schedule"
    if bare and source.id in classic.IDS and classic.is_unmodified(source.id, env):
        return classic.twin(source.id, env), "a compiled twin of Gymnasium's own"
    return None, "it is wrapped or modified"


def compile_class(source: Source, env: Any, limit: int | None) -> Comparison:
    """Compile an instance of its own, and try both of its forms at random."""
    from upslope.envs.native.class_comparison import Comparison  # a tenth of a second that other runs need not pay
    from upslope.envs.native.compiled_class import ClassProgram

    try:
        own = source.make() if source.copyable else copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        if source.copyable:
            raise
        raise UsageError(
            f"{source.name} cannot be copied to be compiled ({error}): pass a function that makes one"
        ) from error
    try:
        comparison = Comparison(ClassProgram(peeled(own)), limit)
        comparison.trial()
    except BaseException as error:
        own.close()
        if isinstance(error, RefusalError) and error.place.installed and source.id:  # there is nothing to rewrite
            where = f"{Path(error.place.file).name}, line {error.place.line}"
            raise UsageError(f"{source.name} has no native version: {error.reason} ({where})") from None
        raise
    return comparison
