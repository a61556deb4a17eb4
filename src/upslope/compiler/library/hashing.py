"""Hashes of keys, and the hash table of them that dicts and sets share."""

from __future__ import annotations

import datetime
from typing import Any

from upslope.compiler import hooks, object_graph
from upslope.compiler.library import dates
from upslope.compiler.refusal import LimitError
from upslope.compiler.translate import functions, lists

_PRIME = 2**31 - 1


def digest(key: Any) -> Any:
    """A hash that is the same compiled and in Python, which builds the tables that exist beforehand."""
    if isinstance(key, (datetime.date, datetime.timedelta)):
        return dates.operand(key).micros % _PRIME
    if isinstance(key, tuple):
        total = 0
        for part in key:
            total = (total * 1_000_003 + functions.split(digest, part)) % _PRIME
        return total
    if functions.is_number(key):
        return int(key) % _PRIME if abs(key) < 1e18 else 0
    if functions.is_object(key):
        return digest(tuple([getattr(key, name) for name in functions.hashed_fields(key)]))
    return functions.checksum(key)


def _python_digest(key: Any) -> int:
    if object_graph.sealing_hook(type(key)):  # compiled code looks up no such key
        return 0
    if object_graph.is_plain(type(key)):
        return _python_digest(tuple(hooks.stored(key, name) for name in functions.key_fields(type(key)) or ()))
    if isinstance(key, tuple):
        total = 0
        for part in key:
            total = (total * 1_000_003 + _python_digest(part)) % _PRIME
        return total
    if (micros := dates.micros_of(key)) is not None:
        return micros % _PRIME  # type: ignore[no-any-return]
    if hasattr(type(key), "__abs__"):
        return int(key) % _PRIME if abs(key) < 1e18 else 0
    return functions.text_checksum(key)


def _is_unhashed(key: Any) -> Any:
    """An object that equals only itself has no hash, since the collector moves it. It is searched for."""
    return functions.split(lambda own: functions.is_object(own) and len(functions.hashed_fields(own)) == 0, key)


class Index:
    """Keys in the order they came, and an open-addressed table of their places, which is never half full."""

    def __init__(self) -> None:
        self.members: Any = []
        self._places, self._changes = [-1] * 8, 0

    def fill(self, keys: Any) -> None:
        """In Python."""
        self.members = list(keys)
        self._places = [-1] * max(8, 4 << len(self.members).bit_length() - 1 if self.members else 0)
        for place, key in enumerate(self.members):
            if object_graph.is_plain(type(key)) and not functions.key_fields(type(key)):
                continue
            slot = _python_digest(key) * 40503 >> 8
            while self._places[slot & len(self._places) - 1] >= 0:
                slot += 1
            self._places[slot & len(self._places) - 1] = place

    def slot(self, key: Any) -> Any:
        """Where in the table a key is, or would go."""
        places, last = self._places, len(self._places) - 1
        slot = functions.split(digest, key) * 40503 >> 8 & last
        while places[slot] >= 0 and not self.members[places[slot]] == key:  # noqa: SIM201
            slot = slot + 1 & last
        return slot

    def place(self, key: Any) -> Any:
        if not _is_unhashed(key):
            return self._places[self.slot(key)]
        for place, member in enumerate(self.members):
            if member is key:
                return place
        return -1

    def enter(self, key: Any) -> Any:
        """Add a key that is not there."""
        if not _is_unhashed(key):
            self._places[self.slot(key)] = len(self.members)
        self._changes += 1
        self.members.append(key)
        if 2 * len(self.members) >= len(self._places):
            self.rebuild(2 * len(self._places))

    def drop(self, place: Any) -> Any:
        lists.remove(self.members, place, 1)
        self.rebuild(len(self._places))

    def rebuild(self, size: Any) -> Any:
        self._places = [-1] * size
        self._changes += 1
        for place, key in enumerate(self.members):
            if not _is_unhashed(key):
                self._places[self.slot(key)] = place

    def __len__(self) -> Any:
        return len(self.members)

    def places(self) -> Any:
        """For a loop, which must not add or remove keys."""
        count, changes = len(self.members), self._changes
        for place in range(count):
            yield place
            if self._changes != changes:
                if len(self.members) != count:
                    raise RuntimeError("the dict or set changed size during iteration")
                raise LimitError("this loop replaced keys of what it goes through; loop over a copy")

    def __iter__(self) -> Any:
        for place in self.places():
            yield self.members[place]

    def __contains__(self, key: Any) -> Any:
        return self.place(key) >= 0
