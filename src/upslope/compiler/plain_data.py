"""Which constants are plain data, on which a pure function runs nobody's code; and how large they are."""

from __future__ import annotations

import collections
import datetime
import enum
import math
import pathlib
import statistics
import types
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.compiler import hooks
from upslope.compiler.object_graph import VIEWS, package
from upslope.compiler.types import MISSING, Constant

OBJECT = 8  # the size of a Python object in a container, where an element of an array has 1
LONGEST_INTEGER = 2**13  # bits

_SCALARS = {bool, float, complex, type(None), type(...), type(NotImplemented), object, np.finfo, np.iinfo}
_SCALARS |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone}
_SCALARS |= {statistics.NormalDist, pathlib.PosixPath, pathlib.WindowsPath, *np.sctypeDict.values()} - {np.void}
_SCALARS -= {np.str_, np.bytes_}
_SEQUENCES: tuple[type, ...] = (list, tuple, set, frozenset, collections.deque, *VIEWS)
_MAPPINGS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
_KINDS = {bool, int, float, complex, str, object, *np.sctypeDict.values()}  # the classes that name a dtype
_KINDS |= {np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger, np.inexact, np.floating}
_CALLABLES = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc, type(np.sum))
_TEXT_HOOKS = hooks.OF_TEXT | {"__new__"}
# NumPy hands over to an object's own `sum` or `size`, and `dict` to its `keys`.
_DELEGATED = frozenset((*dir(np.ndarray), *dir(dict), "_missing_")) - hooks.MAKERS

_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# By name, so that their packages need not be imported.
TABLES = frozenset(("DataFrame", "Series", "Index", "RangeIndex", "DatetimeIndex", "TimedeltaIndex"))
TABLES |= {"StringArray", "ArrowStringArray", "DatetimeArray", "Categorical"}
_OF_TABLES = {"Rolling", "Expanding", "ExponentialMovingWindow", "DataFrameGroupBy", "SeriesGroupBy"}
_OF_TABLES |= {"DatetimeProperties", "TimedeltaProperties"}
_SMALL = {"Timestamp", "Timedelta", "NaTType", "NAType", "StringDtype", "norm_gen"}
_CURVES = {"poly1d", "interp1d", "CubicSpline", "PchipInterpolator", "RegularGridInterpolator"}


def known_name(cls: type) -> str:
    """The name of a class of NumPy, SciPy or pandas, and nothing for any other."""
    return cls.__name__ if package(cls) in ("numpy", "scipy", "pandas") else ""


class Survey:
    """`size` is infinite for what is not plain data. The flags say what was met that only some functions may take."""

    def __init__(self) -> None:
        self.callables = False  # functions or classes, which may be compared but not called
        self.text_hooks = False  # objects that run code when they are formatted or copied
        self.tables = False  # those of pandas, which call whatever is callable
        self._sizes: dict[int, tuple[Any, float]] = {}

    def size(self, thing: Any) -> float:
        """Counting a part as often as it is held, as a function that walks the whole would."""
        if type(thing) in _SCALARS:
            return 1
        if id(thing) not in self._sizes:
            self._sizes[id(thing)] = thing, math.inf  # what holds itself has no end
            self._sizes[id(thing)] = thing, self._measure(thing)
        return self._sizes[id(thing)][1]

    def _parts(self, parts: Collection[Any]) -> float:
        classes = set(map(type, parts))
        if classes <= _SCALARS or (classes == {int} and max(map(int.bit_length, parts)) <= LONGEST_INTEGER):
            return OBJECT * len(parts)
        return OBJECT * len(parts) + sum(map(self.size, parts))

    def _measure(self, thing: Any) -> float:
        cls = type(thing)
        if cls is int:
            return 1 if thing.bit_length() <= LONGEST_INTEGER else math.inf
        if cls in (str, bytes, np.str_, np.bytes_):
            return len(thing) + 1
        if cls is range:
            return OBJECT * min(max((thing.stop - thing.start) // thing.step + 1, 0), 2**64)
        if cls is slice:
            return self._parts((thing.start, thing.stop, thing.step))
        if cls in _SEQUENCES:
            return self._parts(thing)
        if cls in _MAPPINGS:
            self.text_hooks |= cls is collections.defaultdict
            return self._parts(thing.keys()) + self._parts(thing.values())
        if cls in (np.ndarray, np.memmap):
            return self._parts(thing.ravel()) if thing.dtype.hasobject else thing.size * max(thing.itemsize // 8, 1)
        if issubclass(cls, np.dtype | Constant) or (package(cls) == "upslope" and hooks.is_known(cls.__module__)):
            return 1
        if issubclass(cls, (type, *_CALLABLES)) or cls is types.MethodType:
            return self._callable(thing)
        if issubclass(cls, enum.Enum) or (issubclass(cls, tuple) and hooks.lookup(cls, "_fields") is not MISSING):
            return self._named(thing)
        if cls in _SPACES:
            return 1 + math.prod(thing.shape)
        return self.size(thing.spaces) if cls in (spaces.Dict, spaces.Tuple) else self._of_package(thing)

    def _callable(self, thing: Any) -> float:
        if hooks.hooks_of(type(thing)) or (
            issubclass(type(thing), type) and "__subclasshook__" in hooks.hooks_of(thing)
        ):
            return math.inf
        self.callables |= type(thing) is not type or thing not in _KINDS
        return 1

    def _named(self, thing: Any) -> float:
        """An enum's member or a named tuple, whose class is the user's."""
        own = hooks.hooks_of(type(thing))
        self.text_hooks |= bool(own & _TEXT_HOOKS)
        if any(hooks.is_special(name) or name in _DELEGATED for name in own - _TEXT_HOOKS):
            return math.inf
        return self._parts(thing) if isinstance(thing, tuple) else 1

    def _of_package(self, thing: Any) -> float:
        name = known_name(type(thing))
        if name in _SMALL:
            return 1
        if name in _CURVES:
            return 1 + sum(part.size for part in hooks.own_dict(thing).values() if type(part) is np.ndarray)
        if name in _OF_TABLES:
            return self.size(hooks.own_dict(thing).get("obj", hooks.own_dict(thing).get("_parent")))
        if name not in TABLES:
            return math.inf
        self.tables, size = True, thing.size + sum(map(self.size, thing.axes if hasattr(type(thing), "axes") else ()))
        if name == "DataFrame":
            mixed = (place for place, dtype in enumerate(thing.dtypes) if dtype.kind == "O")
            return size + sum(self.size(thing.iloc[:, place]) for place in mixed)  # type: ignore[no-any-return]
        if thing.dtype.name == "category":
            return size + self.size(thing.dtype.categories)  # type: ignore[no-any-return]
        return size + (self._parts(np.asarray(thing)) if thing.dtype.name == "object" else 0)  # type: ignore[no-any-return]


def is_plain_data(thing: Any) -> bool:
    return Survey().size(thing) < math.inf
