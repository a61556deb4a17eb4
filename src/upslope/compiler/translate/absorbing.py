"""The type of a Python object that compiled code takes as it finds it."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from upslope.compiler import object_graph, registry
from upslope.compiler.facts import MOST_OPTIONS
from upslope.compiler.refusal import HookError
from upslope.compiler.translate.context import Context
from upslope.compiler.types import (
    ITEM,
    NOTHING,
    TAGS,
    ArrayOf,
    Cell,
    Fixed,
    ListOf,
    Opaque,
    RecordOf,
    Reference,
    TupleOf,
    Type,
    kind_of,
    kind_of_dtype,
    number,
    plain_tuple,
)

SPECIAL_DICTS = (collections.OrderedDict, collections.defaultdict)
_DEEPEST = 24  # further along a chain, what is of one class shares a cell, and is followed without recursion
LONGEST_TUPLE = 16  # a longer constant one is kept as a list is


def hidden(c: Context, thing: Any) -> HookError | None:
    """Why translation may not look at an object, if it may not."""
    if hook := object_graph.sealing_hook(type(thing)):
        return HookError.of(c.facts.place, type(thing), hook)
    if any(map(c.facts.varies, c.facts.object_graph.borrowed(thing))):
        reason = f"this {type(thing).__name__} was made before reset, and reads a dict or an array that changes"
        return HookError(c.facts.place, reason, "Read that itself, or give this a copy of it")
    return None


class Absorber:
    """Finds the type of a Python object. What lies side by side in a container shares a cell."""

    def __init__(self, c: Context, site: int) -> None:
        self.c, self.facts, self.site = c, c.facts, site
        self._level = 0
        self._waiting: list[tuple[Reference, Any, Sequence[Any]]] = []
        self._far: dict[Hashable, Reference] = {}

    def type_of(self, thing: Any, depth: Hashable) -> Type:
        kind = self.absorb(thing, NOTHING, depth)
        for holder, name, parts in self._waiting:
            self._level = _DEEPEST
            self._fill(holder, name, parts, "far")
        return kind

    def absorb(self, thing: Any, beside: Type, depth: Hashable) -> Type:
        if refusal := hidden(self.c, thing):
            return Opaque(refusal)
        if kind := kind_of(thing):
            return number(kind, boxed=isinstance(thing, np.ndarray))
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
        if type(thing) in SPECIAL_DICTS:
            self.facts.note(self.facts.dicts, type(thing))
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
        if self._level >= _DEEPEST:
            alike = alike or self._far.get(kind.family)
            self._far.setdefault(kind.family, kind)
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
        if self._level > _DEEPEST:
            return self._waiting.append((holder, name, parts))
        self._level += 1
        for part in parts:
            kind = self.absorb(part, holder.cell.fields.get(name, NOTHING), (depth, name))
            self.facts.widen(holder.cell, name, kind)
        self._level -= 1
