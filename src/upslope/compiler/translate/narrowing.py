"""What a test such as `x is None` tells of a variable's type."""

from __future__ import annotations

import ast
from typing import Any

from upslope.compiler import registry
from upslope.compiler.translate import (
    convert,
    expressions,
    flow,
    folding,
)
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
        wanted = folding.classes(c, expressions.evaluate(c, classes)) if classes else type(None)
        c.variables[c.frame.id, name] = convert.narrowed(c, value, lambda option: _may_be(option, wanted, holds))


def _may_be(option: Type, wanted: Any, holds: bool) -> bool:
    classes = (
        [type(option.value)] if isinstance(option, Fixed) else getattr(option, "kinds", [getattr(option, "cls", None)])
    )
    return any(cls is None or issubclass(registry.ORIGINALS.get(cls, cls), wanted) == holds for cls in classes)
