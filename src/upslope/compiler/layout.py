"""Laying Python objects out as compiled code expects them, and reading that memory back."""

from __future__ import annotations

import ctypes
import struct
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.lib.array_utils import byte_bounds

from upslope.compiler import facts, heap, object_graph, registry
from upslope.compiler.translate.context import Context
from upslope.compiler.types import (
    CONTINUOUS,
    ITEM,
    MISSING,
    NOTHING,
    TAGS,
    ArrayOf,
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
    plain_tuple,
)
from upslope.interfaces import Array

UNKNOWN = ...  # what is read back where compiled code computes nothing
_DEEPEST = 20


class MisfitError(Exception):
    """An object is not of the type that translation inferred."""


class _Inner(int):
    """An address counted from the start of its image."""


class _Chain:
    """Follows references by recursion, but puts off the far ones, so that a linked list may be of any length."""

    def __init__(self) -> None:
        self._depth, self._waiting = 0, list[Callable[[], object]]()

    def follow(self, visit: Callable[[], object]) -> None:
        if self._depth == _DEEPEST:
            return self._waiting.append(visit)
        self._depth += 1
        try:
            visit()
            while self._depth == 1 and self._waiting:
                self._waiting.pop()()
        finally:
            self._depth -= 1


class Image:
    """Objects as words that can be placed anywhere. Those among the `constants` are pointed to, not copied.

    The image of the constants themselves has none, and the collector leaves it where it is. One that is `portable`
    holds no addresses, and is only for comparing.
    """

    def __init__(self, c: Context, constants: Image | None, portable: bool = False) -> None:
        self.c, self.constant, self._portable = c, constants is None, portable
        self.addresses: dict[Any, int] = constants.addresses if constants else {}  # of the constants, once placed
        self.words: list[int] = []
        self.kept: list[Any] = []  # whatever `_placed` has the id of
        # Arrays that compiled code only reads, each with a copy of its bytes that all rows share.
        self.tables: dict[int, tuple[Array, Array]] = dict(constants.tables) if constants else {}
        self._placed: dict[Any, _Inner] = {}
        self._chain = _Chain()

    def place(self, root: Sequence[int], rows: Array) -> Array:
        """Give each of `rows` the words `root`, pointing into a copy of its own. The copies must be kept."""
        copies = np.tile(np.array(self.words, np.int64), (len(rows), 1))
        starts = copies.ctypes.data + 8 * len(self.words) * np.arange(len(rows))[:, None]
        rows[:, : len(root)] = root
        for target, words in ((copies, self.words), (rows, root)):
            if inner := [index for index, word in enumerate(words) if type(word) is _Inner]:
                target[:, inner] += starts
        if self.constant:
            self.addresses |= {key: int(starts[0, 0]) + block for key, block in self._placed.items()}
        return copies

    def encode(self, thing: Any, kind: Type) -> list[int]:
        if isinstance(kind, Union):
            return self._union(thing, kind)
        if isinstance(kind, Number):
            return _number(thing, kind)
        if isinstance(kind, Opaque) or (isinstance(kind, Fixed) and is_fixed(thing, kind.value)):
            return []
        if isinstance(kind, TupleOf) and len(
            parts := parts_of(thing, kind.cls, [getattr(x, "value", None) for x in kind.items], self.c)
        ) == len(kind.items):
            return [word for part, own in zip(parts, kind.items, strict=True) for word in self.encode(part, own)]
        if (
            isinstance(kind, ArrayOf)
            and isinstance(thing, np.ndarray)
            and (thing.dtype, thing.ndim) == (kind.kind, kind.ndim)
        ):
            return [*self._data(thing, kind), *thing.shape, *thing.strides]
        if isinstance(kind, ListOf | RecordOf):
            key = id(thing), kind.cell
            return [self.addresses.get(key) or self._placed.get(key) or self._reference(thing, kind)]
        raise MisfitError

    def copy_of(self, array: Array) -> int | None:
        """The address at which compiled code reads an array, if that lies in one of the tables."""
        whole, copy = self.tables.get(id(object_graph.owner(array)), (array, None))
        return None if copy is None else int(copy.ctypes.data + array.ctypes.data - byte_bounds(whole)[0])

    def changed(self) -> list[Array]:
        """The tables that Python has written to since they were copied."""
        pairs = ((whole, _bytes_of(whole), copy) for whole, copy in self.tables.values())
        return [whole for whole, now, copy in pairs if copy.flags.owndata and not np.array_equal(now, copy)]

    def _union(self, thing: Any, kind: Union) -> list[int]:
        for chosen in sorted(kind.options, key=lambda option: isinstance(option, Opaque)):
            try:
                own = self.encode(thing, chosen)
            except MisfitError:
                continue
            rest = (own if option is chosen else [0] * len(option.words) for option in kind.options)
            return [self.c.facts.tag(chosen), *(word for words in rest for word in words)]
        raise MisfitError

    def _block(self, count: int, pattern: str) -> _Inner:
        header = 0 if self.constant else max(count, 1) << heap.SIZE_SHIFT | self.c.layout(pattern)
        self.words += [header] + [0] * max(count, 1)
        return _Inner(8 * (len(self.words) - max(count, 1)))

    def _fill(self, block: int, words: list[int]) -> None:
        self.words[block // 8 : block // 8 + len(words)] = words

    def _data(self, array: Array, kind: ArrayOf) -> tuple[int, int]:
        whole = object_graph.owner(array)
        self.kept.append(array)
        low, high = byte_bounds(whole)
        if not kind.cell.varies:
            if id(whole) not in self.tables:  # a file that is mapped for reading may be larger than the memory
                mapped = isinstance(whole, np.memmap) and whole.mode == "r"
                self.tables[id(whole)] = whole, _bytes_of(whole) if mapped else _bytes_of(whole).copy()
            start = (
                list(self.tables).index(id(whole)) << 40 if self._portable else self.tables[id(whole)][1].ctypes.data
            )
            return 0, start + array.ctypes.data - low
        if id(whole) not in self._placed:
            data = np.frombuffer(ctypes.string_at(low, high - low) + bytes(8 - (high - low) % 8), np.int64)
            self._placed[id(whole)] = self._block(len(data), "")
            self._fill(self._placed[id(whole)], data.tolist())
        return self._placed[id(whole)], array.ctypes.data - low

    def _items(self, items: Sequence[Any], kind: Type) -> list[int]:
        if isinstance(kind, Number) and kind.words == "f" and set(map(type, items)) <= set(CONTINUOUS):
            return np.array(items, float).view(np.int64).tolist()  # type: ignore[no-any-return]
        return [word for item in items for word in self.encode(item, kind)]

    def _reference(self, thing: Any, kind: Reference) -> int:
        listed, key = isinstance(kind, ListOf), (id(thing), kind.cell)
        if listed and type(thing) is not kind.cls:
            raise MisfitError
        held = kind.cell.fields.get(ITEM, NOTHING) if kind.cell.read else Opaque(None)  # type: ignore[arg-type]
        layout, named = ([], {}) if listed else (facts.fields(kind.cell), fields_of(thing, kind.cls, self.c))
        pattern = "iip" if listed else "".join(own.words for _, own in layout)
        block = self._placed[key] = self._block(len(pattern), pattern)
        self.kept.append(thing)

        def fill() -> None:
            if listed:
                capacity = max(len(thing), 1)
                items = self._block(capacity * len(held.words), held.words)
                self._fill(items, self._items(thing, held) if held.words else [])
                self._fill(block, [len(thing), capacity, items])
            else:
                self._fill(block, [word for name, own in layout for word in self.encode(named.get(name, MISSING), own)])

        try:
            self._chain.follow(fill)
        except MisfitError:
            del self._placed[key]
            raise
        return block


def _bytes_of(array: Array) -> Array:
    low, high = byte_bounds(array)
    return np.asarray((ctypes.c_uint8 * (high - low)).from_address(low))


def _number(thing: Any, kind: Number) -> list[int]:
    own = kind_of(thing)
    alike = [other for other in kind.kinds if (other in CONTINUOUS) == (own in CONTINUOUS)]
    if own is None or not alike or (own not in CONTINUOUS and not -(2**63) <= int(thing) < 2**63):
        raise MisfitError
    word = struct.unpack("q", struct.pack("d", thing))[0] if kind.real else int(thing)
    return [word, TAGS[own if own in alike else alike[-1]]][: len(kind.words)]


def is_fixed(thing: Any, value: Any) -> bool:
    if isinstance(thing, Space):  # one that `reset` makes anew
        return thing == value  # type: ignore[no-any-return]
    return thing is value or Fixed(thing).family == Fixed(value).family


def parts_of(thing: Any, cls: type, expected: Sequence[Any], c: Context) -> Sequence[Any]:
    """The items of what compiled code holds as a tuple of class `cls`. A frame's first says how it is coded."""
    if cls in (range, slice) and type(thing) is cls:
        return thing.start, thing.stop, thing.step
    thing = registry.parts(thing, cls, expected, c.facts.object_graph)
    if type(thing) is not cls:
        raise MisfitError
    return plain_tuple(thing)  # type: ignore[arg-type]


def fields_of(thing: Any, cls: type, c: Context) -> dict[Any, Any]:
    """The fields of what compiled code holds as a record of class `cls`."""
    form = registry.form(thing, c.facts.object_graph, hashed=cls is not dict)
    if type(form) is not cls:
        raise MisfitError
    return form if isinstance(form, dict) else object_graph.attributes(form)


class Record(dict[Any, Any]):
    """A record as it is read back: the fields that compiled code keeps."""

    cls: type


class Shared(NamedTuple):
    """One of the constants, which need not be read back if Python holds that very object."""

    identity: int
    read: Callable[[], Any]


class Reader:
    """`identities` has the id of the constant at each address."""

    def __init__(self, c: Context, identities: dict[int, int], copy: bool = False) -> None:
        self._identities = identities
        self.c, self.copy, self.work = c, copy, 0
        self._seen: dict[int, Any] = {}
        self._chain = _Chain()

    def decode(self, kind: Type, words: Iterator[int]) -> Any:
        self.work += 1
        if isinstance(kind, Number):
            word, *_ = (next(words) for _ in kind.words)
            return struct.unpack("d", struct.pack("q", word))[0] if kind.real else word
        if isinstance(kind, Union):
            tag, parts = next(words), [[next(words) for _ in option.words] for option in kind.options]
            chosen = next(index for index, option in enumerate(kind.options) if self.c.facts.tag(option) == tag)
            return self.decode(kind.options[chosen], iter(parts[chosen]))
        if isinstance(kind, TupleOf):
            record = Record(enumerate([self.decode(item, words) for item in kind.items]))
            record.cls = kind.cls
            return record
        if isinstance(kind, ArrayOf):
            base, offset, *rest = (next(words) for _ in kind.words)
            face = {"data": (base + offset or 8, True), "typestr": np.dtype(kind.kind).str, "version": 3}
            face |= {"shape": tuple(rest[: kind.ndim]), "strides": tuple(rest[kind.ndim :])}
            return np.array(types.SimpleNamespace(__array_interface__=face), copy=self.copy)
        if isinstance(kind, Reference):
            if not (address := next(words)):  # a slot that nothing has assigned yet
                return UNKNOWN
            if address in self._identities:
                return Shared(self._identities[address], lambda: self._reference(kind, address))
            return self._seen[address] if address in self._seen else self._reference(kind, address)
        return kind.value if isinstance(kind, Fixed) else UNKNOWN

    def _reference(self, kind: Reference, address: int) -> Any:
        if isinstance(kind, RecordOf):
            record = self._seen[address] = Record()
            layout, record.cls = facts.fields(kind.cell), kind.cls
            words = read_words(address, sum(len(own.words) for _, own in layout))
            self._chain.follow(lambda: record.update({name: self.decode(own, words) for name, own in layout}))
            return record
        if not kind.cell.read:
            return UNKNOWN
        (count, _, start), held = read_words(address, 3), kind.cell.fields.get(ITEM, NOTHING)
        items = self._seen[address] = []
        words = read_words(start, count * len(held.words))
        self._chain.follow(lambda: items.extend([self.decode(held, words) for _ in range(count)]))
        return items


def read_words(address: int, count: int) -> Iterator[int]:
    return iter(struct.unpack(f"{count}q", ctypes.string_at(address, 8 * count)) if count else ())
