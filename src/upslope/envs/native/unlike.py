"""Finding where two instances of a class differ, as `__init__` left them."""

from __future__ import annotations

import collections
import functools
import gc
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from upslope.compiler import object_graph

_PLAIN = (int, float, complex, str, bytes, np.generic, range, set, frozenset)


def differences(one: Any, other: Any) -> Iterator[str]:
    """The names of the parts that differ, or that cannot be looked into. Generators are seeded for each episode."""
    waiting, seen = collections.deque([("self", one, other)]), dict[int, Any]()
    while waiting:
        name, ours, theirs = waiting.popleft()
        if ours is theirs or id(ours) in seen or issubclass(type(ours), object_graph.GENERATORS):
            continue
        if type(ours) is not type(theirs):
            yield name
        elif (equal := _equal(ours, theirs)) is not None:
            yield from [name] * (not equal)
        else:
            seen[id(ours)], (left, right) = ours, map(_parts, (ours, theirs))
            if left is None or right is None or [step for step, _ in left] != [step for step, _ in right]:
                yield name
            else:
                waiting += [(name + step, x, y) for (step, x), (_, y) in zip(left, right, strict=True)]


def _equal(ours: Any, theirs: Any) -> bool | None:
    """None for what has parts."""
    cls = type(ours)
    if issubclass(cls, _PLAIN):
        return bool(ours == theirs or (ours != ours and theirs != theirs))
    if issubclass(cls, np.ndarray) and ours.dtype != object:
        return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and ours.tobytes() == theirs.tobytes()
    if object_graph.package(cls) == "pandas" and hasattr(cls, "equals"):
        return bool(ours.equals(theirs))
    return bool(ours == theirs) if object_graph.package(cls) in ("datetime", "pathlib") else None


def _parts(thing: Any) -> list[tuple[str, Any]] | None:
    cls = type(thing)
    if object_graph.sealing_hook(cls):
        return []  # compiled code never reads it
    if issubclass(cls, dict):
        return [(f"[{key!r}]" if isinstance(key, _PLAIN) else "[...]", part) for key, part in thing.items()] + [
            (".keys()", key) for key in thing if not isinstance(key, _PLAIN)
        ]
    if issubclass(cls, list | tuple | collections.deque | np.ndarray):
        return [(f"[{index}]", part) for index, part in enumerate(thing.flat if cls is np.ndarray else thing)]
    if cls is types.FunctionType:
        cells = [part for cell in thing.__closure__ or () for part in gc.get_referents(cell)]  # one may be empty
        return [("", part) for part in (thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells)]
    if cls is types.MethodType:
        return [("", thing.__func__), ("", thing.__self__)]
    if cls is functools.partial:
        return [("", thing.func), ("", thing.args), ("", thing.keywords)]
    named = {name: part for name, part in object_graph.attributes(thing).items() if not name.startswith("_np_random")}
    return [(f".{name}", part) for name, part in named.items()] if named or object_graph.is_plain(cls) else None
