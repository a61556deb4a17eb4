"""Between values and machine words: the type of a value, and its words in any type that covers it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any

from upslope.compiler import facts, object_graph, registry
from upslope.compiler.refusal import HookError
from upslope.compiler.translate import absorbing, numbers
from upslope.compiler.translate.code import ZERO
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Bound, Const, Items, Lazy, Pairs, Run, Unknown, Value
from upslope.compiler.types import (
    ITEM,
    NOTHING,
    Cell,
    Fixed,
    ListOf,
    Number,
    Opaque,
    RecordOf,
    TupleOf,
    Type,
    Union,
    plain_tuple,
)


def unpack(c: Context, kind: Type, words: Sequence[str]) -> Value:
    """The value that `words` carry."""
    if isinstance(kind, Fixed):
        return Const(kind.value)
    if isinstance(kind, Opaque):
        return Unknown(kind.refusal)
    if isinstance(kind, TupleOf):
        return Items(kind.cls, [unpack(c, *part) for part in _cut(kind.items, words)])
    if kind is NOTHING:
        c.fail(LookupError, "this is read before anything is stored in it")
    return Run(kind, words)


def _cut(kinds: Sequence[Type], words: Sequence[str]) -> Iterator[tuple[Type, Sequence[str]]]:
    start = 0
    for kind in kinds:
        yield kind, words[start : start + len(kind.words)]
        start += len(kind.words)


def options(value: Run) -> Iterator[tuple[Type, Sequence[str]]]:
    return _cut(value.type.options, value.words[1:])


def narrowed(c: Context, value: Run, keep: Callable[[Type], bool]) -> Value:
    """A union without the options that have been ruled out."""
    kept = [(option, own) for option, own in options(value) if keep(option)]
    if len(kept) in (0, len(value.type.options)):
        return value
    if len(kept) == 1:
        return unpack(c, *kept[0])
    return Run(Union(tuple(option for option, _ in kept)), [value.words[0], *(word for _, own in kept for word in own)])


def type_of(c: Context, value: Value) -> Type:
    if isinstance(value, Run):
        return value.type  # type: ignore[no-any-return]
    if isinstance(value, Const):
        return absorbing.Absorber(c, value.site).type_of(value.value, value.depth)
    if isinstance(value, Items) and value.cls is not list:
        return TupleOf(value.cls, tuple(type_of(c, item) for item in value.items))
    if isinstance(value, Items | Pairs):
        kind = (
            ListOf(list, site_cell(c, value.site, list))
            if isinstance(value, Items)
            else RecordOf(dict, site_cell(c, value.site, dict))
        )
        kind.cell.sites.add(value.site)
        if isinstance(value, Pairs):
            c.facts.note(kind.cell.orders, tuple(value.pairs))
        for name, part in value.pairs.items() if isinstance(value, Pairs) else ((ITEM, item) for item in value.items):
            held = type_of(c, part)
            c.facts.widen(kind.cell, name, held)
        return kind
    if isinstance(value, Bound) and isinstance(value.receiver, Const) and callable(value.function):
        holder = value.receiver.value
        if object_graph.is_plain(holder if isinstance(holder, type) else type(holder)):
            return Fixed(MethodType(value.function, holder))
    if not isinstance(value, Unknown):
        what = "an iterator" if isinstance(value, Lazy) else "a function"
        reason = f"{what} is kept in a field or a container, or chosen at run time"
        value = c.unknown(reason, "Use it where it is made", HookError)
    return Opaque(value.refusal)


def site_cell(c: Context, site: int, cls: type, depth: int = 0) -> Cell:
    return c.facts.cell((site, cls, depth))


def realise(c: Context, value: Value) -> Any:
    """The value in its run-time form: a list or an array in memory, say, rather than a constant."""
    if isinstance(value, Run):
        return value
    kind = type_of(c, value)
    return unpack(c, kind, words(c, value, kind))


def words(c: Context, value: Value, kind: Type) -> Sequence[str]:
    """The words of `value` as a `kind`, which covers its type."""
    if not kind.words or (isinstance(value, Run) and value.type is kind):
        return value.words if isinstance(value, Run) and kind.words else ()
    if isinstance(kind, Union):
        return _union_words(c, value, kind)
    if isinstance(kind, Number):
        return numbers.widen(c, numbers.realise(c, value), kind)
    if isinstance(kind, TupleOf):
        parts = zip(items_of(c, value), kind.items, strict=True)
        return [word for part, own in parts for word in words(c, part, own)]
    if isinstance(value, Const):
        return c.constant(value.value, kind)
    if isinstance(value, Items):
        return build_list(c, kind, value.items).words  # type: ignore[arg-type]
    if isinstance(value, Pairs):
        return build_record(c, kind, value.pairs).words  # type: ignore[arg-type]
    return value.words  # type: ignore[attr-defined,no-any-return]


def items_of(c: Context, value: Value) -> Sequence[Value]:
    """The parts of a tuple or a list whose length is known, or of a slice or a range."""
    if isinstance(value, Items):
        return value.items
    assert isinstance(value, Const)
    thing = value.value
    parts = (thing.start, thing.stop, thing.step) if isinstance(thing, range | slice) else thing
    if not isinstance(parts, tuple | list):
        parts = plain_tuple(registry.form(thing, c.facts.object_graph))
    return [c.inside(value, part) for part in parts]


def _union_words(c: Context, value: Value, kind: Union) -> list[str]:
    given: dict[Any, Value]
    if isinstance(value, Run) and isinstance(value.type, Union):
        tag, given = value.words[0], {option.family: unpack(c, option, own) for option, own in options(value)}
    else:
        option = type_of(c, value)
        if not any(option.family == known.family for known in kind.options):  # one constant too many
            option = next(known for known in kind.options if known.family == Opaque.family)
        tag, given = str(c.facts.tag(option)), {option.family: value}
    result = [tag]
    for option in kind.options:
        own = given.get(option.family)
        result += [ZERO[word] for word in option.words] if own is None else words(c, own, option)
    return result


def stored_type(kind: ListOf) -> Type | None:
    """The type of a list's items, unless they take no room."""
    held = kind.cell.fields.get(ITEM, NOTHING)
    return held if ITEM in kind.cell.read and held.words else None


def room(c: Context, held: Type, capacity: str) -> str:
    count = c.code.mul(capacity, len(held.words))
    address = c.allocate(count, held.words)
    if "p" in held.words:
        c.code.move(address, None, c.code.mul(count, 8))
    return address


def build_list(c: Context, kind: ListOf, items: Sequence[Value], capacity: int = 0) -> Run:
    held, capacity, address = stored_type(kind), max(len(items), capacity, 1), "0"
    if held:
        given = [word for item in items for word in words(c, item, held)]
        address = room(c, held, str(capacity))
        c.code.store_words("items", address, 0, held.words * len(items), given)
    header = c.allocate("3", "iip")
    c.code.store_words("lists", header, 0, "iip", [str(len(items)), str(capacity), address])
    return Run(kind, [header])


def build_record(c: Context, kind: RecordOf, values: Mapping[Any, Value]) -> Run:
    pattern, given = "", list[str]()
    for name, held in facts.fields(kind.cell):
        pattern += held.words
        given += words(c, values[name], held) if name in values else [ZERO[word] for word in held.words]
    address = c.allocate(str(len(pattern) or 1), pattern)
    c.code.store_words("records", address, 0, pattern, given)
    return Run(kind, [address])
