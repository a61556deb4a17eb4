"""Operators, comparisons and truth, on values of any type."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler import hooks, object_graph, plain_data, registry, source
from upslope.compiler.refusal import TextError
from upslope.compiler.translate import (
    arithmetic,
    arrays,
    attributes,
    broadcasting,
    convert,
    flow,
    folding,
    identity,
    lists,
    numbers,
    skipping,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import (
    Const,
    Items,
    Lazy,
    Run,
    Unknown,
    Value,
    class_of,
    is_const,
)
from upslope.compiler.types import KINDS, MISSING, Fixed

_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_TRUTHS = ("__bool__", "__len__")
_DATES = ("this computes with a date that changes", "Count steps, and index a table of dates made in __init__")


def truth(c: Context, value: Value) -> Bit:
    if flow.is_union(value):
        value = flow.cases(c, value, lambda one: numbers.boolean(c, truth(c, one)))
    if isinstance(value, Unknown):
        raise value.refusal
    cls = class_of(value)
    compiled = object_graph.is_plain(cls) or arrays.is_array(value) or hooks.hooks_of(cls) & set(_TRUTHS)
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
    if all(hooks.lookup(cls, name) is MISSING for name in _TRUTHS):
        return True
    if plain_data.known_name(cls) in plain_data.TABLES:
        c.fail(ValueError, f"the truth of a {cls.__name__} is ambiguous")
    if not (isinstance(thing, (*object_graph.CONTAINERS, str, enum.Enum)) or plain_data.is_plain_data(thing)):
        c.refuse(f"the truth of this {cls.__name__} is not compiled", "Compare it with None, or keep a flag")
    return bool(thing)


def unary(c: Context, function: Any, value: Value) -> Value:
    def one(x: Value) -> Value:
        if isinstance(x, Unknown):
            return skipping.result(c, x, [x], fresh=True)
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


def _is_text(value: Value) -> bool:
    return isinstance(value.refusal, TextError) if isinstance(value, Unknown) else class_of(value) is str


def _binary(c: Context, function: Any, a: Value, b: Value) -> Value:
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        unknown = a if isinstance(a, Unknown) else b
        if function is operator.add and all(map(_is_text, (a, b))):
            return unknown
        if function is operator.mod and _is_text(a):
            return skipping.text(c, [b])
        return skipping.result(c, unknown, [a, b], fresh=True)  # type: ignore[arg-type]
    if known := folding.fold(c, function, [a, b]):
        return known
    if numbers.is_number(a) and numbers.is_number(b):
        if function in _BITWISE and any(issubclass(class_of(x), enum.Flag) for x in (a, b)):
            c.refuse("this makes a flag from a number that changes", "Write int(...) around the flag")
        return arithmetic.binary(c, function, a, b)
    name, classes = function.__name__.strip("_"), (class_of(a), class_of(b))
    for x, method in ((a, name), (b, _MIRRORS.get(name, f"r{name}"))):
        method = "eq" if method == "ne" else method
        if attributes.is_stand_in(class_of(x)) and not attributes.has_special(c, x, f"__{method}__"):
            attributes.refuse_for_stand_in(c, f"`{name}`", class_of(x))
    if function is operator.mod and classes[0] is str:
        return skipping.text(c, [b])
    if name in ("eq", "ne") and all(collections.OrderedDict in attributes.in_python(c, cls) for cls in classes):
        c.refuse("this may compare two OrderedDicts, whose order would count", "Compare lists of their items")
    method, mirror = f"__{name}__", f"__{_MIRRORS.get(name, 'r' + name)}__"
    own = [_defines(classes[0], method), _defines(classes[1], mirror)]
    if any(own):
        if arrays.is_array(a) and hooks.lookup(classes[1], "__array_ufunc__") is not None:
            c.refuse(
                f"NumPy would take this {classes[1].__name__} for an element", "Put it on the left, or call a method"
            )
        offers = [(a, method, b), (b, mirror, a)]
        declines = not (own[0] or attributes.is_stand_in(classes[0]))  # as built-in classes do
        first = own[1] and (declines or _overrides(*classes, mirror))
        return _offers(c, function, offers[::-1] if first else offers, a, b)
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
    return _offers(c, function, [(a, method, b), (b, mirror, a)], a, b)


def _defines(cls: type, method: str) -> bool:
    """Whether a class has the user's own code for an operator."""
    return bool(hooks.hooks_of(cls) & {method, "__eq__" if method == "__ne__" else method})


def _overrides(left: type, right: type, mirror: str) -> bool:
    """Whether a subclass on the right has the first say."""
    overridden = mirror.strip("_") in _MIRRORS or hooks.lookup(left, mirror) is not hooks.lookup(right, mirror)
    return left is not right and issubclass(right, left) and overridden


