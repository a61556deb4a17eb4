"""Stopping compiled environments before they fill the memory, and finding which part of their state is to blame."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from upslope.compiler import facts, registry
from upslope.compiler.layout import read_words
from upslope.compiler.translate.context import Context
from upslope.compiler.types import ITEM, NOTHING, ArrayOf, ListOf, RecordOf, TupleOf, Type, Union
from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.ram import check_ram

_SAMPLES = 4  # of the environments, and of a list's items
_DEEPEST, _MOST_BLOCKS = 100, 20_000  # to follow from one field

_used: dict[int, int] = {}  # bytes, by the address of each heap in this process that has grown large


def _is_short(heap: int, used: int) -> int:
    """Whether there would be no room to collect, which copies what the heaps hold."""
    _used[heap] = used
    total = sum(list(_used.values()))
    try:
        check_ram(3 * total, "n_envs")
    except UsageError:
        return True
    return bool(2 * total > psutil.virtual_memory().available)


_callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(_is_short)
IS_SHORT = ctypes.cast(_callback, ctypes.c_void_p).value or 0  # the address that `heap` calls


def forget(heap: int) -> None:
    _used.pop(heap, None)


class _Part(NamedTuple):
    size: float  # bytes
    path: str  # from the field down to the container that holds most of them
    items: int = 0


class _Scales:
    """Estimates what a value holds, from a few items of each list."""

    def __init__(self, c: Context, constants: dict[int, int]) -> None:
        self._c, self._constants, self._seen = c, constants, set[int]()

    def weigh(self, kind: Type, words: Sequence[int], depth: int = 0) -> _Part:
        if isinstance(kind, Union | TupleOf):  # the options that are not in use are zero
            parts = kind.options if isinstance(kind, Union) else kind.items
            return self._whole([("", part) for part in parts], iter(words[isinstance(kind, Union) :]), depth)
        if "p" not in kind.words or not words[0] or words[0] in self._seen or words[0] in self._constants:
            return _Part(0, "")
        if depth > _DEEPEST or len(self._seen) > _MOST_BLOCKS:
            return _Part(math.inf if depth > _DEEPEST else 0, "")  # a chain of objects with no end in sight
        self._seen.add(words[0])
        if isinstance(kind, ArrayOf):
            return _Part(kind.itemsize * math.prod(words[2 : 2 + kind.ndim]), "")
        if isinstance(kind, ListOf):
            return self._list(kind, words[0], depth + 1)
        assert isinstance(kind, RecordOf)
        step = "" if kind.cls in registry.ORIGINALS else "[{!r}]" if kind.cls is dict else ".{}"
        fields = [(step.format(name), held) for name, held in facts.fields(kind.cell)]
        count = sum(len(held.words) for _, held in fields)
        whole = self._whole(fields, read_words(words[0], count), depth + 1)
        return whole._replace(size=whole.size + 8 * count)

    def _whole(self, fields: list[tuple[str, Type]], words: Iterator[int], depth: int) -> _Part:
        parts = [
            (step, self.weigh(held, list(itertools.islice(words, len(held.words))), depth)) for step, held in fields
        ]
        step, largest = max(parts, key=lambda pair: pair[1].size, default=("", _Part(0, "")))
        path = "" if math.isinf(largest.size) else step + largest.path
        return _Part(sum(part.size for _, part in parts), path, largest.items)

    def _list(self, kind: ListOf, address: int, depth: int) -> _Part:
        (count, _, start), held = read_words(address, 3), kind.cell.fields.get(ITEM, NOTHING)
        width = len(held.words) if ITEM in kind.cell.read else 0
        places = range(0, count if width else 0, count // _SAMPLES + 1)
        parts = [self.weigh(held, list(read_words(start + 8 * width * n, width)), depth) for n in places]
        size = count * (8 * width + sum(part.size for part in parts) / max(len(parts), 1))
        return _Part(size, "", max([count, *(part.items for part in parts)]))


def blame(c: Context, constants: dict[int, int], rows: Array, used: int) -> RunError | None:
    """Name the field that holds the most. None if the state, whose `rows` these are, is little of the `used` bytes."""
    sampled = rows[:: len(rows) // _SAMPLES + 1].tolist()
    weighed = [
        (_Scales(c, constants).weigh(slot.type, row[start : start + len(slot.type.words)]), slot)
        for slot, start in c.offsets.items()
        for row in sampled
    ]
    part, slot = max(weighed, key=lambda pair: pair[0].size, default=(_Part(0, ""), None))
    if not slot or part.size * len(rows) < used / 50:
        return None
    name, size = slot.name + part.path, min(part.size * len(rows), used)
    start = f"memory is running out, and the compiled class keeps about {size / 1e6:,.0f} MB in {name}"
    if not (part.items or math.isinf(part.size)):
        return RunError(f"{start}, over {len(rows):,} copies. Make it smaller, or lower n_envs")
    reached = f", which has grown to {part.items:,} items in one copy" if part.items else ""
    return RunError(f"{start}{reached}. Empty it in reset, or keep only its end, as deque(maxlen=...) does")
