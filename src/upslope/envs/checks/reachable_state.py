"""What an environment's Python code can reach: attributes, class attributes, globals and closures."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"gymnasium", "numba", "numpy", "pandas", "scipy", "torch", "upslope"}
_LIBRARIES |= {"Box2D", "matplotlib", "mujoco", "pygame", "_pytest"}  # which rewrites asserts to name its own code
_MOST_THINGS, _MOST_ITEMS = 1000, 64  # in all, and of one container
_FEW_ITEMS = 16  # a container with more waits, so that a large table cannot crowd out all else
_NUMBERS = (int, float, np.number, np.bool_)
_CONTAINERS = (dict, list, tuple, collections.deque)
_HOLDERS = (gymnasium.Env, gymnasium.vector.VectorEnv, types.SimpleNamespace)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def walk(env: Any) -> Iterator[tuple[str, Any]]:
    """Things, by the names that lead to them. Nearer ones come first."""
    waiting, seen = collections.deque([("self", getattr(env, "unwrapped", env)), ("env", env)]), {}
    later: collections.deque[tuple[str, Any]] = collections.deque()
    for _ in range(_MOST_THINGS):
        if not (queue := waiting or later):
            break
        name, thing = queue.popleft()
        kind = type(thing)  # isinstance would run a proxy's code
        if issubclass(kind, (*_NUMBERS, np.ndarray)):
            yield name, thing
        elif id(thing) not in seen:
            seen[id(thing)] = thing  # held, so that its id is not used again
            yield name, thing
            with contextlib.suppress(Exception):  # an object that cannot be looked into must not stop a run
                table = issubclass(kind, _CONTAINERS) and len(thing) > _FEW_ITEMS
                (later if table else queue).extend(_inside(name, thing))


def snapshot(env: Any) -> dict[str, Any]:
    """Numbers, and the start of each array."""
    found: dict[str, Any] = {}
    for name, thing in walk(env):
        if issubclass(type(thing), _NUMBERS):
            found.setdefault(name, thing)
        elif issubclass(type(thing), np.ndarray) and thing.dtype.kind in "biuf":
            found.setdefault(name, np.asarray(thing).flat[:_MOST_ITEMS])
    return found


def functions(env: Any) -> list[types.FunctionType]:
    """The user's functions that `reset` and `step` may call."""
    found = (thing for _, thing in walk(env) if type(thing) is types.FunctionType)
    return [each for each in found if _is_users(each.__module__) and each.__name__ not in ("__init__", "render")]


def codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes(constant)


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _inside(name: str, thing: Any) -> Iterator[tuple[str, Any]]:
    kind = type(thing)
    if issubclass(kind, GENERATORS):
        return
    if issubclass(kind, _CONTAINERS):
        yield f"len({name})", len(thing)
        items = dict.items(thing) if issubclass(kind, dict) else enumerate(thing)
        yield from [(f"{name}[{key!r}]", item) for key, item in itertools.islice(items, _MOST_ITEMS)]
    elif kind is types.FunctionType:
        yield from named_by(thing) if _is_users(thing.__module__) else ()
    elif kind is types.MethodType:
        yield from ((name, thing.__self__), (name, thing.__func__))
    elif kind in (staticmethod, classmethod, property):
        yield name, thing.fget if kind is property else thing.__func__
    elif kind is functools.partial or kind is functools._lru_cache_wrapper:
        yield from ((name, getattr(thing, part, None)) for part in ("func", "args", "keywords", "__wrapped__"))
    elif issubclass(kind, type):
        for owner in (each for each in thing.__mro__ if _is_users(each.__module__)):
            yield from [(f"{owner.__name__}.{key}", part) for key, part in vars(owner).items() if type(part) is not str]
    elif kind.__name__ == "Tensor" and kind.__module__ == "torch":
        yield name, thing.detach().numpy()
    elif issubclass(kind, gymnasium.Space):
        yield f"{name}.np_random", vars(thing).get("_np_random")
        yield f"{name}.spaces", vars(thing).get("spaces")
    elif _is_users(kind.__module__) or issubclass(kind, _HOLDERS):
        yield name, kind
        yield from [(f"{name}.{key}", part) for key, part in (vars(thing) if kind.__dictoffset__ else {}).items()]
        for key, slot in vars(kind).items():
            if type(slot) is types.MemberDescriptorType:
                yield f"{name}.{key}", getattr(thing, key, None)


def named_by(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    names = _names(function.__code__)
    outer = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            outer[name] = cell.cell_contents
    for name, thing in outer.items():
        if type(thing) is not types.ModuleType or not _is_users(thing.__name__):
            yield name, thing
        else:
            yield from [(f"{name}.{key}", vars(thing)[key]) for key in names if key in vars(thing)]


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> list[str]:
    return [name for each in codes(code) for name in each.co_names]
