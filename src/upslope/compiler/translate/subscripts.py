"""`x[key]`, read and assigned."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upslope.compiler import hooks, registry
from upslope.compiler.refusal import AliasError, LimitError
from upslope.compiler.translate import (
    arrays,
    attributes,
    broadcasting,
    convert,
    drawing,
    flow,
    folding,
    lists,
    numbers,
    scratch,
    skipping,
    state,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Run, Unknown, Value, class_of, has_type, is_const
from upslope.compiler.types import MISSING, ListOf, kind_of_dtype


def get(c: Context, container: Value, key: Value) -> Value:
    return flow.all_cases(c, [container, key], lambda *chosen: _get(c, *chosen))


def _get(c: Context, container: Value, key: Value) -> Value:
    if drawing.is_drawn(container):
        return drawing.result(c)
    if isinstance(container, Unknown) or isinstance(key, Unknown):
        if isinstance(container, Unknown):
            return skipping.result(c, container, [container, key])
        return skipping.result(c, Unknown(key.refusal.as_a(AliasError)), [container, key])  # type: ignore[attr-defined]
    if isinstance(container, Const) and (known := folding.item(c, container, key)):
        return known
    cls = class_of(container)
    if isinstance(container, Const) and (
        cls in (str, bytes) or (cls is np.ndarray and not kind_of_dtype(container.value.dtype))
    ):
        return c.invoke(c.routines.item_of_text, container, key)
    if arrays.is_array(container):
        own = arrays.view(c, container)
        if _is_open_tuple(key):
            return _by_length(c, key, len(own.shape), lambda known: _get(c, container, known))
        parts = _parts(c, key)
        if not all(map(_is_basic, parts)):
            return c.invoke(c.routines.take, container, Items(tuple, parts))
        found = _view(c, own, parts)
        return found.value() if found.shape else arrays.load(c, found, [])
    plain = cls in (list, tuple) or (issubclass(cls, tuple) and cls.__getitem__ is tuple.__getitem__)
    plain &= not (c.users and attributes.is_stand_in(cls))
    if plain and isinstance(container, Items) and (fixed := folding.constant(c, key)):
        if isinstance(fixed.value, slice):
            items = container.items[fixed.value]
            return lists.display(c, items) if cls is list else Items(tuple, items)
        if numbers.is_number(fixed) and -len(container.items) <= fixed.value < len(container.items):
            return container.items[int(numbers.index(c, Const(fixed.value)))]
    if plain and numbers.is_number(key):
        own_list = container if isinstance(container, Items) else convert.realise(c, container)
        if isinstance(own_list, Items):
            return _choose(c, own_list.items, lists.wrapped(c, numbers.index(c, key), str(len(own_list.items))))
        return lists.load(c, own_list, lists.wrapped(c, numbers.index(c, key), lists.length(c, own_list)))
    if plain and class_of(key) is not np.ndarray and hooks.lookup(class_of(key), "__index__") is not MISSING:
        numbers.as_number(c, key)  # which refuses it
    return attributes.special(c, container, "__getitem__", key)


def _choose(c: Context, items: Sequence[Value], index: str) -> Value:
    if not items:
        c.fail(IndexError, "the index is out of range")
    paths = [(c.code.new_block(), lambda item=item: item) for item in items]
    targets = " ".join(f"i64 {n}, label %{block.label}" for n, (block, _) in enumerate(paths))
    c.code.emit(f"switch i64 {index}, label %{paths[0][0].label} [{targets}]")
    return flow.merge(c, flow.split(c, paths))


def put(c: Context, container: Value, key: Value, value: Value) -> None:
    flow.cases(c, container, lambda one: _put(c, one, key, value))


def _put(c: Context, container: Value, key: Value, value: Value) -> None:
    if isinstance(container, Unknown):
        raise container.refusal
    numbers.refuse_if_boxed(c, container, "changes in place")
    if arrays.is_array(container):
        overwritten = scratch.being_overwritten(c, container, key, value)
        arrays.view(c, container)
        own = state.changeable(c, container)
        flow.all_cases(c, [key, value], lambda *chosen: _put_in_array(c, own, *chosen))
        c.done |= overwritten
    elif class_of(container) is list and (flow.is_union(key) or class_of(key) is not slice):
        own = state.changeable(c, container)
        flow.cases(
            c,
            key,
            lambda one: lists.store(c, own, lists.wrapped(c, numbers.index(c, one), lists.length(c, own)), value),
        )
    else:
        attributes.special(c, container, "__setitem__", key, value)


def _put_in_array(c: Context, array: Run, key: Value, value: Value) -> None:
    own = arrays.view(c, array)
    if _is_open_tuple(key):
        _by_length(c, key, len(own.shape), lambda known: _put_in_array(c, array, known, value))
        return
    parts = _parts(c, key)
    if not all(map(_is_basic, parts)):
        c.invoke(c.routines.put, array, Items(tuple, parts), value)
        return
    target = _view(c, own, parts)
    if not (numbers.is_number(value) or arrays.is_array(value) or isinstance(value, Unknown)):
        value = c.call(Const(np.array), [value, Const(own.kind)])
    flow.cases(c, value, lambda one: broadcasting.assign(c, target, one))


def _is_open_tuple(key: Value) -> bool:
    return has_type(key, ListOf) and class_of(key) is tuple


def _by_length(c: Context, key: Any, ndim: int, path: Callable[[Value], Value | None]) -> Value:
    """Translate `path` for each length that a tuple such as `tuple(position)` may have, as an array's index."""
    length = lists.length(c, key)
    c.check(c.code.compare("sgt", length, ndim), IndexError, "the array has too few dimensions for this index")
    c.check(c.code.compare("slt", length, min(ndim, 2)), LimitError, "this tuple has too few items for compiled code")

    def from_count(count: int) -> Value:
        def exact() -> Value | None:
            with c.within(count):
                return path(Items(tuple, [lists.load(c, key, str(index)) for index in range(count)]))

        return flow.branch(
            c, count == ndim or c.code.compare("eq", length, count), exact, lambda: from_count(count + 1)
        )

    return flow.one_of(c, lambda: from_count(min(ndim, 2)))


