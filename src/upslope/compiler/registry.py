"""How `library/` tells translation what its functions and classes stand for."""

from __future__ import annotations

import collections
import datetime
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from upslope.compiler import hooks
from upslope.compiler.costs import Cost
from upslope.compiler.object_graph import ObjectGraph, is_plain, package, sealing_hook
from upslope.compiler.types import kind_of

T = TypeVar("T")

LIBRARY = "upslope.compiler.library"
REPLACEMENTS: dict[Any, Any] = {}  # for a function or a constructor, what is translated in its place
METHODS: dict[Any, type] = {}  # for a class, the one that holds its methods
ORIGINALS: dict[type, type] = {}  # for a stand-in, the class that `isinstance` should see
NAMES: dict[type, str] = {}  # the same, by module and name
FOLDED: dict[int, Cost] = {}  # by id, the cost of each of the library's functions that runs as Python
DICTS = (dict, collections.OrderedDict)
_STAND_INS: dict[Any, Any] = {}
_MOST_FIELDS = 64


class Primitive:
    """A function that writes instructions itself. It is given the context, then its arguments as values."""

    def __init__(self, function: Callable[..., Any], splits: bool) -> None:
        self.function, self.splits, self.signature = function, splits, inspect.signature(function)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)


def primitive(function: Callable[..., Any]) -> Any:
    """A primitive that never meets a union: it is translated once for each option."""
    return Primitive(function, splits=True)


def whole_primitive(function: Callable[..., Any]) -> Any:
    """A primitive that takes unions as they are."""
    return Primitive(function, splits=False)


def folded(cost: Cost) -> Callable[[T], T]:
    """For a pure function of constants, which runs as Python during translation."""

    def register(function: T) -> T:
        FOLDED[id(function)] = cost
        return function

    return register


def replaces(*originals: Any) -> Callable[[T], T]:
    def register(function: T) -> T:
        REPLACEMENTS.update(dict.fromkeys(originals, function))
        return function

    return register


def methods_of(*classes: Any) -> Callable[[type[T]], type[T]]:
    """For the classes whose data translation holds itself: lists, arrays, numbers."""

    def register(holder: type[T]) -> type[T]:
        METHODS.update(dict.fromkeys(classes, holder))
        return holder

    return register


def stands_for(*classes: Any) -> Callable[[type[T]], type[T]]:
    """For a class that replaces others whole. Its `of` makes one from an original, or gives None if it cannot.

    A class of another package is given by name, such as "pandas.Series", so that the package need not be imported.
    """

    def register(stand_in: type[T]) -> type[T]:
        _STAND_INS.update(dict.fromkeys(classes, stand_in))
        if isinstance(classes[0], type):
            ORIGINALS[stand_in] = classes[0]
        else:
            NAMES[stand_in] = classes[0]
        return stand_in

    return register


def described(what: str, advice: str) -> Callable[[type[T]], type[T]]:
    """For a named tuple that stands for something else: the words with which what it lacks is refused."""

    def register(stand_in: type[T]) -> type[T]:
        stand_in.DESCRIBED = what, advice  # type: ignore[attr-defined]
        return stand_in

    return register


def original(cls: type) -> type:
    """The class that a stand-in stands for. Any other is itself."""
    module, _, name = NAMES.get(cls, "").rpartition(".")
    return getattr(sys.modules[module], name) if name else ORIGINALS.get(cls, cls)


def replacement(function: Any) -> Any:
    home = "ufunc" if isinstance(function, np.ufunc) else package(function)
    if isinstance(function, types.FunctionType) and not hooks.is_known(function.__globals__.get("__name__")):
        home = ""  # a wrapper of the user's, which may have taken the name of what it wraps
    return REPLACEMENTS.get(function) or REPLACEMENTS.get(f"{home}.{getattr(function, '__name__', '')}")


def methods(cls: type) -> type | None:
    return METHODS.get(cls) or METHODS.get(f"{package(cls)}.{cls.__name__}")


def stand_in(cls: type) -> Any:
    if package(cls) == "scipy":
        return _STAND_INS.get(f"{cls.__module__.partition('._')[0]}.{cls.__name__}")
    return _STAND_INS.get(f"pandas.{cls.__name__}" if package(cls) == "pandas" else cls)


def is_sequence(cls: type) -> bool:
    """A list or a tuple, other than the named tuples that stand for the objects of pandas."""
    return issubclass(cls, list | tuple) and not cls.__module__.startswith(LIBRARY)


def is_field_name(key: Any) -> bool:
    counted = (int, tuple, frozenset, datetime.date, datetime.timedelta)
    return not (sealing_hook(type(key)) or kind_of(key) or isinstance(key, counted) or is_plain(type(key)))


def form(thing: Any, object_graph: ObjectGraph, hashed: bool = False) -> Any:
    """An object as compiled code holds it: a record of its own, or a stand-in. None if it can only be pointed to."""
    cls = type(thing)
    if cls in DICTS and not hashed and len(thing) <= _MOST_FIELDS and all(map(is_field_name, thing)):
        return dict(thing)
    if not (replacement := stand_in(cls)):
        return thing if is_plain(cls) and thing is not object_graph.env else None
    if package(cls) != "pandas":
        return replacement.of(thing)
    if id(thing) not in object_graph.forms:
        object_graph.forms[id(thing)] = thing, replacement.of(thing)
    return object_graph.forms[id(thing)][1]


def parts(thing: Any, cls: type, expected: Sequence[Any], object_graph: ObjectGraph) -> Any:
    """An object as the named tuple `cls`, if it fits. `expected` has those of its items that are part of its type."""
    if package(type(thing)) != "pandas" or not hasattr(cls, "of"):
        return cls.of(thing) if stand_in(type(thing)) is cls else thing
    known = object_graph.forms.get(id(thing), (None, None))[1]
    try:
        return known if type(known) is cls else cls.of(thing, *expected)
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
