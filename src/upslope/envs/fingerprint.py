"""Checksums of the user's simulator, to tell later whether it is still the same one. None of its code is run.

Code is taken without its comments and layout, and only as far as the environment's classes reach: an edit to a rule
or a training script in the same file is no change. Data is the numbers that a new copy holds.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import inspect
import linecache
import numbers
import sys
import sysconfig
import textwrap
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from upslope.envs.source import core
from upslope.gym_wrappers import layers

Checksums: TypeAlias = dict[str, str]  # by the name of a class, a function, a global or an attribute

_DEPTH, _MOST_ITEMS = 3, 100_000  # of containers and objects inside an attribute
_FOR_DISPLAY = ("render", "close", "__repr__", "__str__")


class _Global(NamedTuple):
    name: str
    module: str


def code_checksums(env: Any) -> Checksums:
    """Of the classes of `env` and its wrappers, and of what they name, but for what was installed."""
    holders = [*layers(env), core(env)]
    waiting: list[Any] = [type(holder) for holder in holders]
    waiting += [value for holder in holders for value in _attributes(holder).values()]
    found: dict[str, list[str]] = {}
    seen: dict[object, Any] = {}  # it holds each thing too, so that no id is reused
    while waiting:
        thing = waiting.pop()
        if (key := thing if isinstance(thing, _Global) else id(thing)) not in seen:
            seen[key] = thing
            for name, tree, module in _definitions(thing, waiting):
                found.setdefault(name, []).append(ast.unparse(tree))
                waiting += _named(tree, module)
    return {name: _checksum("\n".join(sorted(set(texts))).encode()) for name, texts in found.items()}


def data_checksums(env: Any) -> Checksums:
    """Of each attribute that holds numbers. Text is left out: it may be a secret, or a path that differs by machine."""
    found: dict[str, bytes] = {}
    for holder in {id(holder): holder for holder in (*layers(env), core(env))}.values():
        for name, value in _attributes(holder).items():
            if not name.startswith("_np_random") and (data := b"".join(_numbers(value, _DEPTH))):
                found[name] = found.get(name, b"") + data
    return {name: _checksum(data) for name, data in found.items()}


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def _attributes(holder: Any) -> dict[str, Any]:
    return {
        name: value for name, value in getattr(holder, "__dict__", {}).items() if name not in ("env", "_saved_kwargs")
    }


def _numbers(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, numbers.Real | np.bool_):
        yield str(value).removesuffix(".0").encode()
    elif isinstance(value, np.ndarray):
        yield _checksum(value.tobytes()).encode() if value.dtype.kind in "biufc" else b""
    elif type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy") and depth:
        for column in (column for _, column in value.items()) if value.ndim == 2 else [value]:
            yield from _numbers(column.to_numpy(), 0)
    elif depth and isinstance(value, list | tuple | dict) and len(value) <= _MOST_ITEMS:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _numbers(part, depth - 1)
    elif depth and _is_users(type(value)):
        yield from _numbers(_attributes(value), depth - 1)


@functools.cache
def _libraries() -> tuple[Path, ...]:
    return *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")), Path(__file__).parents[1]


def _is_users(thing: Any) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", None) or "")
    if (file := getattr(module, "__file__", None)) is None:
        return module is not None and module.__name__ == "__main__"  # a notebook
    return not ("site-packages" in Path(file).parts or any(map(Path(file).is_relative_to, _libraries())))


def _definitions(thing: Any, waiting: list[Any]) -> Iterator[tuple[str, ast.AST, dict[str, Any]]]:
    """The syntax that defines `thing`, with the globals that it reads. What else it leads to joins `waiting`."""
    if isinstance(thing, _Global):
        yield from ((thing.name, tree, vars(sys.modules[thing.module])) for tree in _assignments(thing))
    elif inspect.isclass(thing) and _is_users(thing):
        waiting += thing.__mro__[1:]
        members = (member for name, member in vars(thing).items() if name not in _FOR_DISPLAY)
        waiting += [getattr(member, "fget", member) for member in members if callable(getattr(member, "fget", member))]
        with contextlib.suppress(OSError, TypeError, SyntaxError):  # a notebook has the source of functions alone
            for line in _parsed(thing).body:
                if isinstance(line, ast.Assign | ast.AnnAssign):
                    yield thing.__name__, line, vars(sys.modules[thing.__module__])
    elif inspect.isfunction(thing) and _is_users(thing):
        with contextlib.suppress(OSError, SyntaxError):  # a lambda's line may not parse alone
            tree = _parsed(thing)
            if isinstance(tree, ast.FunctionDef):
                tree.body = tree.body[bool(ast.get_docstring(tree)) :]
                yield thing.__qualname__.rpartition("<locals>.")[2], tree, thing.__globals__
    elif not isinstance(thing, ModuleType) and _is_users(type(thing)):
        waiting.append(type(thing))
    elif callable(thing):  # a decorator, such as staticmethod, functools.cache or numba.njit
        waiting += [
            inner for name in ("__wrapped__", "py_func") if (inner := inspect.getattr_static(thing, name, None))
        ]
        waiting += [thing.__func__] if isinstance(thing, staticmethod | classmethod) else []


def _parsed(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _named(tree: ast.AST, module: dict[str, Any]) -> Iterator[Any]:
    """The globals that some code names, also as attributes of the user's other modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            name, home = node.id, module
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = module.get(node.value.id)
            name, home = node.attr, vars(owner) if isinstance(owner, ModuleType) and _is_users(owner) else {}
        else:
            continue
        if name in home and not isinstance(home[name], ModuleType):
            yield home[name]
            if not callable(home[name]):
                yield from (_Global(name, each) for each in _homes(name, home))


def _homes(name: str, module: dict[str, Any]) -> list[str]:
    """The module that has a global, and the user's others from which it may have been imported."""
    file = module.get("__file__")
    lines = _syntax("".join(linecache.getlines(file))).body if file else []
    sources = [
        line for line in lines if isinstance(line, ast.ImportFrom) and {name, "*"} & {x.name for x in line.names}
    ]
    names = [importlib.util.resolve_name("." * x.level + (x.module or ""), module.get("__package__")) for x in sources]
    loaded = [each for each in (module["__name__"], *names) if each in sys.modules]
    return [each for each in loaded if _is_users(sys.modules[each]) and name in vars(sys.modules[each])]


def _assignments(variable: _Global) -> Iterator[ast.AST]:
    """The lines that set a global. Its value would not do, since that may change as the program runs."""
    module = vars(sys.modules[variable.module])
    if "__file__" not in module:  # a notebook has no such lines to read
        value = module[variable.name]
        yield from [ast.Constant(value)] if type(value) is float else []
        return
    for line in _syntax("".join(linecache.getlines(module["__file__"]))).body:
        if isinstance(line, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            if any(
                isinstance(node, ast.Name) and node.id == variable.name for each in targets for node in ast.walk(each)
            ):
                yield line


_syntax = functools.lru_cache(8)(ast.parse)
