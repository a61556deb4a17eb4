"""The objects that exist before the first `reset`: what the instance holds, and the globals that its code names."""

from __future__ import annotations

import collections
import enum
import functools
import gc
import itertools
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from upslope.compiler import hooks
from upslope.compiler.types import MISSING, Constant

CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_SEQUENCES: tuple[Any, ...] = ([], (), range(0), np.zeros(0), "", "\N{DEGREE SIGN}")
CURSORS = tuple(dict.fromkeys(type(iter(items)) for items in _SEQUENCES))
ITERATORS = (*CURSORS, itertools.count, itertools.cycle)  # those whose place can be read without moving it
_DICTS: tuple[dict[Any, Any], ...] = ({}, collections.OrderedDict())
VIEWS = tuple(type(view) for one in _DICTS for view in (one.keys(), one.values(), one.items()))
_LONGEST_NAME = 200
_HOLDERS = frozenset(map(id, (*ITERATORS, *VIEWS, functools.partial, np.random.SeedSequence)))
_ATOMS = frozenset((int, float, bool, str, bytes, type(None), np.float64, np.float32, np.int64))
_ENDS = (type, types.ModuleType, types.FrameType)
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


def is_solver(cls: type) -> bool:
    """SciPy's `ode`, which keeps a state from one call to the next."""
    return cls is getattr(sys.modules.get("scipy.integrate"), "ode", None)


def _is_made_in_c(cls: type) -> bool:
    """Then an instance holds more than its attributes, as those of pybind11 do."""
    made = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    # Python 3.14's streams have fields in C, but no `__new__` of their own.
    has_fields = bool(cls.__flags__ & _IMMUTABLE) and cls.__basicsize__ > object.__basicsize__
    return (made or has_fields) and cls is not types.SimpleNamespace


def _is_plain(cls: type) -> bool:
    if issubclass(cls, gymnasium.Env) or cls is types.SimpleNamespace or cls.__name__ == "Namespace":
        return True
    if cls.__flags__ & _IMMUTABLE or "cython" in cls.__name__ or not package(cls):
        return False
    if any(_is_made_in_c(base) for base in cls.__mro__[:-1]):
        return False
    if issubclass(cls, (Constant, *CONTAINERS, *GENERATORS, enum.Enum, type, str, int, float, np.ndarray)):
        return False
    return not (
        package(cls) in FOREIGN or hooks.is_standard(package(cls)) or cls.__module__.startswith("gymnasium.spaces")
    )


# Whether the instances of a class are their attributes, and its methods are Python to be compiled.
is_plain: Callable[[type], bool] = functools.lru_cache(1024)(_is_plain)


def _sealing_hook(cls: type) -> str | None:
    return hooks.unavoidable(cls, is_plain(cls))


# A method that would run if translation looked at an instance of a class, which it therefore leaves alone.
sealing_hook: Callable[[type], str | None] = functools.lru_cache(1024)(_sealing_hook)


def attributes(thing: Any) -> dict[str, Any]:
    names = (
        name for cls in type(thing).__mro__ for name, x in vars(cls).items() if type(x) is types.MemberDescriptorType
    )
    slots = ((name, hooks.stored(thing, name)) for name in names if not name.startswith("__"))
    return {name: part for name, part in slots if part is not MISSING} | hooks.own_dict(thing)


def owner(thing: Any) -> Any:
    """The object whose memory `thing` uses: itself, unless it is a view of an array."""
    while issubclass(type(thing), np.ndarray):
        base = thing.base
        if base is not None and not issubclass(type(base), np.ndarray):  # as `as_strided` and `frombuffer` leave
            base = base.obj if type(base) is memoryview else hooks.own_dict(base).get("base")
        if not issubclass(type(base), np.ndarray):
            break
        thing = base
    return thing


def _shown(key: Any) -> str:
    if type(key) is tuple:
        return f"({', '.join(map(_shown, key))})"
    return repr(key) if type(key) in _ATOMS else "..."


