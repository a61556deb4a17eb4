"""Between values and machine words: the type of a value, and its words in any type that covers it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from upslope.compiler import object_graph, registry
from upslope.compiler.facts import MOST_OPTIONS
from upslope.compiler.refusal import HookError
from upslope.compiler.translate import lists, numbers, records, state
from upslope.compiler.translate.code import ZERO, double
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Bound, Const, Items, Lazy, Pairs, Run, Unknown, Value
from upslope.compiler.types import (
    ITEM,
    NOTHING,
    TAGS,
    ArrayOf,
    Cell,
    Fixed,
    ListOf,
    Number,
    Opaque,
    RecordOf,
    Reference,
    TupleOf,
    Type,
    Union,
    kind_of,
    kind_of_dtype,
    number,
    plain_tuple,
)

LONGEST_TUPLE = 16  # a longer constant one is kept as a list is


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


def class_of(value: Value) -> type:
    """The Python class of a value that is no union. For a number of several kinds, the widest."""
    if isinstance(value, Run):
        return value.type.kinds[-1] if isinstance(value.type, Number) else value.type.cls
    if isinstance(value, Const):
        return type(value.value)
    return value.cls if isinstance(value, Items) else dict if isinstance(value, Pairs) else type(value)


def type_of(c: Context, value: Value) -> Type:
    if isinstance(value, Run):
        return value.type  # type: ignore[no-any-return]
    if isinstance(value, Const):
        return _Absorber(c, value.site).absorb(value.value, NOTHING, value.depth)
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
    if (
        isinstance(value, Bound)
        and isinstance(value.receiver, Const)
        and object_graph.is_plain(type(value.receiver.value))
    ):
        return Fixed(getattr(value.receiver.value, value.name))
    if not isinstance(value, Unknown):
        what = "an iterator" if isinstance(value, Lazy) else "a function"
        value = c.unknown(f"{what} is kept in a field or a container, or chosen at run time", "Use it where it is made")
    return Opaque(value.refusal)


def site_cell(c: Context, site: int, cls: type, depth: int = 0) -> Cell:
    return c.facts.cell((site, cls, depth))


class _Absorber:
    """Finds the type of a Python object. What lies side by side in a container shares a cell."""

    def __init__(self, c: Context, site: int) -> None:
        self.c, self.facts, self.site = c, c.facts, site

    def absorb(self, thing: Any, beside: Type, depth: Hashable) -> Type:
        if hook := object_graph.sealing_hook(type(thing)):
            return Opaque(HookError.of(self.facts.place, type(thing), hook))
        if kind := kind_of(thing):
            return number(kind)
        if id(thing) in self.facts.existing:
            return self.facts.existing[id(thing)]
        if isinstance(thing, range | slice):
            return TupleOf(
                type(thing), tuple(self.absorb(x, NOTHING, depth) for x in (thing.start, thing.stop, thing.step))
            )
        if isinstance(thing, tuple) and (len(thing) <= LONGEST_TUPLE or type(thing) is not tuple):
            return self._tuple(thing, beside, depth)
        if isinstance(thing, np.ndarray) and (kind := kind_of_dtype(thing.dtype)):
            return self._reference(thing, ArrayOf(kind, thing.ndim, Cell()), beside, depth)
        if type(thing) in (list, tuple):
            listed = self._reference(thing, ListOf(type(thing), Cell()), beside, depth)
            self._fill(listed, ITEM, thing, depth)
            return listed
        counted = id(thing) in self.facts.object_graph.entries
        form = registry.form(
            thing, self.facts.object_graph, (id(thing) if counted else -self.site) in self.facts.hashed
        )
        if isinstance(form, tuple):
            return self._tuple(form, beside, depth)
        if form is None:
            return Fixed(thing)
        record = self._reference(thing, RecordOf(type(form), Cell()), beside, depth)
        named = form if isinstance(form, dict) else object_graph.attributes(form)
        self.facts.note(record.cell.orders, tuple(named))
        for name, part in named.items():
            self._fill(record, name, [part], depth)
        return record

    def _tuple(self, thing: tuple[Any, ...], beside: Type, depth: Hashable) -> Type:
        cls, thing = type(thing), plain_tuple(thing)
        family = "tuple", cls, len(thing)
        alike = next((option.items for option in beside.options if option.family == family), [NOTHING] * len(thing))  # type: ignore[attr-defined]
        parts = (self.absorb(part, alike[index], (depth, index)) for index, part in enumerate(thing))
        return TupleOf(cls, tuple(parts))

    def _reference(self, thing: Any, kind: Reference, beside: Type, depth: Hashable) -> Reference:
        facts, counted = self.facts, id(thing) in self.facts.object_graph.entries
        alike = next((option for option in beside.options if option.family == kind.family), None)
        key = id(object_graph.owner(thing)) if counted else (self.site, kind.cls, depth)
        if isinstance(alike, Reference) and (key not in facts.cells or not counted):
            kind.cell.parent = alike.cell
            if counted:
                facts.cells[key] = alike.cell
                facts.learned |= alike.cell.varies
        else:
            kind.cell.parent = facts.cell(key if counted or self.site else (self.c.site(), kind.cls, depth))
        if counted:
            facts.existing[id(thing)] = kind
            kind.cell.sources.add(id(thing))
        elif self.site:
            kind.cell.sites.add(self.site)
        return kind

    def _fill(self, holder: Reference, name: Any, parts: Sequence[Any], depth: Hashable) -> None:
        classes = set(map(type, parts))
        if classes and classes <= TAGS.keys():
            return self.facts.widen(holder.cell, name, number(*classes))
        if (
            len(classes) == 1
            and len(parts) > MOST_OPTIONS
            and isinstance(self.absorb(parts[0], NOTHING, (depth, name)), Fixed)
        ):
            parts = list({Fixed(part).family: part for part in parts}.values())[: MOST_OPTIONS + 2]
        for part in parts:
            kind = self.absorb(part, holder.cell.fields.get(name, NOTHING), (depth, name))
            self.facts.widen(holder.cell, name, kind)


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
        return numbers.widen(c, _number(c, value) if isinstance(value, Const) else value, kind)  # type: ignore[arg-type]
    if isinstance(kind, TupleOf):
        parts = zip(items_of(c, value), kind.items, strict=True)
        return [word for part, own in parts for word in words(c, part, own)]
    if isinstance(value, Const):
        return constant(c, value.value, kind)
    if isinstance(value, Items):
        return lists.build(c, kind, value.items).words  # type: ignore[arg-type]
    if isinstance(value, Pairs):
        return records.build(c, kind, value.pairs).words  # type: ignore[arg-type]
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
    return [state.inside(c, value, part) for part in parts]


def _union_words(c: Context, value: Value, kind: Union) -> list[str]:
    given: dict[Any, Value]
    if isinstance(value, Run) and isinstance(value.type, Union):
        tag, given = value.words[0], {option.family: unpack(c, option, own) for option, own in options(value)}
    else:
        option = type_of(c, value)
        if not any(option.family == known.family for known in kind.options):  # one constant too many
            option = next(known for known in kind.options if isinstance(known, Opaque))
        tag, given = str(c.facts.tag(option)), {option.family: value}
    result = [tag]
    for option in kind.options:
        own = given.get(option.family)
        result += [ZERO[word] for word in option.words] if own is None else words(c, own, option)
    return result


def _number(c: Context, value: Const) -> Run:
    kind = number(kind_of(value.value))  # type: ignore[arg-type]
    if not kind.real and not -(2**63) <= int(value.value) < 2**63:
        c.refuse(f"the integer {value.value} needs more than 64 bits", "Write it as a float")
    if value.literal:
        return Run(kind, [double(float(value.value)) if kind.real else str(int(value.value))])
    return Run(kind, constant(c, value.value, kind))


def constant(c: Context, thing: Any, kind: Type) -> list[str]:
    """Put an object in the table of constants, and read its words from there."""
    c.constants.append((thing, kind))
    c.constant_words += len(kind.words)
    return c.code.load_words("constants", "%constants", c.constant_words - len(kind.words), kind.words)
