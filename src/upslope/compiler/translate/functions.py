"""What the library may ask about a value, and the built-in functions that are such questions."""

from __future__ import annotations

import enum
import functools
import operator
import zlib
from typing import Any

import numpy as np

from upslope.compiler import object_graph, registry
from upslope.compiler.facts import cells_in
from upslope.compiler.registry import primitive, replaces, whole_primitive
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
    records,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Lazy, Run, Unknown, Value, class_of, has_type, is_const
from upslope.compiler.types import ITEM, NOTHING, Fixed, ListOf, Opaque, RecordOf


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


@primitive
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


@primitive
def is_lazy(c: Context, value: Value) -> Value:
    return Const(isinstance(value, Lazy))


@whole_primitive
def at_run_time(c: Context, value: Value) -> Value:
    return convert.realise(c, value)  # type: ignore[no-any-return]


@primitive
def refuse(c: Context, reason: Const, advice: Const) -> None:
    c.refuse(reason.value, advice.value)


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
            "a key or a set's member must be made of numbers, strings and tuples", "Use a number or a tuple for it"
        )
    return Const(text_checksum(kind.value))


def text_checksum(thing: Any) -> int:
    text = thing._name_ if isinstance(thing, enum.Enum) else thing
    return zlib.crc32(str.encode(text) if isinstance(text, str) else text if isinstance(text, bytes) else b"")


@replaces(len)
@primitive
def _len(c: Context, value: Value) -> Value:
    if isinstance(value, Const) and isinstance(value.value, list | tuple | dict | str):
        return Const(len(value.value), value.literal)
    if isinstance(value, Items) and lists.known_items(c, value) is not None:
        return Const(len(value.items))
    if has_type(value, ListOf):
        return numbers.integer(lists.length(c, value))  # type: ignore[arg-type]
    return attributes.special(c, value, "__len__")


@replaces(isinstance)
@primitive
def _isinstance(c: Context, value: Value, classes: Value) -> Value:
    wanted = folding.classes(c, classes)
    if isinstance(value, Run) and numbers.is_number(value):
        return numbers.boolean(
            c, numbers.is_kind(c, value, [kind for kind in value.type.kinds if issubclass(kind, wanted)])
        )
    cls = class_of(value)
    if attributes.is_stand_in(cls):
        return Const(cls is wanted or issubclass(registry.original(cls), wanted))
    return Const(issubclass(cls, wanted) or issubclass(registry.ORIGINALS.get(cls, cls), wanted))


@replaces(type)
@primitive
def _type(c: Context, value: Value) -> Value:
    if isinstance(value, Run) and numbers.is_number(value):
        return flow.by_kind(c, value, [[kind] for kind in value.type.kinds], lambda x: Const(x.type.kinds[0]))
    if isinstance(value, Const):
        return Const(type(value.value))
    return Const(registry.original(class_of(value)))


@replaces(getattr)
@primitive
def _getattr(c: Context, value: Value, name: Value, default: Value | None = None) -> Value:
    return attributes.get(c, value, folding.required(c, name, "the attribute's name"), default)


@replaces(setattr)
@primitive
def _setattr(c: Context, target: Value, name: Value, value: Value) -> None:
    attributes.put(c, target, folding.required(c, name, "the attribute's name"), value)


@replaces(range)
@primitive
def _range(c: Context, *args: Value) -> Value:
    if len(args) == 3:
        c.check(c.code.compare("eq", numbers.index(c, args[2]), 0), ValueError, "a range's step cannot be zero")
    return Items(range, [Const(0), args[0], Const(1)] if len(args) == 1 else [*args, Const(1)][:3])


@replaces(slice)
@primitive
def _slice(c: Context, *args: Value) -> Value:
    return Items(slice, [Const(None), args[0], Const(None)] if len(args) == 1 else [*args, Const(None)][:3])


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


@primitive
def field_names(c: Context, value: Value) -> Value:
    """The attributes of an object, for copying it."""
    names = convert.type_of(c, value).cell.fields  # type: ignore[attr-defined]
    return Items(tuple, [Const(name) for name in names])


@primitive
def may_hold_twice(c: Context, value: Value) -> Value:
    """Whether two fields, at any depth, may be one object."""
    cells = list(cells_in(convert.type_of(c, value)))
    for cell in cells:
        if cells.count(cell) > 1:
            return Const(True)
        cells += [inner for kind in cell.fields.values() for inner in dict.fromkeys(cells_in(kind))]
    return Const(False)


@primitive
def blank(c: Context, cls: Const) -> Value:
    """An object whose constructor has not run."""
    return records.construct(c, cls.value, lambda own: None)