def _parts(thing: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, dict):
        yield from ((f"[{_shown(key)}]", part) for key, part in thing.items() if type(part) not in _ATOMS)
        yield from ((".keys()", key) for key in thing if type(key) not in _ATOMS)
    elif type(thing) in (*ITERATORS, *VIEWS):
        yield from (("", part) for part in gc.get_referents(thing))
    elif type(thing) is functools.partial:
        yield from ((".args", part) for part in (thing.func, *thing.args, *thing.keywords.values()))
    elif is_solver(type(thing)):
        yield from ((f".{name}", vars(thing)[name]) for name in ("_y", "f_params"))
    elif isinstance(thing, np.ndarray):
        held = enumerate(thing.flat if thing.dtype == object else ())
        yield from ((f".flat[{index}]", part) for index, part in held if type(part) not in _ATOMS)
    elif isinstance(thing, CONTAINERS):
        parts = () if _ATOMS.issuperset(map(type, thing)) else enumerate(thing)
        yield from ((f"[{index}]", part) for index, part in parts if type(part) not in _ATOMS)
    elif is_plain(type(thing)):
        yield from ((f".{name}", part) for name, part in attributes(thing).items())


def _arrays_of(thing: Any) -> list[Any]:
    if type(thing).__name__ not in ("DataFrame", "Series"):
        return [part for part in hooks.own_dict(thing).values() if type(part) is np.ndarray]
    columns = [column for _, column in thing.items()] if thing.ndim == 2 else [thing]
    return [np.asarray(column) for column in columns if isinstance(column.dtype, np.dtype)]


class ObjectGraph:
    """`seeded` is given each environment or space whose generator had to be made, so that this can be undone."""

    def __init__(self, env: Any, seeded: list[Any] | None = None) -> None:
        self.entries: dict[int, Entry] = {}
        self.forms: dict[int, tuple[Any, Any]] = {}  # DataFrames, and their numbers as one array
        self._borrowed: dict[int, tuple[Any, list[Any]]] = {}
        self.env, self._seeded = env, [] if seeded is None else seeded
        if isinstance(env, gymnasium.Env):
            self.generator_of(env.unwrapped)
        self.add(env, "self", shared=False)

    def add(self, thing: Any, name: str, shared: bool) -> None:
        """Enter an object and all that it holds, breadth first so that each has its shortest name."""
        waiting = [(thing, name)] if self.counts(thing) else []
        for thing, name in waiting:
            if id(thing) not in self.entries:
                parts = [(part, name[:_LONGEST_NAME] + step) for step, part in _parts(thing) if self.counts(part)]
                self.entries[id(thing)] = Entry(thing, name, shared, [part for part, _ in parts])
                waiting += parts
            elif shared and not self.entries[id(thing)].shared and thing is not self.env:
                self.entries[id(thing)] = self.entries[id(thing)]._replace(shared=True)
                waiting += [(part, name) for part in self.entries[id(thing)].children]

    def add_closed_over(self, cell: types.CellType, name: str) -> None:
        """What a closure holds is shared, unless the instance holds that closure."""
        if self.counts(cell.cell_contents):
            self.add(cell.cell_contents, name, shared=id(cell) not in self._held)

    @functools.cached_property
    def _held(self) -> dict[int, Any]:
        """All that the instance holds, other than through a class or a module."""
        found, waiting = {id(self.env): self.env}, [self.env]
        for thing in waiting:
            for part in (thing.__closure__ or ()) if type(thing) is types.FunctionType else gc.get_referents(thing):
                if gc.is_tracked(part) and id(part) not in found and not issubclass(type(part), _ENDS):
                    found[id(part)] = part
                    waiting.append(part)
        return found

    def generator_of(self, holder: Any) -> Any:
        """The `np_random` of an environment or a space, which Gymnasium makes on first use."""
        if hooks.stored(holder, "_np_random") is None:
            vars(holder)["_np_random"] = np.random.default_rng()
            self._seeded.append(holder)
        return hooks.stored(holder, "_np_random")

    def borrowed(self, thing: Any) -> list[Any]:
        """The dicts and arrays that a view, a table or an interpolator reads, and that could be changed beneath it."""
        if type(thing) in VIEWS:
            return gc.get_referents(thing)
        if package(type(thing)) not in ("pandas", "scipy"):
            return []
        if id(thing) not in self._borrowed:
            owners = {id(owner(array)) for array in _arrays_of(thing)}
            arrays = (entry.value for entry in self.entries.values() if type(entry.value) is np.ndarray)
            self._borrowed[id(thing)] = (
                thing,
                [one for one in arrays if one.flags.writeable and id(owner(one)) in owners],
            )
        return self._borrowed[id(thing)][1]

    @staticmethod
    def counts(thing: Any) -> bool:
        cls = type(thing)
        if id(cls) in _HOLDERS or is_solver(cls):
            return True
        return not sealing_hook(cls) and (issubclass(cls, (*CONTAINERS, *GENERATORS, np.ndarray)) or is_plain(cls))
