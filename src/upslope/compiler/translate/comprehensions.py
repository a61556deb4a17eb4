"""Comprehensions and generator expressions."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from upslope.compiler import registry, source
from upslope.compiler.refusal import ForeignError
from upslope.compiler.translate import (
    attributes,
    calls,
    conditions,
    flow,
    folding,
    inlining,
    iteration,
    lists,
    records,
    subscripts,
    targets,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Pairs, Value

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NO_SCOPE = source.Scope(ast.parse("lambda: None", mode="eval").body)  # type: ignore[arg-type]


class _VariesError(Exception):
    """How many items there are is only known at run time."""


def evaluate(c: Context, node: Comprehension) -> Value:
    outer, first, unroll = c.frame, c.evaluate(node.generators[0].iter), iteration.builds_names(node)

    def clause(depth: int, iterable: Value, consumer: iteration.Body) -> None:
        part, frame = node.generators[depth], c.frame

        def passing(tests: list[ast.expr]) -> None:
            if tests:
                flow.branch(c, conditions.test(c, tests[0]), lambda: passing(tests[1:]))
            elif depth + 1 < len(node.generators):
                clause(depth + 1, c.evaluate(node.generators[depth + 1].iter), consumer)
            elif isinstance(node, ast.DictComp):
                consumer(Items(tuple, [c.evaluate(node.key), c.evaluate(node.value)]))
            else:
                consumer(c.evaluate(node.elt))

        def body(item: Value) -> None:
            with inlining.entered(c, frame):
                known = set(c.variables)
                targets.assign(c, part.target, item)
                passing(part.ifs)
                for key in [key for key in c.variables if key[0] == frame.id and key not in known]:
                    del c.variables[key]

        with c.within(part):
            iteration.each(c, iterable, body, unroll)

    def feed(consumer: iteration.Body, source: Value = first) -> None:
        with inlining.new_frame(c, node, outer.function, _NO_SCOPE, outer) as frame:
            clause(0, source, consumer)
        reason = "this keeps a comprehension's variable past its end"
        gone = c.unknown(reason, "Bind it, as in lambda k=k: ...", ForeignError)
        names = (name for part in node.generators for name in ast.walk(part.target) if isinstance(name, ast.Name))
        frame.kept = {name.id: gone for name in names}

    def in_any_order(consumer: iteration.Body) -> None:
        source, before, own = iteration.in_any_order(c, first), c.changes, 0

        def counted(item: Value) -> None:
            nonlocal own
            start = c.changes
            try:
                consumer(item)
            finally:
                own += c.changes - start

        try:
            feed(counted, source)
        finally:
            if source is not first and c.changes - own != before:
                c.by_design.setdefault(iteration.SET_ORDER, c.facts.place)

    if isinstance(node, ast.ListComp):
        return collect(c, feed)
    if isinstance(node, ast.DictComp):
        return dict_from(c, feed)
    items = c.lazy(feed, in_any_order)
    return items if isinstance(node, ast.GeneratorExp) else c.invoke(set, items)


def _known(c: Context, feed: Callable[[iteration.Body], object]) -> list[Value] | None:
    """The items, if every path to the end gives each of them once. Otherwise no code is left behind."""
    site, depth, items = c.site("gathered"), c.depth, list[Value]()
    if site in c.facts.allocated:
        return None

    def take(item: Value) -> None:
        if c.depth != depth:
            raise _VariesError
        items.append(item)
        c.done = c.done - {(site, len(items) - 1)} | {(site, len(items))}

    start, variables, done = c.code.advance(), dict(c.variables), c.done
    with contextlib.suppress(_VariesError):
        feed(take)
        if not items or (site, len(items)) in c.done:  # or else a path has left early
            c.done -= {(site, len(items))}
            return items
    c.facts.allocated.add(site)
    c.code.discard_from(start)
    c.variables, c.done = variables, done
    return None


def collect(c: Context, feed: Callable[[iteration.Body], object], cls: type = list) -> Value:
    """A list or a tuple of what is fed."""
    if (items := _known(c, feed)) is not None:
        return lists.display(c, items) if cls is list else Items(tuple, items)
    result: Value = lists.new(c, Const(cls))
    feed(lambda item: lists.push(c, result, item))
    return result


def dict_from(c: Context, feed: Callable[[iteration.Body], object]) -> Value:
    if (items := _known(c, feed)) is not None:
        return dict_of(c, [tuple(subscripts.unpacked(c, item, 2)) for item in items])  # type: ignore[misc]
    result = dict_of(c, [])
    feed(lambda pair: subscripts.put(c, result, *subscripts.unpacked(c, pair, 2)))
    return result


def dict_of(c: Context, pairs: Sequence[tuple[Value | None, Value]]) -> Value:
    """A new dict. A value with no key is a dict to take everything from."""
    site, named = c.site("dict"), dict[Any, Value]()
    for key, value in pairs:
        if key is None and isinstance(value, Pairs):
            named |= value.pairs
        elif isinstance(key, Const) and registry.is_field_name(key.value):
            named[key.value] = value
        else:
            break
    else:
        if -site not in c.facts.hashed:
            return records.display(c, named, site)
    parts = [Items(tuple, [key, value]) for key, value in pairs if key]
    if (
        parts
        and len(parts) == len(pairs)
        and -site not in c.facts.hashed
        and (known := folding.fold(c, dict, [Items(tuple, parts)]))
    ):
        return known
    fields = all(key is None or (isinstance(key, Const) and registry.is_field_name(key.value)) for key, _ in pairs)
    if fields and -site not in c.facts.hashed:
        c.facts.allocate({site})
        result = records.display(c, {}, site)
    else:
        result = c.invoke(c.routines.table)
    for index, (key, value) in enumerate(pairs):
        with c.within(index):
            if key:
                subscripts.put(c, result, key, value)
            else:
                calls.call(c, attributes.get(c, result, "update"), [value])
    return result
