"""Calls that only draw, which compiled code leaves out. The user's own code around them is compiled like any other.

They are known by the package that they belong to. What they give is not computed, and may only be drawn with in turn.
"""

from __future__ import annotations

import types
from collections.abc import Iterable
from typing import Any

from upslope.compiler import object_graph
from upslope.compiler.refusal import DrawingError
from upslope.compiler.translate import skipping
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Unknown, Value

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
    if any(skipping.holds_code(c, value, draws) for value in given):
        c.refuse("this hands a drawing package code that it may run", "Draw only where render_mode asks for it")
    c.by_design.setdefault("it draws, which compiled code does not", c.facts.place)
    c.dropped["drawing"] = None
    return result(c)
