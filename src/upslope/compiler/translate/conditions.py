"""Conditions: their truth, and what a test such as `x is None` tells of a variable's type."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from upslope.compiler import registry
from upslope.compiler.translate import (
    convert,
    flow,
    folding,
    numbers,
    operators,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import (
    Run,
    Value,
)
from upslope.compiler.types import Fixed, Type


def knowing(c: Context, node: ast.expr, holds: bool, path: flow.Path) -> flow.Path:
    """A path on which a test is known to hold or not, which may rule out some of a variable's types."""

    def narrowed() -> Value | None:
        _narrow(c, node, holds)
        return path()

    return narrowed


def _narrow(c: Context, node: ast.expr, holds: bool) -> None:
    classes: ast.expr | None
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return _narrow(c, operand, not holds)
        case ast.BoolOp(op, parts) if isinstance(op, ast.And) == holds:
            for part in parts:
                _narrow(c, part, holds)
            return None
        case ast.Call(ast.Name("isinstance"), [ast.Name(name), classes]):
            pass
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as how], [ast.Constant(None)]):
            classes, holds = None, holds == isinstance(how, ast.Is)
        case _:
            return None
    value = c.variables.get((c.frame.id, name))
    if isinstance(value, Run) and flow.is_union(value):
        wanted = folding.classes(c, c.evaluate(classes)) if classes else type(None)
        c.variables[c.frame.id, name] = convert.narrowed(c, value, lambda option: _may_be(option, wanted, holds))


def _may_be(option: Type, wanted: Any, holds: bool) -> bool:
    classes = (
        [type(option.value)] if isinstance(option, Fixed) else getattr(option, "kinds", [getattr(option, "cls", None)])
    )
    return any(cls is None or _passes(cls, wanted, holds) for cls in classes)


def _passes(cls: type, wanted: Any, holds: bool) -> bool:
    return (cls is wanted or issubclass(registry.original(cls), wanted)) == holds


def test(c: Context, node: ast.expr) -> Bit:
    """The truth of an expression, whose value is not needed."""
    if isinstance(node, ast.BoolOp):
        return operators.truth(c, chain(c, node, lambda part: numbers.boolean(c, test(c, part)), node.values))
    return operators.truth(c, c.evaluate(node))


def chain(c: Context, node: ast.BoolOp, value_of: Callable[[ast.expr], Value], parts: list[ast.expr]) -> Value:
    """`a and b`, or `a or b`."""
    match node.op, parts:
        case ast.And(), [ast.Call(ast.Name("isinstance"), [own, classes]), ast.Attribute(same, "ndim"), *_] if ast.dump(
            own
        ) == ast.dump(same):  # false for an array of no dimensions, whether or not it is taken for an array
            first = c.invoke(isinstance, c.evaluate(own), c.evaluate(classes))
        case _:
            first = value_of(parts[0])
    if len(parts) == 1:
        return first
    paths = [
        knowing(c, parts[0], isinstance(node.op, ast.And), lambda: chain(c, node, value_of, parts[1:])),
        lambda: first,
    ]
    return flow.branch(c, operators.truth(c, first), *(paths if isinstance(node.op, ast.And) else paths[::-1]))