def _parts(c: Context, key: Value) -> list[Value]:
    """An array's index, as one part for each axis that it names. Optional numbers among them are taken as numbers."""
    if not issubclass(class_of(key), tuple) or attributes.is_stand_in(class_of(key)):
        return [key]
    parts = convert.items_of(c, key)
    return [
        flow.cases(c, part, lambda one: numbers.as_number(c, one)) if flow.may_be_number(part) else part
        for part in parts
    ]


def _is_basic(part: Value) -> bool:
    if isinstance(part, Unknown):
        raise part.refusal
    if flow.is_union(part):
        return False
    return numbers.is_number(part) or is_const(part, None) or is_const(part, ...) or class_of(part) is slice


def _view(c: Context, own: arrays.View, parts: list[Value]) -> arrays.View:
    named = sum(not (is_const(part, None) or is_const(part, ...)) for part in parts)
    if named > len(own.shape):
        c.fail(IndexError, "the array has too few dimensions for this index")
    axes, code = iter(zip(own.shape, own.strides, strict=True)), c.code
    offset, kept = own.offset, []
    for part in parts:
        if is_const(part, None):
            kept.append(("1", "0"))
        elif is_const(part, ...):
            kept += [next(axes) for _ in range(len(own.shape) - named)]
        elif numbers.is_number(part):
            extent, stride = next(axes)
            if {bool, np.bool_} >= set(numbers.as_number(c, part).type.kinds):
                c.refuse("an array indexed by a single bool gains an axis", "Write int(...) around the index")
            offset = code.add(offset, code.mul(lists.wrapped(c, numbers.index(c, part, IndexError), extent), stride))
        else:
            extent, stride = next(axes)
            first, count, step = span(c, part, extent)
            offset = code.add(offset, code.mul(first, stride))
            kept.append((count, code.mul(stride, step)))
    kept += axes
    return own._replace(offset=offset, shape=[extent for extent, _ in kept], strides=[stride for _, stride in kept])


def span(c: Context, part: Value, length: str) -> tuple[str, str, str]:
    """The first index, the count and the step of a slice, as `slice.indices` would give them."""
    code, (start, stop, stride) = c.code, convert.items_of(c, part)
    step = "1" if is_const(stride, None) else numbers.index(c, stride)
    c.check(code.compare("eq", step, 0), ValueError, "a slice's step cannot be zero")
    back = step[0] == "-" if step[0] != "%" else code.compare("slt", step, 0)
    low, high = code.select(back, "-1", "0"), code.sub(length, code.select(back, "1", "0"))

    def bound(value: Value, default: str) -> Value:
        if is_const(value, None):
            return numbers.integer(default)
        x = numbers.index(c, value)
        x = code.select(code.compare("slt", x, 0), code.add(x, length), x)
        x = code.select(code.compare("slt", x, low), low, x)
        return numbers.integer(code.select(code.compare("sgt", x, high), high, x))

    first = numbers.index(c, flow.cases(c, start, lambda one: bound(one, code.select(back, high, low))))
    last = numbers.index(c, flow.cases(c, stop, lambda one: bound(one, code.select(back, low, high))))
    return first, length if (first, last, step) == ("0", length, "1") else steps(c, first, last, step), step


def steps(c: Context, start: str, stop: str, step: str) -> str:
    """`len(range(start, stop, step))`."""
    code, count = c.code, c.code.sub(stop, start)
    if step != "1":
        count = code.op(
            f"sdiv i64 {code.add(code.add(count, step), code.select(code.compare('slt', step, 0), '1', '-1'))}, {step}"
        )
    return code.select(code.compare("slt", count, 0), "0", count)


@registry.primitive
def indices(c: Context, part: Value, length: Value) -> Value:
    """The first index, the count and the step of a slice."""
    return Items(tuple, [numbers.integer(word) for word in span(c, part, numbers.index(c, length))])


def unpacked(c: Context, value: Value, count: int) -> Sequence[Value]:
    """The `count` items of an iterable, as for `a, b = value`."""

    def one(own: Value) -> Value:
        if isinstance(own, Unknown):
            return Items(tuple, [skipping.result(c, own, [own])] * count)
        if (items := lists.known_items(c, own)) is None:
            if class_of(own) not in (list, tuple, np.ndarray):
                if c.tries:  # Python stops at the first item too many
                    own = c.invoke(itertools.islice, own, Const(count + 1))
                return Items(tuple, unpacked(c, c.invoke(c.routines.listed, own), count))
            length = numbers.index(c, c.invoke(len, own))
            c.check(c.code.compare("ne", length, count), ValueError, f"expected {count} values to unpack")
            items = [get(c, own, Const(index)) for index in range(count)]
        if len(items) != count:
            c.fail(ValueError, f"expected {count} values to unpack, not {len(items)}")
        return Items(tuple, items)

    return flow.cases(c, value, one).items  # type: ignore[attr-defined,no-any-return]
