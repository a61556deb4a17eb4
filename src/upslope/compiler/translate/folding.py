"""Working out, in Python, what depends on constants alone."""

from __future__ import annotations

import builtins
import collections
import contextlib
import copy
import enum
import logging
import operator
import warnings
from collections.abc import Callable, Hashable, Iterator, KeysView, Mapping, MappingView, Sequence
from typing import Any

import numpy as np

from upslope.compiler import object_graph, registry
from upslope.compiler.translate import state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Pairs, Unknown, Value

_BUILTINS = (
    "abs all any bin bool callable chr dict divmod float format frozenset hex int len list max min ord pow range"
)
_BUILTINS += " repr round set slice sorted str sum tuple type isinstance issubclass"
_PURE = {getattr(builtins, name) for name in _BUILTINS.split()} | {copy.copy, copy.deepcopy, logging.getLogger}
_PURE_PACKAGES = ("math", "statistics", "numpy", "scipy", "pandas", "_operator", "datetime")
# These change an argument, draw, or reach outside the program.
_IMPURE = frozenset(
    "copyto put put_along_axis putmask place fill_diagonal at save savez savetxt load loadtxt"  # noqa: SIM905
    " genfromtxt fromfile seterr samples set_printoptions rvs sample now today setitem delitem iadd isub imul".split()
)
MUTATORS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove discard add clear sort reverse rotate update"  # noqa: SIM905
    " setdefault fill resize partition move_to_end difference_update intersection_update seed tofile plot".split()
)
_VALUES = (
    str,
    bytes,
    int,
    float,
    range,
    slice,
    np.ndarray,
    np.generic,
    np.dtype,
    np.finfo,
    np.iinfo,
    enum.Enum,
    *object_graph.CONTAINERS,
)


def is_pure(function: Any) -> bool:
    """Whether calling it does nothing but give a result."""
    if not isinstance(function, Hashable):
        return False
    if function in _PURE or function in registry.FOLDED or isinstance(function, np.ufunc | enum.EnumType):
        return True
    if isinstance(function, type) and function.__module__.startswith("gymnasium.spaces"):
        return True
    module, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    if object_graph.package(type(function)) == "scipy" and not name:  # such as an interpolator
        return ".stats" not in type(function).__module__
    return object_graph.package(function) in _PURE_PACKAGES and "random" not in module and not _is_impure(name)


def _is_impure(name: str) -> bool:
    return name in _IMPURE or name.startswith(("read_", "to_csv", "to_excel", "to_pickle", "to_parquet"))


def is_pure_method(thing: Any, name: str) -> bool:
    if object_graph.package(type(thing)) == "gymnasium":
        return name in ("contains", "keys", "values", "items")
    plain_data = isinstance(thing, _VALUES) or object_graph.package(type(thing)) in (
        "pandas",
        "scipy",
        "datetime",
        "statistics",
    )
    return plain_data and not (name in MUTATORS or _is_impure(name) or name.startswith(("__set", "__del", "__i")))


def constant(c: Context, value: Value) -> Const | None:
    """A value as a Python object, if all of it is the same at every step."""
    if isinstance(value, Const):
        return value if state.is_steady(c, value.value) else None
    if not isinstance(value, Items | Pairs):
        return None
    parts = constants(c, value.items if isinstance(value, Items) else list(value.pairs.values()))
    if parts is None:
        return None
    things, literal = [part.value for part in parts], all(part.literal for part in parts)
    if isinstance(value, Pairs):
        return Const(dict(zip(value.pairs, things, strict=True)), literal)
    if value.cls.__module__.startswith(registry.LIBRARY):
        return None
    return Const(value.cls(things) if value.cls in (list, tuple) else value.cls(*things), literal)


def constants(c: Context, values: Sequence[Value]) -> list[Const] | None:
    found = []
    for value in values:
        if not (fixed := constant(c, value)):
            return None
        found.append(fixed)
    return found


def required(c: Context, value: Value, what: str) -> Any:
    if isinstance(value, Unknown):
        raise value.refusal
    if not (fixed := constant(c, value)):
        c.refuse(f"{what} is only known at run time", "Make it a constant")
    return fixed.value


def _identity(thing: Any) -> Any:
    if type(thing) in (list, tuple) and len(thing) <= 64:
        return type(thing), tuple(map(_identity, thing))
    return (type(thing), repr(thing)) if isinstance(thing, str | int | float) else id(thing)


def fold(
    c: Context, function: Callable[..., Any], args: Sequence[Value], keywords: Mapping[str, Value] = {}
) -> Value | None:
    """The result of a pure function, unless an argument varies or the code goes on to change the result."""
    parts = constants(c, [*args, *keywords.values()])
    if parts is None or "out" in keywords or "inplace" in keywords:
        return None
    site = c.site(("made", getattr(function, "__name__", None)))
    if site in c.facts.allocated:
        return None
    things = [part.value for part in parts]
    identity = [function, *keywords, *map(_identity, things)]
    if c.facts.folds.get(site, [None])[0] != identity:
        with _as_at_run_time(c):
            result = function(*things[: len(args)], **dict(zip(keywords, things[len(args) :], strict=True)))
        if isinstance(result, Iterator):
            return None
        c.facts.folds[site] = identity, things, _listed(result)
    result, literal = c.facts.folds[site][2], all(part.literal for part in parts)
    return (
        state.lift(c, result, literal) if id(result) in c.facts.object_graph.entries else Const(result, literal, site)
    )


def _listed(result: Any) -> Any:
    return list(result) if isinstance(result, MappingView | KeysView) else result  # type: ignore[call-overload]


@contextlib.contextmanager
def _as_at_run_time(c: Context) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        c.fail(type(error), str(error))


def item(c: Context, container: Const, key: Value) -> Value | None:
    """`container[key]`. One item of a list or a dict is known even where its neighbours change."""
    thing, fixed = container.value, constant(c, key)
    if not fixed or object_graph.is_plain(type(thing)):
        return None
    if isinstance(thing, list | tuple | dict) and not isinstance(fixed.value, slice):
        if isinstance(thing, collections.defaultdict) and fixed.value not in thing:
            return None
        with _as_at_run_time(c):
            part = thing[fixed.value]
        return state.inside(c, Const(thing, container.literal and fixed.literal, container.site, container.depth), part)
    return fold(c, operator.getitem, [container, fixed])
