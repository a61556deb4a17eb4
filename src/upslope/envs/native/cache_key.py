"""A name for a NativeEnv's compiled code, which changes with anything that the code was built from."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

_LARGEST = 100_000  # bytes of a global array; Numba points to a larger one, by an address that does not last


class _UnknownError(Exception):
    pass


def stamp(*things: Any) -> str | None:
    """None if something is of a kind whose changes would go unseen, or that a later process could not find."""
    try:
        return hashlib.sha256(repr(list(_describe(things, set(), ()))).encode()).hexdigest()[:24]
    except _UnknownError:
        return None


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part))]


def _describe(thing: Any, seen: set[Any], names: Any) -> Iterator[Any]:
    """`names` are those in the code that refers to `thing`: it can reach no other attributes of a module."""
    home = getattr(thing, "__name__", "") if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    parts: Any = ()
    if thing is None or thing is ... or isinstance(thing, int | float | complex | str | bytes | np.generic | np.dtype):
        yield type(thing).__name__, repr(thing)
    elif isinstance(thing, np.ndarray) and thing.nbytes <= _LARGEST and not thing.dtype.hasobject:
        yield thing.dtype.descr, thing.shape, thing.strides, thing.tobytes()
    elif isinstance(thing, tuple | frozenset | dict):
        yield getattr(thing, "_fields", len(thing))
        parts = (
            thing.items() if isinstance(thing, dict) else sorted(thing, key=repr) if type(thing) is frozenset else thing
        )
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_argcount, thing.co_filename, list(thing.co_lines())
        parts = thing.co_consts
    elif isinstance(thing, np.ufunc) or str(home).partition(".")[0] in ("numpy", "math", "builtins", "upslope"):
        yield home, getattr(thing, "__qualname__", getattr(thing, "__name__", "")), np.__version__
    elif (key := (id(thing), tuple(names))) in seen:
        yield getattr(thing, "__name__", "")
    elif isinstance(thing, ModuleType):
        seen.add(key)
        parts = [(name, vars(thing)[name]) for name in names if name in vars(thing)]
    elif inspect.isfunction(function := getattr(thing, "py_func", thing)):
        if function.__module__ not in sys.modules:  # Numba imports it by name to load cached code
            raise _UnknownError
        seen.add(key)
        yield (
            function.__module__,
            repr(getattr(thing, "targetoptions", None)),
            repr(getattr(thing, "_can_compile", True) or thing.signatures),
        )
        names, cells = _names(function.__code__), [cell.cell_contents for cell in function.__closure__ or ()]
        used = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
        parts = function.__code__, function.__defaults__, *cells, *used
    else:
        raise _UnknownError
    for part in parts:
        yield from _describe(part, seen, names)
