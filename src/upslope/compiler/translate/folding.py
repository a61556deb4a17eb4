"""Working out, in Python, what depends on constants alone. `purity` says what may be run."""

from __future__ import annotations

import collections
import contextlib
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any

import numpy as np

from upslope.compiler import costs, object_graph, plain_data, purity, registry
from upslope.compiler.translate import state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Pairs, Unknown, Value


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
        return Const(value.cls.original(*things), literal) if hasattr(value.cls, "original") else None
    return Const(_rebuilt(value.cls, things), literal)


def _rebuilt(cls: Any, things: list[Any]) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, things)  # a named tuple's own `__new__` is the user's
    return things if cls is list else cls(*things)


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


def classes(c: Context, value: Value) -> Any:
    """What `isinstance` tests for."""
    wanted = required(c, value, "the class")
    if not plain_data.is_plain_data(wanted.__args__ if type(wanted) is UnionType else wanted):
        c.refuse("this class decides for itself what its instances are", "Test for the classes themselves")
    return wanted


def _identity(thing: Any) -> Any:
    if type(thing) in (list, tuple) and len(thing) <= 64:
        return type(thing), tuple(map(_identity, thing))
    if type(thing) in (str, int, bool):
        return type(thing), thing
    return (type(thing), repr(thing)) if type(thing) in (float, np.float64) else id(thing)


def fold(
    c: Context, function: Callable[..., Any], args: Sequence[Value], keywords: Mapping[str, Value] = {}
) -> Value | None:
    """The result of a pure function, unless an argument varies, it costs too much, or the code goes on to change it."""
    parts = constants(c, [*args, *keywords.values()])
    if parts is None:
        return None
    site = c.site(("made", getattr(function, "__name__", None)))
    if site in c.facts.allocated:
        return None
    things = [part.value for part in parts]
    identity = [function, *keywords, *map(_identity, things)]
    if c.facts.folds.get(site, [None])[0] != identity:
        if not _is_affordable(c, purity.bound(function, things, list(keywords))):
            return None
        with _as_at_run_time(c, things[0] if things else None):
            result = function(*things[: len(args)], **dict(zip(keywords, things[len(args) :], strict=True)))
        if isinstance(result, Iterator):
            return None
        c.facts.folds[site] = identity, things, result
    result, literal = c.facts.folds[site][2], all(part.literal for part in parts)
    if id(result) in c.facts.object_graph.entries or object_graph.sealing_hook(type(result)):
        return state.lift(c, result, literal)
    return Const(result, literal, site)


def _is_affordable(c: Context, cost: float) -> bool:
    if cost <= costs.SMALL:
        return True
    if not cost <= min(costs.MOST, costs.MOST_IN_ALL - c.facts.spent):
        return False
    c.facts.spent += cost
    return True


@contextlib.contextmanager
def _as_at_run_time(c: Context, subject: Any) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (TypeError, AttributeError) as error:
        c.mismatch(type(error), str(error), type(subject))
    except Exception as error:
        c.fail(type(error), str(error))


def item(c: Context, container: Const, key: Value) -> Value | None:
    """`container[key]`. One item of a list or a dict is known even where its neighbours change."""
    thing, fixed = container.value, constant(c, key)
    if not fixed or object_graph.is_plain(type(thing)):
        return None
    if isinstance(thing, list | tuple | dict) and not isinstance(fixed.value, slice):
        if not plain_data.is_plain_data([fixed.value, *(thing if isinstance(thing, dict) else ())]):
            return None
        if isinstance(thing, collections.defaultdict) and fixed.value not in thing:
            return None
        with _as_at_run_time(c, fixed.value):
            part = thing[fixed.value]
        return state.inside(c, Const(thing, container.literal and fixed.literal, container.site, container.depth), part)
    return fold(c, operator.getitem, [container, fixed])
