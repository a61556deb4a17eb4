"""What the library's `copy` and `deepcopy` build on."""

from __future__ import annotations

from collections.abc import Iterator

from upslope.compiler import hooks, object_graph
from upslope.compiler.refusal import HookError
from upslope.compiler.registry import primitive, stand_in
from upslope.compiler.translate import convert, numbers, records
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import NONE, Const, Items, Run, Value, has_type
from upslope.compiler.types import ITEM, NOTHING, RecordOf, Reference, TupleOf, Type

_PICKLING = frozenset(("__new__", "__del__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"))


@primitive
def field_names(c: Context, value: Value) -> Value:
    """The attributes of an object, for copying it."""
    names = convert.type_of(c, value).cell.fields  # type: ignore[attr-defined]
    return Items(tuple, [Const(name) for name in names])


@primitive
def blank(c: Context, cls: Const) -> Value:
    """An object whose constructor has not run."""
    if not object_graph.is_plain(cls.value) or stand_in(cls.value):
        c.refuse(f"a copy of a {cls.value.__name__} is not compiled", "Copy only the numbers, lists and plain objects")
    for hook in sorted(hooks.hooks_of(cls.value) & _PICKLING):
        raise HookError.of(c.facts.place, cls.value, hook)
    return records.construct(c, cls.value, lambda own: None)


def _references(kind: Type) -> Iterator[Reference]:
    for option in kind.options:
        if isinstance(option, Reference):
            yield option
        for item in option.items if isinstance(option, TupleOf) else ():
            yield from _references(item)


@primitive
def may_repeat_items(c: Context, value: Value) -> Value:
    """Whether a list within a value may hold one object twice. It is refused if two fields may."""
    found, repeats = list(_references(convert.type_of(c, value))), False
    for own in found:
        if sum(other.cell is own.cell for other in found) > 1:
            c.refuse("this may hold one object in two places, which a copy would part", "Copy each field in turn")
        found += [inner for kind in own.cell.fields.values() for inner in _references(kind)]
        repeats |= any(_references(own.cell.fields.get(ITEM, NOTHING)))
        keys = _references(own.cell.fields.get("members", NOTHING)) if hooks.is_known(own.cls.__module__) else ()
        if any(isinstance(key, RecordOf) for held in keys for key in _references(held.cell.fields.get(ITEM, NOTHING))):
            c.refuse("a deep copy of objects that are keys or members of a set is not compiled", "Number them")
    return Const(repeats)


@primitive
def in_memory(c: Context, value: Value) -> Value:
    """A list that nothing changes is otherwise built anew wherever it is stored."""
    own: Value = convert.realise(c, value)
    if isinstance(own, Run) and isinstance(own.type, Reference) and not isinstance(value, Const):
        c.facts.allocate(own.type.cell.sites)
    return own


@primitive
def identity(c: Context, value: Value) -> Value:
    """Numbers that tell an object from the others that are copied here. None for what has no identity."""
    own = in_memory(c, value)
    if not has_type(own, Reference):
        return NONE
    return Items(tuple, [Const(c.path), *map(numbers.integer, own.words)])


@primitive
def address(c: Context, value: Run) -> Value:
    """As a value that the collector follows, of no type."""
    return Run(RecordOf(object, c.facts.cell("address")), value.words[:1])


@primitive
def at_address(c: Context, like: Run, place: Run) -> Value:
    return Run(like.type, [place.words[0], *like.words[1:]])
