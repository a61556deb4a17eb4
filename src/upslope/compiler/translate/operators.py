"""Operators, comparisons and truth, on values of any type."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler import hooks, object_graph, plain_data, registry, source
from upslope.compiler.refusal import DrawingError, HookError, TextError
from upslope.compiler.translate import (
    arithmetic,
    arrays,
    attributes,
    broadcasting,
    convert,
    flow,
    folding,
    lists,
    numbers,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import (
    Bound,
    Closure,
    Const,
    Items,
    Lazy,
    Run,
    Unknown,
    Value,
    class_of,
    has_type,
    is_const,
)
from upslope.compiler.types import KINDS, MISSING, ArrayOf, Fixed, Reference

_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_TRUTHS = ("__bool__", "__len__")
_DATES = ("this computes with a date that changes", "Count steps, and index a table of dates made in __init__")


def truth(c: Context, value: Value) -> Bit:
    if flow.is_union(value):
        value = flow.cases(c, value, lambda one: numbers.boolean(c, truth(c, one)))
    if isinstance(value, Unknown):
        raise value.refusal
    cls = class_of(value)
    compiled = object_graph.is_plain(cls) or arrays.is_array(value) or "__bool__" in hooks.hooks_of(cls)
    if isinstance(value, Const) and not compiled:
        return _truth_of_constant(c, value.value)
    if numbers.is_number(value):
        return numbers.truth(c, numbers.as_number(c, value))
    if attributes.is_stand_in(cls) and not cls.__module__.endswith("dicts"):
        attributes.refuse_for_stand_in(c, "the truth", cls)
    for name in _TRUTHS:
        if attributes.has_special(c, value, name):
            return truth(c, attributes.special(c, value, name))
    return True


def _truth_of_constant(c: Context, thing: Any) -> bool:
    cls = type(thing)
    if object_graph.package(cls) == "pandas" or all(hooks.lookup(cls, name) is MISSING for name in _TRUTHS):
        return True
    if not (isinstance(thing, (*object_graph.CONTAINERS, str, enum.Enum)) or plain_data.is_plain_data(thing)):
        c.refuse(f"the truth of this {cls.__name__} is not compiled", "Compare it with None, or keep a flag")
    return bool(thing)


def unary(c: Context, function: Any, value: Value) -> Value:
    def one(x: Value) -> Value:
        if isinstance(x, Unknown):
            return x
        if known := folding.fold(c, function, [x]):
            return known
        if numbers.is_number(x) or arrays.is_array(x):
            return broadcasting.elementwise(c, lambda part: arithmetic.unary(c, function, part), [x])
        return attributes.special(c, x, f"__{function.__name__}__")

    return flow.cases(c, value, one)


def binary(c: Context, function: Any, left: Value, right: Value) -> Value:
    if function in (operator.eq, operator.ne) and (same := _same_constant(c, left, right)) is not None:
        return numbers.boolean(c, same if function is operator.eq else c.code.negate(same))
    if _is_changing_date(left):
        return c.unknown(*_DATES)
    return flow.all_cases(c, [left, right], lambda a, b: _binary(c, function, a, b))


def _is_changing_date(value: Value) -> bool:
    options = value.type.options if isinstance(value, Run) else ()
    return any(isinstance(option, Fixed) and isinstance(option.value, datetime.date) for option in options)


def _same_constant(c: Context, left: Value, right: Value) -> Bit | None:
    """Strings, enums and the like are equal if their tags are."""
    if not (flow.is_union(left) or flow.is_union(right)):
        return None
    tags, classes = [], set()
    for value in (left, right):
        if not (isinstance(value, Run) or (isinstance(value, Const) and isinstance(value.value, str | None))):
            return None
        kind = convert.type_of(c, value)
        classes |= {type(option.value) if isinstance(option, Fixed) else object for option in kind.options}
        tags.append(value.words[0] if isinstance(value, Run) else str(c.facts.tag(kind)))
    return c.code.compare("eq", *tags) if classes <= {str, type(None)} else None


def _binary(c: Context, function: Any, a: Value, b: Value) -> Value:
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return a if isinstance(a, Unknown) else b
    if known := folding.fold(c, function, [a, b]):
        return known
    if numbers.is_number(a) and numbers.is_number(b):
        return arithmetic.binary(c, function, a, b)
    name, classes = function.__name__.strip("_"), (class_of(a), class_of(b))
    for x, method in ((a, name), (b, _MIRRORS.get(name, f"r{name}"))):
        method = "eq" if method == "ne" else method
        if attributes.is_stand_in(class_of(x)) and not attributes.has_special(c, x, f"__{method}__"):
            attributes.refuse_for_stand_in(c, f"`{name}`", class_of(x))
    if function is operator.mod and classes[0] is str:
        return c.text()
    if isinstance(vars(classes[0]).get(f"__{name}__"), types.FunctionType) and registry.is_sequence(classes[0]):
        return attributes.special(c, a, f"__{name}__", b)  # a named tuple's own
    sequences = [registry.is_sequence(cls) for cls in classes]
    numeric = [
        numbers.is_number(x) or arrays.is_array(x) or listed for x, listed in zip((a, b), sequences, strict=True)
    ]
    if all(numeric) and any(
        arrays.is_array(x) or (issubclass(cls, np.generic) and function is not operator.mul)
        for x, cls in zip((a, b), classes, strict=True)
    ):
        if function is operator.matmul:
            return c.call(Const(np.matmul), [a, b])
        return broadcasting.elementwise(c, lambda x, y: arithmetic.binary(c, function, x, y), [a, b])
    if all(sequences) and (known := _on_known_items(c, function, a, b)):
        return known
    if (
        function is operator.ne
        and not attributes.has_special(c, a, "__ne__")
        and not attributes.has_special(c, b, "__ne__")
    ):
        return numbers.boolean(c, c.code.negate(truth(c, _binary(c, operator.eq, a, b))))

    def mirrored() -> Value:
        mirror = f"__{_MIRRORS.get(name, 'r' + name)}__"
        return _offer(c, b, mirror, a, lambda: _unsupported(c, function, a, b))

    return _offer(c, a, f"__{name}__", b, mirrored)


def _offer(c: Context, own: Value, method: str, other: Value, otherwise: Callable[[], Value]) -> Value:
    """Call an operator's method, if there is one. It may decline, by giving NotImplemented."""
    if not attributes.has_special(c, own, method):
        return otherwise()
    cls, function = class_of(own), attributes.member(c, own, method)[1]
    if method == "__eq__" and dataclasses.is_dataclass(cls) and source.is_generated(function):
        if cls is not class_of(other):
            return otherwise()
        maker = next(base for base in cls.__mro__ if method in vars(base))
        names = [field.name for field in dataclasses.fields(maker) if field.compare]
        rows = (Items(tuple, [attributes.get(c, x, name) for name in names]) for x in (own, other))
        return binary(c, operator.eq, *rows)
    result = attributes.special(c, own, method, other)
    return attributes.unless(c, result, NotImplemented, otherwise)


