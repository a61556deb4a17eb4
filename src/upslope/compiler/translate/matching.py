"""The `match` statement."""

from __future__ import annotations

import ast
import functools
import operator

from upslope.compiler.translate import (
    flow,
    identity,
    inlining,
    lists,
    operators,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Value


def run_match(c: Context, node: ast.Match) -> None:
    subject = c.evaluate(node.subject)

    def try_from(index: int) -> None:
        c.frame.live = None
        if index < len(node.cases):
            case = node.cases[index]
            names: dict[str, Value] = {}
            fits = _fits(c, case.pattern, subject, names)
            if names:
                flow.branch(c, fits, functools.partial(_bind, c, names))
            if guard := case.guard:
                guarded = flow.branch(c, fits, lambda: c.evaluate(guard), lambda: Const(False))
                fits = operators.truth(c, guarded)
            flow.either(c, node, fits, lambda: c.run(case.body), lambda: try_from(index + 1))

    try_from(0)


def _bind(c: Context, names: dict[str, Value]) -> None:
    for name, value in names.items():
        inlining.bind(c, name, value)


def _fits(c: Context, pattern: ast.pattern, subject: Value, names: dict[str, Value]) -> Bit:
    """`names` gets what the pattern binds if it fits."""
    if isinstance(pattern, ast.MatchValue):
        return operators.truth(c, operators.binary(c, operator.eq, subject, c.evaluate(pattern.value)))
    if isinstance(pattern, ast.MatchSingleton):
        return identity.identical(c, subject, Const(pattern.value))
    if isinstance(pattern, ast.MatchOr):
        return c.code.any([_fits(c, option, subject, names) for option in pattern.patterns])
    if isinstance(pattern, ast.MatchAs):
        if pattern.name and names.setdefault(pattern.name, subject) is not subject:
            c.refuse("this pattern binds a name in two ways", "Write a case for each")
        return _fits(c, pattern.pattern, subject, names) if pattern.pattern else True
    items = lists.known_items(c, subject) if isinstance(subject, Items) else None
    if not isinstance(pattern, ast.MatchSequence) or items is None or len(items) != len(pattern.patterns):
        c.refuse("this kind of pattern is not compiled", "Write it with if and elif")
    pairs = zip(pattern.patterns, items, strict=True)
    return c.code.negate(c.code.any([c.code.negate(_fits(c, part, item, names)) for part, item in pairs]))
