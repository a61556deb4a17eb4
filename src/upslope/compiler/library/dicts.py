"""Dicts. One whose keys are constants is a record of fields; any other is a hash table."""

from __future__ import annotations

import collections
import itertools
from typing import Any, NamedTuple

from upslope.compiler import costs
from upslope.compiler.library.hashing import Index
from upslope.compiler.registry import DICTS, folded, methods_of, replaces, stands_for
from upslope.compiler.translate import functions, lists, records
from upslope.compiler.types import MISSING


class View(NamedTuple):
    """A dict's items or values, each of which is read when a loop reaches it."""

    mapping: Any
    keyed: Any

    def __iter__(self) -> Any:
        if functions.is_constant(self.mapping):
            yield from _listed(self.mapping, self.keyed)
            return
        for key, value in functions.special(self.mapping, "walk"):
            yield (key, value) if self.keyed else value

    def __len__(self) -> Any:
        return len(self.mapping)

    @staticmethod
    def original(mapping: Any, keyed: Any) -> Any:
        """In Python, for a constant."""
        return mapping.items() if keyed else mapping.values()


@folded(costs.linear)
def _listed(mapping: Any, keyed: Any) -> Any:
    return list(View.original(mapping, keyed))


class Keys(NamedTuple):
    mapping: Any

    def __iter__(self) -> Any:
        return self.mapping

    def __len__(self) -> Any:
        return len(self.mapping)

    def __contains__(self, key: Any) -> Any:
        return key in self.mapping

    @staticmethod
    def original(mapping: Any) -> Any:
        """In Python, for a constant."""
        return mapping.keys()


def _pairs(items: Any) -> Any:
    if isinstance(items, dict):
        return items.items()
    keyed = functions.is_object(items) and hasattr(items, "keys")
    return [(key, items[key]) for key in items.keys()] if keyed else items  # noqa: SIM118


class Mapping:
    """What both kinds of dict share. Each gives `find`, which is MISSING for a key that it lacks."""

    def __getitem__(self: Any, key: Any) -> Any:
        value = self.find(key)
        if value is MISSING:
            raise KeyError("the key is not in the dict")
        return functions.present(value)

    def get(self: Any, key: Any, default: Any = None) -> Any:
        return functions.present(self.find(key), default)

    def __contains__(self: Any, key: Any) -> Any:
        return self.find(key) is not MISSING

    def setdefault(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, default: Any = MISSING) -> Any:
        if key not in self:
            if default is MISSING:
                raise KeyError("the key is not in the dict")
            return default
        value = self[key]
        del self[key]
        return value

    def update(self: Any, other: Any = (), **named: Any) -> Any:
        for key, value in _pairs(other):
            self[key] = value
        for key, value in named.items():
            self[key] = value

    def keys(self) -> Any:
        return Keys(self)

    def __or__(self: Any, other: Any) -> Any:
        by_default = getattr(self, "default_factory", None) is None and not isinstance(other, collections.Counter)
        return alike(other if by_default else self, {**self, **other})

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def __eq__(self: Any, other: Any) -> Any:
        matched = isinstance(other, dict) and len(self) == len(other)
        return matched and all(key in other and other[key] == value for key, value in self.items())

    def copy(self: Any) -> Any:
        return alike(self, {key: value for key, value in self.items()})  # noqa: C416


def alike(original: Any, entries: Any) -> Any:
    """A new dict's entries, in the class of another."""
    if isinstance(original, collections.Counter):
        return Counter(entries)
    factory = getattr(original, "default_factory", None)
    if factory is None:
        return entries
    twin = Table(factory)
    twin.update(entries)
    return twin


@methods_of(*DICTS)
class Fields(Mapping):
    find, __iter__, __setitem__ = records.lookup, records.keys, records.put

    def __len__(self) -> Any:
        return len(records.keys(self))

    def values(self: Any) -> Any:
        return View(self, False)

    def items(self: Any) -> Any:
        return View(self, True)

    def walk(self: Any) -> Any:
        for key in self:
            yield key, self[key]

    def __delitem__(self, key: Any) -> Any:
        records.hashed(self)

    def clear(self) -> Any:
        records.hashed(self)


@replaces(*DICTS)
def _dict(items: Any = (), **named: Any) -> Any:
    return functions.dict_from(itertools.chain(_pairs(items), named.items()))


@stands_for(*DICTS, collections.defaultdict)
class Table(Index, Mapping):
    ON_CONSTANTS = ("keys", "values", "items")

    def __init__(self, factory: Any = None) -> None:
        Index.__init__(self)
        self.entries: Any = []
        self.default_factory = factory

    @staticmethod
    def of(original: Any) -> Any:
        own = Table(getattr(original, "default_factory", None))
        own.fill(original)
        own.entries = list(original.values())
        return own

    def find(self, key: Any) -> Any:
        place = self.place(key)
        return self.entries[place] if place >= 0 else MISSING

    def __getitem__(self, key: Any) -> Any:
        place = self.place(key)
        if place < 0:
            if self.default_factory is None:
                raise KeyError("the key is not in the dict")
            self[key] = self.default_factory()
        return self.entries[place]

    def __setitem__(self, key: Any, value: Any) -> Any:
        place = self.place(key)
        if place >= 0:
            self.entries[place] = value
        else:
            self.enter(key)
            self.entries.append(value)

    def __delitem__(self, key: Any) -> Any:
        place = self.place(key)
        if place < 0:
            raise KeyError("the key is not in the dict")
        self.drop(place)
        lists.remove(self.entries, place, 1)

    def clear(self) -> Any:
        self.members.clear()
        self.entries.clear()
        self.rebuild(8)

    def values(self) -> Any:
        return View(self, False)

    def items(self) -> Any:
        return View(self, True)

    def walk(self) -> Any:
        for place in self.places():
            yield self.members[place], self.entries[place]


@replaces(collections.defaultdict)
def _defaultdict(factory: Any = None) -> Any:
    return Table(factory)


@stands_for(collections.Counter)
class Counter(Table):
    def __init__(self, items: Any = ()) -> None:
        Table.__init__(self)
        self.update(items)

    @staticmethod
    def of(original: Any) -> Any:
        own = object.__new__(Counter)
        vars(own).update(vars(Table.of(original)))
        return own

    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: Any) -> Any:
        if key in self:
            Table.__delitem__(self, key)

    def update(self, other: Any = (), **named: Any) -> Any:
        for key in other:
            self[key] += other[key] if isinstance(other, dict) else 1
        for key, count in named.items():
            self[key] += count

    def __or__(self, other: Any) -> Any:
        functions.refuse("compiled code has no union of Counters", "Write it with a loop")

    __ior__ = __or__

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, collections.Counter):
            return Table.__eq__(self, other)
        return all(self[key] == other[key] for key in itertools.chain(self, other))  # a missing count is zero

    def most_common(self, n: Any = None) -> Any:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]


replaces(collections.Counter)(Counter)