def _unsupported(c: Context, function: Any, a: Value, b: Value) -> Value:
    """An operator that neither side has."""
    name, classes = function.__name__.strip("_"), (class_of(a), class_of(b))
    if function in (operator.eq, operator.ne):
        if any(arrays.is_array(x) for x in (a, b)):
            c.refuse("this compares an array with what is no number", "Compare it with numbers")
        if not (is_const(a, None) or is_const(b, None)):
            for own in (x.value for x in (a, b) if isinstance(x, Const) and _has_unknown_equality(x.value)):
                c.refuse(f"compiled code cannot compare a {type(own).__name__}", "Compare the numbers that it holds")
        same = identical(c, a, b)
        return numbers.boolean(c, same if function is operator.eq else c.code.negate(same))
    if str in classes and function is operator.mul:
        return c.text()
    for cls in classes:
        if object_graph.package(cls) in object_graph.FOREIGN - {"numpy"}:
            c.refuse(f"this {name} of a {cls.__name__} is not compiled", "Take the numbers out with .values first")
        if object_graph.package(cls) == "datetime":
            return c.unknown(*_DATES)
    first, second = (registry.ORIGINALS.get(cls, cls).__name__ for cls in classes)
    if not (all(map(_has_all_operators, classes)) or any(is_const(x, None) or is_const(x, MISSING) for x in (a, b))):
        c.refuse(f"compiled code has no {name} of a {first} and a {second}", "Write it with a loop")
    c.fail(TypeError, f"{name} cannot take a {first} and a {second}")


def _has_unknown_equality(thing: Any) -> bool:
    """Whether `==` is more than identity for a constant, and neither folding nor the library knows what."""
    cls = type(thing)
    if object_graph.is_plain(cls) or cls in object_graph.CONTAINERS or plain_data.is_plain_data(thing):
        return False
    return hooks.lookup(cls, "__eq__") is not object.__eq__


def _has_all_operators(cls: type) -> bool:
    """Whether an operator that compiled code lacks for this class is one that Python lacks too."""
    if cls in registry.ORIGINALS:
        return False
    return cls in (*KINDS, str, dict, np.ndarray) or registry.is_sequence(cls) or object_graph.is_plain(cls)


