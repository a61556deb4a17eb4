"""Comprehensions and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable

from upslope.compiler import source
from upslope.compiler.translate import (
    calls,
    expressions,
    flow,
    inlining,
    iteration,
    lists,
    statements,
    subscripts,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Lazy, Value

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NO_SCOPE = source.Scope(ast.parse("lambda: None", mode="eval").body)  # type: ignore[arg-type]


class _VariesError(Exception):
    """How many items there are is only known at run time."""


def evaluate(c: Context, node: Comprehension) -> Value:
    outer, first, unroll = c.frame, expressions.evaluate(c, node.generators[0].iter), statements.builds_names(node)

    def clause(depth: int, iterable: Value, consumer: iteration.Body) -> None:
        part, frame = node.generators[depth], c.frame

        def passing(tests: list[ast.expr]) -> None:
            if tests:
                flow.branch(c, expressions.test(c, tests[0]), lambda: passing(tests[1:]))
            elif depth + 1 < len(node.generators):
                clause(depth + 1, expressions.evaluate(c, node.generators[depth + 1].iter), consumer)
            elif isinstance(node, ast.DictComp):
                consumer(Items(tuple, [expressions.evaluate(c, node.key), expressions.evaluate(c, node.value)]))
            else:
                consumer(expressions.evaluate(c, node.elt))

        def body(item: Value) -> None:
            with inlining.entered(c, frame):
                known = set(c.variables)
                statements.assign(c, part.target, item)
                passing(part.ifs)
                for key in [key for key in c.variables if key[0] == frame.id and key not in known]:
                    del c.variables[key]

        with c.within(part):
            iteration.each(c, iterable, body, unroll)

    def feed(consumer: iteration.Body) -> None:
        with inlining.new_frame(c, node, outer.function, _NO_SCOPE, outer):
            clause(0, first, consumer)

    if isinstance(node, ast.ListComp):
        return collect(c, feed)
    if isinstance(node, ast.DictComp):
        return dict_from(c, feed)
    return Lazy(feed, c.loops) if isinstance(node, ast.GeneratorExp) else calls.invoke(c, set, Lazy(feed, c.loops))


def _known(c: Context, feed: Callable[[iteration.Body], object]) -> list[Value] | None:
    """The items, if none lies in a loop or a branch. Otherwise no code is left behind."""
    site, depth, items = c.site("gathered"), c.depth, []
    if site in c.facts.allocated:
        return None

    def take(item: Value) -> None:
        if c.depth != depth:
            raise _VariesError
        items.append(item)

    start, variables, done = c.code.advance(), dict(c.variables), c.done
    try:
        feed(take)
    except _VariesError:
        c.facts.allocated.add(site)
        c.code.discard_from(start)
        c.variables, c.done = variables, done
        return None
    return items


def collect(c: Context, feed: Callable[[iteration.Body], object], cls: type = list) -> Value:
    """A list or a tuple of what is fed."""
    if (items := _known(c, feed)) is not None:
        return lists.display(c, items) if cls is list else Items(tuple, items)
    result: Value = lists.new(c, Const(cls))
    feed(lambda item: lists.push(c, result, item))
    return result


def dict_from(c: Context, feed: Callable[[iteration.Body], object]) -> Value:
    if (items := _known(c, feed)) is not None:
        return expressions.dict_of(c, [tuple(calls.unpacked(c, item, 2)) for item in items])  # type: ignore[misc]
    result = expressions.dict_of(c, [])
    feed(lambda pair: subscripts.put(c, result, *calls.unpacked(c, pair, 2)))
    return result
