"""The primitives by which the library asks about a value, or tells translation what to do."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import zlib
from types import FunctionType
from typing import Any

import numpy as np

from upslope.compiler import hooks, object_graph, source
from upslope.compiler.facts import cells_in
from upslope.compiler.registry import primitive, whole_primitive
from upslope.compiler.translate import (
    arrays,
    attributes,
    calls,
    comprehensions,
    convert,
    flow,
    folding,
    iteration,
    lists,
    numbers,
    operators,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Lazy, Run, Unknown, Value, class_of, has_type, is_const
from upslope.compiler.types import (
    ITEM,
    NOTHING,
    ArrayOf,
    Cell,
    Fixed,
    Opaque,
    RecordOf,
    Type,
)


@primitive
def cast(c: Context, value: Value, kind: Value, strict: Value) -> Value:
    target = kind.value if is_const(kind, int) or is_const(kind, float) else arrays.kind_for(c, kind)  # type: ignore[attr-defined]
    return numbers.cast(c, value, target, strict.value)  # type: ignore[attr-defined]


@primitive
def choose(c: Context, condition: Value, a: Value, b: Value) -> Value:
    """One of two numbers, without a branch."""
    return numbers.select(c, operators.truth(c, condition), numbers.as_number(c, a), numbers.as_number(c, b))


@primitive
def rough(c: Context, value: Value) -> Value:
    """Mark a result whose terms NumPy may add in another order."""
    c.rough |= np.float32 in (
        [arrays.view(c, value).kind] if arrays.is_array(value) else numbers.as_number(c, value).type.kinds
    )
    return value


@primitive
def is_number(c: Context, value: Value) -> Value:
    return Const(numbers.is_number(value))


@primitive
def is_constant(c: Context, value: Value) -> Value:
    return Const(folding.constant(c, value) is not None)


@primitive
def is_object(c: Context, value: Value) -> Value:
    """Whether it is an instance of a class, with attributes."""
    return Const(
        isinstance(value, Const | Run) and not numbers.is_number(value) and object_graph.is_plain(class_of(value))
    )


@whole_primitive
def present(c: Context, value: Value, default: Value | None = None) -> Value:
    """A value with MISSING ruled out, or replaced by a default."""
    return attributes.unless_missing(c, value, lambda: default or c.fail(LookupError, "there is no such value"))


@primitive
def split(c: Context, function: Value, *args: Value) -> Value:
    """Call a function once for each option of its arguments, so that tests of their types are settled in it."""
    return calls.call(c, function, args)


@primitive
def split_items(c: Context, function: Value, args: Items) -> Value:
    return c.invoke(split, function, *convert.items_of(c, args))


@primitive
def absolute(c: Context, value: Value) -> Value:
    return operators.unary(c, operator.abs, value)


@primitive
def special(c: Context, value: Value, name: Const) -> Value:
    """Call a method that only the library's version of a class has."""
    return attributes.special(c, value, name.value)


@primitive
def is_in_memory(c: Context, value: Value) -> Value:
    return Const(isinstance(value, Run))


@whole_primitive
def in_advance(c: Context, iterator: Value) -> Value:
    """A list of an iterator's items, where Python would ask for them one at a time."""
    before = c.changes
    items = comprehensions.collect(c, lambda take: iteration.each(c, iterator, functools.partial(_aside, c, take)))
    if c.changes != before:
        c.refuse("this iterator changes something or draws, and would be run too early", "Make a list of it")
    return items


def _aside(c: Context, take: iteration.Body, item: Value) -> None:
    before = c.changes
    take(item)
    c.changes = before


@whole_primitive
def undisturbed(c: Context, sources: Value) -> Value:
    """A loop of one turn, which must change nothing that these were read from in advance."""
    parts = lists.known_items(c, sources)
    assert parts is not None

    def feed(body: iteration.Body) -> None:
        changes, altered, variables = c.changes, len(c.altered), dict(c.variables)
        body(Const(None))
        captured = (key for key in variables if key[0] in c.frames and key[1] in c.frames[key[0]].scope.captured)
        changed = c.changes != changes or any(c.variables.get(key) is not variables[key] for key in captured)
        for part in parts:
            cells = None if isinstance(part, Lazy) or _is_users(part) else _containers(convert.type_of(c, part))
            if changed if cells is None else any(cell.root() in cells for cell, _ in c.altered[altered:]):
                c.refuse("this loop may change what an iterator has yet to read", "Make a list of the iterator")

    return c.lazy(feed)


def _is_users(value: Value) -> bool:
    return object_graph.is_plain(class_of(value)) and not hooks.is_known(class_of(value).__module__)


def _containers(kind: Type) -> set[Cell]:
    """The cells of a container, and of the lists that a stand-in keeps."""
    outer = set(cells_in(kind))
    return outer | {inner for cell in outer for held in cell.fields.values() for inner in cells_in(held)}


