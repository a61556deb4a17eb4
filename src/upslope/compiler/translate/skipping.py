"""Leaving out an operation that is not computed. That is sound only if it would do nothing but give a value."""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from upslope.compiler import hooks, object_graph, plain_data, source
from upslope.compiler.refusal import AliasError, ForeignError, RefusalError, TextError
from upslope.compiler.translate import convert, folding, numbers
from upslope.compiler.translate.context import Context, UnreachableError
from upslope.compiler.translate.values import Const, Items, Lazy, Pairs, Unknown, Value
from upslope.compiler.types import MISSING, Fixed, Opaque, RecordOf, Reference, TupleOf, Type


def result(c: Context, unknown: Unknown, operands: Sequence[Value], fresh: bool = False) -> Unknown:
    """What stands for an operation's value, with the reason of `unknown`. A `fresh` value is no part of an operand."""
    refusal = unknown.refusal
    if c.tries:  # it may raise
        raise refusal
    for own in operands:
        if isinstance(own, Unknown) and isinstance(own.refusal, ForeignError):
            raise own.refusal
        if holds_code(c, _drained(c, own)):
            raise refusal
    if all(_is_atom(own) or (isinstance(own, Unknown) and type(own.refusal) is type(refusal)) for own in operands):
        return Unknown(refusal.as_a(RefusalError)) if fresh and refusal.risk else unknown
    return Unknown(refusal.as_a(RefusalError if fresh else AliasError))


def _is_atom(value: Value) -> bool:
    if isinstance(value, Items) and value.cls is slice:
        return True
    return numbers.is_number(value) or (isinstance(value, Const) and type(value.value) is str)


def _drained(c: Context, value: Value) -> Value:
    """A generator must still run."""
    return c.invoke(c.routines.listed, value) if isinstance(value, Lazy) else value


def _within(c: Context, value: Value) -> Iterator[Type]:
    """The types of a value and of all that it holds."""
    if isinstance(value, Items | Pairs):
        for part in value.items if isinstance(value, Items) else value.pairs.values():
            yield from _within(c, part)
        if isinstance(value, Items) and hooks.hooks_of(value.cls):
            yield convert.type_of(c, value)
        return
    if isinstance(value, Const) and folding.constant(c, value) and _is_data(value.value):
        return
    kinds, seen = [convert.type_of(c, value)], set()
    for kind in kinds:
        for option in kind.options:
            yield option
            kinds += option.items if isinstance(option, TupleOf) else ()
            if isinstance(option, Reference) and option.cell not in seen:
                seen.add(option.cell)
                kinds += option.cell.fields.values()


def _is_data(thing: Any) -> bool:
    survey = plain_data.Survey()
    return survey.size(thing) < float("inf") and not (survey.callables or survey.text_hooks)


def holds_code(c: Context, value: Value, harmless: Callable[[Any], bool] = lambda thing: False) -> bool:
    """Whether using a value could run the user's code, or change it as reading an iterator or a defaultdict does."""
    for kind in _within(c, value):
        if isinstance(kind, Opaque) and isinstance(kind.refusal, ForeignError):
            return True
        if isinstance(kind, Fixed) and not (_is_data(kind.value) or harmless(kind.value)):
            return True
        if isinstance(kind, TupleOf) and any(map(hooks.is_special, hooks.hooks_of(kind.cls))):
            return True
        if isinstance(kind, RecordOf) and (_is_changed_by_reading(kind) or not hooks.is_known(kind.cls.__module__)):
            return True
    return False


def _is_changed_by_reading(kind: RecordOf) -> bool:
    factory = kind.cell.fields.get("default_factory", Fixed(None))
    return hooks.lookup(kind.cls, "__next__") is not MISSING or factory.family != Fixed(None).family


def text(
    c: Context, operands: Sequence[Value], reason: str = "this builds a string from values that change"
) -> Unknown:
    """A string that is built from some values."""
    show(c, operands)
    return c.unknown(reason, "Compare or look up by the numbers themselves", TextError)


def show(c: Context, operands: Sequence[Value]) -> None:
    """Leave out the formatting of some values, which is refused if their own methods for it would change anything."""
    for kind in [kind for own in operands for kind in _within(c, own)]:
        cls = type(kind.value) if isinstance(kind, Fixed) else getattr(kind, "cls", object)
        if cls not in c.formatting and not object_graph.sealing_hook(cls):
            for name in sorted(hooks.OF_TEXT & hooks.hooks_of(cls)):
                _check_hook(c, kind, cls, name)


def _is_standard(cls: type, hook: types.FunctionType) -> bool:
    """Whether it is Gymnasium's own, or the one that `dataclass` writes and wraps."""
    if dataclasses.is_dataclass(cls) and source.is_generated(vars(hook).get("__wrapped__", hook)):
        return True
    return hook.__globals__.get("__name__") == "gymnasium.core"


def _check_hook(c: Context, kind: Type, cls: type, name: str) -> None:
    hook = hooks.lookup(cls, name)
    if isinstance(hook, types.FunctionType) and _is_standard(cls, hook):
        return
    start, before = c.code.advance(), (c.variables, c.done, c.handlers, c.tries, c.changes)
    c.variables, c.handlers, c.tries = dict(c.variables), [], 0
    c.formatting.add(cls)
    try:
        with c.within((cls, name)), contextlib.suppress(UnreachableError):
            own = convert.unpack(c, kind, [c.code.name() for _ in kind.words])
            c.invoke(hook, own, *[Const("")] * (name == "__format__"))
    finally:
        c.formatting.remove(cls)
    if c.changes != before[-1]:
        c.refuse(f"{cls.__name__}.{name} changes something or draws, and would not run", "Have it only build the text")
    c.code.discard_from(start)
    c.variables, c.done, c.handlers, c.tries, _ = before