def _on_known_items(c: Context, function: Any, a: Value, b: Value) -> Value | None:
    ours, theirs = lists.known_items(c, a), lists.known_items(c, b)
    listed = class_of(a) is list
    if ours is None or theirs is None or listed != (class_of(b) is list):
        return None
    if function is operator.add:
        return lists.display(c, [*ours, *theirs]) if listed else Items(tuple, [*ours, *theirs])
    if function is not operator.eq or not all(map(numbers.is_number, [*ours, *theirs])):
        return None
    equal: Bit = len(ours) == len(theirs)
    for x, y in zip(ours, theirs, strict=False):
        equal = c.code.both(equal, arithmetic.compare(c, "eq", numbers.as_number(c, x), numbers.as_number(c, y)))
    return numbers.boolean(c, equal)


def augmented(c: Context, function: Any, left: Value, right: Value) -> Value:
    """`left += right` and the like, which change a list or an array in place."""

    def one(x: Value) -> Value:
        numbers.refuse_if_boxed(c, x, "changes in place")
        name = f"__i{function.__name__.strip('_')}__"
        if arrays.is_array(x):
            return c.call(Const(broadcasting.overwrite), [x, binary(c, function, x, right)])
        if isinstance(x, Const) and isinstance(x.value, str):  # in a loop, its options would never end
            return c.text() if c.loops or flow.is_union(left) else binary(c, function, x, right)
        if numbers.is_number(x) or isinstance(x, Unknown) or issubclass(class_of(x), tuple):
            return binary(c, function, x, right)
        return _offer(c, x, name, right, lambda: binary(c, function, x, right))

    if _is_changing_date(left):
        return c.unknown(*_DATES)
    return flow.cases(c, left, one)


def identical(c: Context, left: Value, right: Value) -> Bit:
    """`left is right`."""
    for union, other in ((left, right), (right, left)):
        if flow.is_union(union) and is_const(other, None) and not _may_hide_none(union):
            return c.code.compare("eq", union.words[0], c.facts.tag(Fixed(None)))  # type: ignore[attr-defined]
    return truth(c, flow.all_cases(c, [left, right], lambda a, b: numbers.boolean(c, _identical(c, a, b))))


def _may_hide_none(union: Value) -> bool:
    return any(option.family == "unknown" for option in union.type.options)  # type: ignore[attr-defined]


def _is_mark(value: Value) -> bool:
    return any(is_const(value, mark) for mark in (None, MISSING, ...))


def _identical(c: Context, a: Value, b: Value) -> Bit:
    if a is b or (isinstance(a, Const) and isinstance(b, Const)):
        return a is b or a.value is b.value  # type: ignore[attr-defined]
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Unknown) and isinstance(x.refusal, HookError | TextError | DrawingError) and _is_mark(other):
            return False
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Unknown):
            raise x.refusal
        if numbers.is_number(x) and isinstance(other, Const) and isinstance(other.value, bool):
            own = numbers.as_number(c, x)
            flag = numbers.truth(c, own)
            return c.code.both(numbers.is_kind(c, own, [bool]), flag if other.value else c.code.negate(flag))
    if class_of(a) is not class_of(b) and not (numbers.is_number(a) and numbers.is_number(b)):
        return False
    a, b = (x if isinstance(x, Bound | Closure | Lazy) else convert.realise(c, x) for x in (a, b))
    if not (has_type(a, Reference) and has_type(b, Reference)) or has_type(a, ArrayOf):
        if isinstance(a, Const) or isinstance(b, Const):
            return False
        c.refuse("`is` on numbers, tuples or arrays depends on how Python stores them", "Compare with ==")
    for x in (a, b):  # a list that nothing changes is otherwise built anew wherever it is stored
        c.facts.allocate(x.type.cell.sites)  # type: ignore[union-attr]
    return c.code.compare("eq", a.words[0], b.words[0])  # type: ignore[union-attr]


def contains(c: Context, container: Value, item: Value) -> Value:
    def one(own: Value) -> Value:
        if isinstance(own, Unknown) or isinstance(item, Unknown):
            return own if isinstance(own, Unknown) else item
        if known := folding.fold(c, operator.contains, [own, item]):
            return known
        if isinstance(own, Const) and isinstance(own.value, str) and flow.is_union(item):
            return flow.cases(c, item, lambda text: contains(c, own, text))
        cls = class_of(own)
        of_pandas = attributes.is_stand_in(cls) and cls is not c.routines.view  # where `in` means its labels
        if of_pandas or (not isinstance(own, Lazy) and attributes.has_special(c, own, "__contains__")):
            return attributes.special(c, own, "__contains__", item)
        return c.invoke(c.routines.search, own, item)

    return flow.cases(c, container, one)