@whole_primitive
def in_any_order(c: Context, iterable: Value) -> Value:
    return iteration.in_any_order(c, iterable)


@primitive
def is_iterator(c: Context, value: Value) -> Value:
    return Const(iteration.is_iterator(value))


@whole_primitive
def holds_for_all(c: Context, test: Value, value: Value) -> Value:
    """Whether a test of types holds for every option of a value."""
    return Const(is_const(c.invoke(split, test, value), True))


@primitive
def is_lazy(c: Context, value: Value) -> Value:
    return Const(isinstance(value, Lazy))


@whole_primitive
def is_same_view(c: Context, a: Value, b: Value) -> Value:
    """Whether two values are arrays over the very same elements."""

    def test(*pair: Value) -> Value:
        if not all(map(arrays.is_array, pair)):
            return Const(False)
        ours, theirs = (arrays.view(c, one).value().words for one in pair)
        differ = (c.code.compare("ne", x, y) for x, y in zip(ours, theirs, strict=False))
        return numbers.boolean(c, len(ours) == len(theirs) and c.code.negate(c.code.any(differ)))

    for one in (a, b):
        if not (
            arrays.is_array(one) or (isinstance(one, Run) and any(isinstance(x, ArrayOf) for x in one.type.options))
        ):
            return Const(False)
    return flow.all_cases(c, [a, b], test)


@primitive
def is_view(c: Context, value: Value) -> Value:
    """Whether it is a dict's keys, values or items."""
    return Const(class_of(value) in (c.routines.view, c.routines.keys, *object_graph.VIEWS))


@whole_primitive
def at_run_time(c: Context, value: Value) -> Value:
    return convert.realise(c, value)  # type: ignore[no-any-return]


@primitive
def refuse(c: Context, reason: Const, advice: Const) -> None:
    c.refuse(reason.value, advice.value)


@primitive
def gap(c: Context, reason: Const, advice: Const) -> None:
    c.gap(reason.value, advice.value)


@primitive
def by_design(c: Context, reason: Const) -> None:
    c.by_design.setdefault(reason.value, c.facts.place)


@primitive
def unknown(c: Context, reason: Const, advice: Const) -> Value:
    return c.unknown(reason.value, advice.value)


@primitive
def collect(c: Context, iterable: Value, cls: Const) -> Value:
    """A new list or tuple of what is in an iterable."""
    return comprehensions.collect(c, lambda take: iteration.each(c, iterable, take), cls.value)


@primitive
def checksum(c: Context, value: Value) -> Value:
    """A hash of a string, an enum or None that is the same in every process."""
    if isinstance(value, Unknown):
        raise value.refusal
    if not (isinstance(value, Const) and isinstance(kind := convert.type_of(c, value), Fixed)):
        c.refuse(
            "a key or a set's member must be made of numbers, strings, tuples and plain objects",
            "Use a number or a tuple for it",
        )
    return Const(text_checksum(kind.value))


def key_fields(cls: type) -> list[str] | None:
    """The fields by which a class's instances are equal as keys: none if by identity. None if its own code decides."""
    equal, hashed = (hooks.lookup(cls, name) for name in ("__eq__", "__hash__"))
    if equal is object.__eq__ and hashed is not None:
        return []
    maker: Any = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    generated = all(isinstance(one, FunctionType) and source.is_generated(one) for one in (equal, hashed))
    if not (generated and hasattr(maker, "__dataclass_params__") and maker.__dataclass_params__.frozen):
        return None
    fields = dataclasses.fields(maker)
    return None if any(field.hash and not field.compare for field in fields) else [x.name for x in fields if x.compare]


@primitive
def hashed_fields(c: Context, key: Value) -> Value:
    if (names := key_fields(class_of(key))) is None:
        c.refuse(
            f"a {class_of(key).__name__}, which has its own __eq__, is not compiled as a key or a set's member",
            "Use a frozen dataclass or a tuple",
        )
    return Items(tuple, [Const(name) for name in names])


def text_checksum(thing: Any) -> int:
    text = thing._name_ if isinstance(thing, enum.Enum) and not isinstance(thing, str) else thing
    return zlib.crc32(str.encode(text) if isinstance(text, str) else text if isinstance(text, bytes) else b"")


@primitive
def dict_from(c: Context, pairs: Value) -> Value:
    return comprehensions.dict_from(c, lambda take: iteration.each(c, pairs, take))


@primitive
def may_have_key(c: Context, mapping: Value, key: Const) -> Value:
    """False for a hash table into which this string is never put."""
    if not has_type(mapping, RecordOf) or class_of(mapping) is dict:
        return Const(True)
    members = cells_in(mapping.type.cell.fields.get("members", NOTHING))  # type: ignore[attr-defined]
    families = {option.family for cell in members for option in cell.fields.get(ITEM, NOTHING).options}
    return Const(not families.isdisjoint((Fixed(key.value).family, Opaque.family, "unknown")))
