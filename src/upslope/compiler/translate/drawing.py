"""Calls that only draw, which compiled code leaves out. The user's own code around them is compiled like any other.

They are known by the package that they belong to. What they give is not computed, and may only be drawn with in turn.
"""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

from upslope.compiler import hooks, object_graph
from upslope.compiler.refusal import DrawingError
from upslope.compiler.translate import convert
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Bound, Closure, Const, Items, Lazy, Pairs, Unknown, Value
from upslope.compiler.types import Fixed, RecordOf, Reference, TupleOf, Type

_PACKAGES = ("matplotlib.", "mpl_toolkits.", "pygame.")
_WRITERS = ("pygame.sprite", "pygame.pixelcopy")  # these call the user's methods, or fill the user's arrays


def is_package(module: str) -> bool:
    return f"{module}.".startswith(_PACKAGES) and not module.startswith(_WRITERS)


def draws(thing: Any) -> bool:
    """Whether it is a function, a class or an object of those packages."""
    named = issubclass(type(thing), type | types.FunctionType | types.BuiltinFunctionType)
    return is_package(str((thing if named else type(thing)).__module__))


def is_drawn(value: Value) -> bool:
    if isinstance(value, Const):
        return draws(value.value) and not object_graph.is_plain(type(value.value))
    return isinstance(value, Unknown) and isinstance(value.refusal, DrawingError)


def result(c: Context) -> Unknown:
    reason = "this uses what a drawing package gives, and compiled code does not draw"
    return Unknown(DrawingError(c.facts.place, reason, "Draw only where render_mode asks for it"))


def leave_out(c: Context, given: Iterable[Value] = ()) -> Unknown:
    if not all(_is_data(c, value) for value in given):
        c.refuse("this hands a drawing package code that it may run", "Draw only where render_mode asks for it")
    c.by_design.setdefault("it draws, which compiled code does not", c.facts.place)
    c.dropped["drawing"] = None
    return result(c)


def _is_data(c: Context, value: Value) -> bool:
    if isinstance(value, Items | Pairs):
        return all(_is_data(c, part) for part in (value.items if isinstance(value, Items) else value.pairs.values()))
    if isinstance(value, Closure | Bound | Lazy) or (isinstance(value, Const) and value.value is c.env):
        return False
    return _holds_data(convert.type_of(c, value), set())


def _holds_data(kind: Type, seen: set[Any]) -> bool:
    for option in kind.options:
        if isinstance(option, Fixed) and callable(option.value) and not draws(option.value):
            return False
        if isinstance(option, RecordOf) and not hooks.is_known(option.cls.__module__):
            return False
        parts = option.items if isinstance(option, TupleOf) else ()
        if isinstance(option, Reference) and option.cell not in seen:
            seen.add(option.cell)
            parts = tuple(option.cell.fields.values())
        if not all(_holds_data(part, seen) for part in parts):
            return False
    return True