def _offers(c: Context, function: Any, offers: list[tuple[Value, str, Value]], a: Value, b: Value) -> Value:
    if not offers:
        return _unsupported(c, function, a, b)
    (own, method, other), rest = offers[0], functools.partial(_offers, c, function, offers[1:], a, b)
    if method != "__ne__" or attributes.has_special(c, own, method):
        return _offer(c, own, method, other, rest)
    equal = _offer(c, own, "__eq__", other, lambda: Const(NotImplemented))
    return flow.cases(
        c,
        equal,
        lambda one: rest() if is_const(one, NotImplemented) else numbers.boolean(c, c.code.negate(truth(c, one))),
    )


def _offer(c: Context, own: Value, method: str, other: Value, otherwise: Callable[[], Value]) -> Value:
    """Call an operator's method, if there is one. It may decline, by giving NotImplemented."""
    if not attributes.has_special(c, own, method):
        return otherwise()
    cls, function = class_of(own), attributes.member(c, own, method)[1]
    if method.strip("_") in _MIRRORS and dataclasses.is_dataclass(cls) and source.is_generated(function):
        if cls is not class_of(other):
            return otherwise()
        maker = next(base for base in cls.__mro__ if method in vars(base))
        names = [field.name for field in dataclasses.fields(maker) if field.compare]
        rows = (Items(tuple, [attributes.get(c, x, name) for name in names]) for x in (own, other))
        return binary(c, getattr(operator, method), *rows)
    result = attributes.special(c, own, method, other)
    return attributes.unless(c, result, NotImplemented, otherwise)


def _unsupported(c: Context, function: Any, a: Value, b: Value) -> Value:
    """An operator that neither side has."""
    name, classes = function.__name__.strip("_"), (class_of(a), class_of(b))
    if function in (operator.eq, operator.ne):
        same = identity.equal_by_default(c, a, b)
        return numbers.boolean(c, same if function is operator.eq else c.code.negate(same))
    if str in classes and function is operator.mul:
        return skipping.text(c, [])
    for cls in classes:
        if object_graph.package(cls) in object_graph.FOREIGN - {"numpy"}:
            c.refuse(f"this {name} of a {cls.__name__} is not compiled", "Take the numbers out with .values first")
        if object_graph.package(cls) == "datetime":
            return skipping.result(c, c.unknown(*_DATES), [a, b], fresh=True)
    first, second = (registry.ORIGINALS.get(cls, cls).__name__ for cls in classes)
    known = all(map(_has_all_operators, classes)) and classes != (str, str)
    if not (known or any(is_const(x, None) or is_const(x, MISSING) for x in (a, b))):
        stop = c.gap if np.ndarray in classes and not {str, dict}.isdisjoint(classes) else c.refuse
        stop(f"compiled code has no {name} of a {first} and a {second}", "Write it with a loop")
    c.fail(TypeError, f"{name} cannot take a {first} and a {second}")


def _has_all_operators(cls: type) -> bool:
    """Whether an operator that compiled code lacks for this class is one that Python lacks too."""
    if cls in registry.ORIGINALS or issubclass(cls, Value):
        return False
    return cls in (*KINDS, str, dict) or registry.is_sequence(cls) or object_graph.is_plain(cls)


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
        if isinstance(x, Const) and isinstance(x.value, str) and not numbers.is_number(right):
            # In a loop, its options would never end.
            return skipping.text(c, [right]) if c.loops or flow.is_union(left) else binary(c, function, x, right)
        if isinstance(x, Unknown) and x.refusal.risk:
            raise x.refusal
        if not isinstance(x, Unknown) and attributes.is_table(class_of(x)):
            c.refuse("this changes a pandas object in place", "Write it as x = x + y")
        unchanging = numbers.is_number(x) or isinstance(x, Unknown) or issubclass(class_of(x), tuple)
        if unchanging and not _defines(class_of(x), name):
            return binary(c, function, x, right)
        return _offer(c, x, name, right, lambda: binary(c, function, x, right))

    if _is_changing_date(left):
        return c.unknown(*_DATES)
    return flow.cases(c, left, one)


def contains(c: Context, container: Value, item: Value) -> Value:
    def one(own: Value) -> Value:
        if isinstance(own, Unknown) or isinstance(item, Unknown):
            return skipping.result(c, own if isinstance(own, Unknown) else item, [own, item], fresh=True)  # type: ignore[arg-type]
        if known := folding.fold(c, operator.contains, [own, item]):
            return known
        if isinstance(own, Const) and isinstance(own.value, str) and flow.is_union(item):
            return flow.cases(c, item, lambda text: contains(c, own, text))
        cls = class_of(own)
        of_pandas = attributes.is_stand_in(cls) and cls is not c.routines.view  # where `in` means its labels
        if of_pandas or (not isinstance(own, Lazy) and attributes.has_special(c, own, "__contains__")):
            found = attributes.special(c, own, "__contains__", item)
            return found if isinstance(found, Unknown) else numbers.boolean(c, truth(c, found))
        return c.invoke(c.routines.search, own, item)

    return flow.cases(c, container, one)
