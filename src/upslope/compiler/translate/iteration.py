"""Going through an iterable. Its loop is translated around the consumer's body, so an iterator needs no memory."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Callable, Iterable, MappingView, Sequence
from typing import Any

import numpy as np

from upslope.compiler import hooks, object_graph, plain_data, registry
from upslope.compiler.translate import arrays, attributes, convert, flow, lists, numbers, state, subscripts
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Lazy, Unknown, Value, class_of, has_type
from upslope.compiler.types import MISSING, ListOf, kind_of, kind_of_dtype

Body = Callable[[Value], object]
SET_ORDER = "it goes through a set that changes, whose order compiled code does not keep"
_MOST_UNROLLED = 64
_LONGEST_UNROLLED = 10_000  # where there is no other way


def each(c: Context, iterable: Value, body: Body, unroll: bool = False) -> None:
    """Translate `body` for the items. With `unroll`, constant items stay constants."""
    flow.cases(c, iterable, lambda one: _each(c, one, body, unroll))


def _each(c: Context, iterable: Value, body: Body, unroll: bool) -> None:
    if isinstance(iterable, Unknown):
        raise iterable.refusal
    if isinstance(iterable, Lazy):
        c.use(iterable)
        iterable.feed(functools.partial(_consume, c, c.handlers, body))
        return
    cls = class_of(iterable)
    items = _unrolled(c, iterable, unroll)
    if items and c.facts.rolled and c.users and all(numbers.is_number(x) or _is_text(x) for x in items):
        _each(c, convert.realise(c, Items(list, items, c.site("rolled"))), body, False)
    elif items is not None:
        _unroll(c, items, body)
    elif cls is range:
        start, stop, step = (numbers.index(c, part) for part in convert.items_of(c, iterable))
        count = subscripts.steps(c, start, stop, step)
        flow.repeat(c, count, lambda n: body(numbers.integer(c.code.add(start, c.code.mul(n, step)))))
    elif arrays.is_array(iterable):
        array = arrays.view(c, iterable)
        flow.repeat(c, array.shape[0], lambda n: body(arrays.item(c, array, [n])))
    elif cls in (list, tuple):
        own = convert.realise(c, iterable)
        if has_type(own, ListOf):
            flow.repeat(c, lambda: lists.length(c, own), lambda n: body(lists.load(c, own, n)))
        else:
            _each(c, own, body, unroll)
    else:
        with c.within("iterator"):
            own = attributes.special(c, iterable, "__iter__")
            flow.cases(c, own, lambda one: _each(c, _looped(c, one), body, unroll))


def _unroll(c: Context, items: Sequence[Value], body: Body) -> None:
    outer, c.copies = c.copies, c.copies * len(items)
    try:
        if c.copies > _LONGEST_UNROLLED and not c.facts.rolled:
            c.overflow()
        for index, item in enumerate(items):
            with c.within(index):
                body(item)
    finally:
        c.copies = outer


def _is_text(value: Value) -> bool:
    return isinstance(value, Const) and type(value.value) is str


def is_iterator(value: Value) -> bool:
    return hooks.lookup(class_of(value), "__next__") is not MISSING


def _looped(c: Context, value: Value) -> Value:
    return c.invoke(c.routines.drained, value) if is_iterator(value) else value


def in_any_order(c: Context, iterable: Value) -> Value:
    """For a consumer whose result does not depend on the order of the items, which a set then need not keep."""
    if isinstance(iterable, Lazy):
        if not iterable.in_any_order:
            return iterable
        c.use(iterable)
        return c.lazy(iterable.in_any_order)
    cls = class_of(iterable)
    unrolled = isinstance(iterable, Const) and (cls not in (set, frozenset) or len(iterable.value) <= _MOST_UNROLLED)
    if not unrolled and registry.ORIGINALS.get(cls, cls) in (set, frozenset):
        return attributes.special(c, iterable, "walk")
    return iterable


def _consume(c: Context, handlers: Any, body: Body, item: Value) -> None:
    """A generator's `try` does not catch for the loop that consumes it."""
    inner, c.handlers = c.handlers, handlers
    try:
        body(item)
    finally:
        c.handlers = inner


def _unrolled(c: Context, iterable: Value, wanted: bool) -> Sequence[Value] | None:
    """The items, where the body is to be translated once for each."""
    cls = class_of(iterable)
    if isinstance(iterable, Items) and registry.is_sequence(cls):
        return iterable.items
    if not isinstance(iterable, Const) or not isinstance(iterable.value, Iterable) or object_graph.is_plain(cls):
        return None
    thing: Any = iterable.value
    if object_graph.package(cls) == "pandas" and registry.stand_in(cls) and thing.ndim == 1:
        return None
    listed = (
        isinstance(thing, list | range)
        or type(thing) is tuple
        or (isinstance(thing, np.ndarray) and kind_of_dtype(thing.dtype))
    )
    if is_iterator(iterable):
        return None
    if listed and (len(thing) > _MOST_UNROLLED or not (wanted or not len(thing) or any(map(_is_name, thing)))):
        return None
    if registry.stand_in(cls) and len(thing) > _MOST_UNROLLED:
        return None
    if not (isinstance(thing, object_graph.CONTAINERS) or _is_data(thing)) or len(thing) > _LONGEST_UNROLLED:
        c.refuse(f"a loop over this {cls.__name__} is not compiled", "Make a list of it in __init__")
    return [state.inside(c, iterable, part) for part in thing]


def _is_data(thing: Any) -> bool:
    return isinstance(thing, np.ndarray | MappingView) or plain_data.is_plain_data(thing)


def _is_name(thing: Any) -> bool:
    """Whether a body may need this item as a constant: to name an attribute, say, or to call it."""
    if object_graph.sealing_hook(type(thing)):
        return True
    if isinstance(thing, tuple):
        return any(map(_is_name, thing))
    return isinstance(thing, str | enum.Enum) or not (
        kind_of(thing)
        or isinstance(thing, (*object_graph.CONTAINERS, np.ndarray))
        or object_graph.is_plain(type(thing))
    )


@functools.lru_cache(4096)
def builds_names(node: ast.AST) -> bool:
    """Whether a loop makes strings to look things up by, for which its index must be a constant."""
    places = [part.slice for part in ast.walk(node) if isinstance(part, ast.Subscript)]
    places += [part.key for part in ast.walk(node) if isinstance(part, ast.DictComp)]
    places += [
        part.args[1]
        for part in ast.walk(node)
        if isinstance(part, ast.Call) and getattr(part.func, "id", "").endswith("attr") and part.args[1:]
    ]
    places += [part.value for part in ast.walk(node) if isinstance(part, ast.Assign)]
    return any(
        isinstance(place, ast.JoinedStr) or getattr(getattr(place, "func", None), "id", "") == "str" for place in places
    )
