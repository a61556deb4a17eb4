"""Arrays of no dimensions. Compiled code holds one as a number, and marks it so as to refuse what could tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upslope.compiler.translate import arrays, convert, flow, folding, numbers
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Bound, Items, Run, Value, has_type, is_const
from upslope.compiler.types import KINDS, ArrayOf, Number, number

_VIEWS = ("squeeze", "reshape")
_COPIES = "array asarray asanyarray where copy full zeros ones empty full_like zeros_like ones_like empty_like"
_RESHAPERS = (np.ravel, np.reshape, np.atleast_1d, np.atleast_2d, np.expand_dims)
_MAKERS = {id(getattr(np, name)): name for name in (*_VIEWS, *_COPIES.split())}


def _boxed(c: Context, result: Value, source: Value | None) -> Value:
    """`source` is the array that it would be a view of."""

    def box(one: Value) -> Value:
        if not (isinstance(one, Run) and isinstance(one.type, Number)):
            return one
        viewed = convert.type_of(c, source).options if source else ()
        c.viewed += [(option.cell, c.facts.place) for option in viewed if isinstance(option, ArrayOf)]
        return Run(number(*one.type.kinds, boxed=True), one.words)

    return flow.cases(c, result, box) if has_type(result, Number) or flow.may_be_number(result) else result


def _note_reshaped(c: Context, source: Value, result: Value) -> None:
    """Compiled code may copy where NumPy gives a view, or the reverse, which a write through the result would show."""
    if has_type(result, ArrayOf) and (numbers.is_boxed(source) or arrays.is_array(source)):
        kind = convert.type_of(c, source)
        c.reshaped[tuple(result.words)] = kind.ndim if isinstance(kind, ArrayOf) else 0  # type: ignore[attr-defined]


def _tells_class(c: Context, callee: Value, args: Sequence[Value]) -> bool:
    if is_const(callee, isinstance):
        wanted = folding.classes(c, args[1])
        return len({issubclass(cls, wanted) for cls in (np.ndarray, *KINDS)}) > 1
    return is_const(callee, type) or is_const(callee, np.isscalar)


def call(c: Context, callee: Value, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    """A call in the user's own code."""
    first = args[0] if args else None
    if isinstance(first, Run) and numbers.is_boxed(first) and _tells_class(c, callee, args):
        numbers.refuse_if_boxed(c, first, "asks for the class of")
    result, name = c.call(callee, args, keywords), _MAKERS.get(id(getattr(callee, "value", None)))
    if isinstance(callee, Bound) and callee.name in ("ravel", "reshape"):
        _note_reshaped(c, callee.receiver, result)
    elif first and any(is_const(callee, function) for function in _RESHAPERS):
        _note_reshaped(c, first, result)
    if isinstance(callee, Bound) and (arrays.is_array(callee.receiver) or numbers.is_boxed(callee.receiver)):
        first, name = callee.receiver, callee.name if callee.name in (*_VIEWS, "astype", "copy") else None
    return _boxed(c, result, first if name in _VIEWS else None) if name else result


def item(c: Context, container: Value, key: Value, result: Value) -> Value:
    """What `container[key]` gives in the user's own code."""
    parts = key.items if isinstance(key, Items) else [key]
    return _boxed(c, result, container) if any(is_const(part, ...) for part in parts) else result
