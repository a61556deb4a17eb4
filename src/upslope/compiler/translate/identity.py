"""`is`, and the `==` of values that have no compiled `__eq__`."""

from __future__ import annotations

import datetime
import types

from upslope.compiler import hooks, registry
from upslope.compiler.refusal import DrawingError, HookError, TextError
from upslope.compiler.translate import (
    arrays,
    convert,
    flow,
    numbers,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import (
    Bound,
    Closure,
    Const,
    Lazy,
    Unknown,
    Value,
    class_of,
    has_type,
    is_const,
)
from upslope.compiler.types import KINDS, MISSING, ArrayOf, Fixed, RecordOf, Reference

# The `==` of these finds nothing equal that is of another kind.
_OWN_KINDS = (
    int,
    str,
    bytes,
    list,
    tuple,
    dict,
    types.MethodType,
    datetime.date,
    datetime.datetime,
    datetime.timedelta,
)


def identical(c: Context, left: Value, right: Value) -> Bit:
    """`left is right`."""
    for union, other in ((left, right), (right, left)):
        if flow.is_union(union) and is_const(other, None) and not _may_hide_none(union):
            return c.code.compare("eq", union.words[0], c.facts.tag(Fixed(None)))  # type: ignore[attr-defined]
    same = flow.all_cases(c, [left, right], lambda a, b: numbers.boolean(c, _identical(c, a, b)))
    return numbers.truth(c, numbers.as_number(c, same))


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
        if hasattr(class_of(x), "IS_ANY_VALUE") and c.users:
            c.refuse("`is` on a value from a column of objects is not compiled", "Map it to numbers in __init__")
        if numbers.is_number(x) and isinstance(other, Const) and isinstance(other.value, bool):
            own = numbers.as_number(c, x)
            flag = numbers.truth(c, own)
            return c.code.both(numbers.is_kind(c, own, [bool]), flag if other.value else c.code.negate(flag))
    stood_for = any(registry.stand_in(class_of(x)) and has_type(other, RecordOf) for x, other in ((a, b), (b, a)))
    if class_of(a) is not class_of(b) and not (stood_for or (numbers.is_number(a) and numbers.is_number(b))):
        return False
    a, b = (x if isinstance(x, Bound | Closure | Lazy) else convert.realise(c, x) for x in (a, b))
    if not (has_type(a, Reference) and has_type(b, Reference)) or has_type(a, ArrayOf):
        if isinstance(a, Const) or isinstance(b, Const):
            return False
        c.refuse("`is` on numbers, tuples or arrays depends on how Python stores them", "Compare with ==")
    for x in (a, b):  # a list that nothing changes is otherwise built anew wherever it is stored
        c.facts.allocate(x.type.cell.sites)  # type: ignore[union-attr]
    return c.code.compare("eq", a.words[0], b.words[0])  # type: ignore[union-attr]


def equal_by_default(c: Context, a: Value, b: Value) -> Bit:
    """`a == b`, where no compiled `__eq__` has given an answer."""
    if arrays.is_array(a) or arrays.is_array(b):
        c.refuse("this compares an array with what is no number", "Compare it with numbers")
    classes = class_of(a), class_of(b)
    a, b = (convert.realise(c, x) if isinstance(x, Bound) else x for x in (a, b))
    if isinstance(a, Const) and isinstance(b, Const) and type(a.value) is type(b.value) is types.MethodType:
        return a.value == b.value
    if not (is_const(a, None) or is_const(b, None) or _equal_only_if_identical(*classes)):
        first, second = (registry.original(cls).__name__ for cls in classes)
        c.refuse(f"compiled code cannot compare a {first} with a {second}", "Compare the numbers that they hold")
    return identical(c, a, b)


def _equal_only_if_identical(*classes: type) -> bool:
    methods = [hooks.lookup(registry.ORIGINALS.get(cls, cls), "__eq__") for cls in classes]
    by_value = []
    for cls, method in zip(classes, methods, strict=True):
        if method is not object.__eq__ and not hooks.is_hook(method):
            if not (cls in KINDS or any(method is kind.__eq__ for kind in _OWN_KINDS)):
                return False
            by_value.append(int.__eq__ if cls in KINDS else method)
    return len(set(by_value)) == len(by_value)
