"""Assigning to a name, an attribute, an item or several at once."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from upslope.compiler.translate import attributes, inlining, numbers, subscripts
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Value


def mangled(c: Context, name: str) -> str:
    """`self.__name` as Python renames it within a class."""
    if not name.startswith("__") or name.endswith("__"):
        return name
    return f"_{c.frame.function.__qualname__.split('.')[-2:][0].lstrip('_')}{name}"


def assign(c: Context, target: ast.expr, value: Value) -> None:
    outer, c.node = c.node, target
    if isinstance(target, ast.Name):
        inlining.bind(c, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.put(c, c.evaluate(target.value), mangled(c, target.attr), value)
    elif isinstance(target, ast.Subscript):
        subscripts.put(c, c.evaluate(target.value), c.evaluate(target.slice), value)
    else:
        parts: list[ast.expr] = target.elts  # type: ignore[attr-defined]
        for part, item in zip(parts, _unpacked(c, parts, value), strict=True):
            assign(c, part.value if isinstance(part, ast.Starred) else part, item)
    c.node = outer


def _unpacked(c: Context, parts: list[ast.expr], value: Value) -> Sequence[Value]:
    star = next((index for index, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
    if star is None:
        return subscripts.unpacked(c, value, len(parts))
    whole, after = c.invoke(list, value), len(parts) - star - 1
    short = c.code.compare("slt", numbers.index(c, c.invoke(len, whole)), len(parts) - 1)
    c.check(short, ValueError, "there are not enough values to unpack")
    keys = [*range(star), slice(star, -after or None), *range(-after, 0)]
    return [subscripts.get(c, whole, Const(key)) for key in keys]
