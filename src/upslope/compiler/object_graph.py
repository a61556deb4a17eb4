"""The objects that exist before the first `reset`: what the instance holds, and the globals that its code names."""

from __future__ import annotations

import collections
import enum
import functools
import random
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from upslope.compiler.types import Constant

CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_ATOMS = frozenset((int, float, bool, str, bytes, type(None), np.float64, np.float32, np.int64))
_IMMUTABLE = 1 << 8  # the flag of a class that is written in C
# What these hold is not plain attributes, and what they do is not plain Python.
FOREIGN = frozenset(("numpy", "pandas", "scipy", "torch", "jax", "numba", "matplotlib", "pygame", "sklearn"))


class Entry(NamedTuple):
    value: Any
    name: str  # such as self.robot.position
    shared: bool  # a global or a class attribute, which every copy of the environment sees
    children: list[Any]  # those that could change


def package(thing: Any) -> str:
    return str(getattr(thing, "__module__", None) or "").partition(".")[0]


@functools.cache
def is_standard(module: str) -> bool:
    """Whether a module is Python's own, rather than a user's file of the same name."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return module in sys.stdlib_module_names and (not file or file.startswith(sysconfig.get_path("stdlib")))


def _is_plain(cls: type) -> bool:
    if issubclass(cls, gymnasium.Env) or cls is types.SimpleNamespace or cls.__name__ == "Namespace":
        return True
    if cls.__flags__ & _IMMUTABLE or "cython" in cls.__name__ or not package(cls):
        return False
    if issubclass(cls, (Constant, *CONTAINERS, *GENERATORS, enum.Enum, type, str, int, float, np.ndarray)):
        return False
    return not (package(cls) in FOREIGN or is_standard(package(cls)) or cls.__module__.startswith("gymnasium.spaces"))


# Whether the instances of a class are their attributes, and its methods are Python to be compiled.
is_plain: Callable[[type], bool] = functools.lru_cache(1024)(_is_plain)


def attributes(thing: Any) -> dict[str, Any]:
    names = (
        name for cls in type(thing).__mro__ for name, x in vars(cls).items() if type(x) is types.MemberDescriptorType
    )
    slots = {name: getattr(thing, name) for name in names if not name.startswith("__") and hasattr(thing, name)}
    return slots | getattr(thing, "__dict__", {})


def owner(thing: Any) -> Any:
    """The object whose memory `thing` uses: itself, unless it is a view of an array."""
    while isinstance(thing, np.ndarray) and isinstance(thing.base, np.ndarray):
        thing = thing.base
    return thing


def _parts(thing: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, dict):
        yield from ((f"[{key!r}]", part) for key, part in thing.items() if type(part) not in _ATOMS)
    elif isinstance(thing, CONTAINERS):
        parts = () if _ATOMS.issuperset(map(type, thing)) else enumerate(thing)
        yield from ((f"[{index}]", part) for index, part in parts if type(part) not in _ATOMS)
    elif is_plain(type(thing)):
        yield from ((f".{name}", part) for name, part in attributes(thing).items())


class ObjectGraph:
    def __init__(self, env: Any) -> None:
        self.entries: dict[int, Entry] = {}
        self.forms: dict[int, tuple[Any, Any]] = {}  # DataFrames, and their numbers as one array
        self.env = env
        self.add(env, "self", shared=False)

    def add(self, thing: Any, name: str, shared: bool) -> None:
        """Enter an object and all that it holds, breadth first so that each has its shortest name."""
        waiting = [(thing, name)] if self.counts(thing) else []
        for thing, name in waiting:
            if id(thing) not in self.entries:
                parts = [(part, name + step) for step, part in _parts(thing) if self.counts(part)]
                self.entries[id(thing)] = Entry(thing, name, shared, [part for part, _ in parts])
                waiting += parts
            elif shared and not self.entries[id(thing)].shared and thing is not self.env:
                self.entries[id(thing)] = self.entries[id(thing)]._replace(shared=True)
                waiting += [(part, name) for part in self.entries[id(thing)].children]

    @staticmethod
    def counts(thing: Any) -> bool:
        return isinstance(thing, (*CONTAINERS, *GENERATORS, np.ndarray)) or is_plain(type(thing))
