"""Checksums of the user's simulator, to tell later whether it is still the same one. None of its code is run.

Code is taken without its comments and layout, and only as far as the environment reaches: an edit to a rule or a
training script in the same file is no change. Data is the numbers that a copy holds, or that its code looks up.
"""

from __future__ import annotations

import ast
import functools
import itertools
import numbers
import os
import time
import types
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import psutil

from upslope.envs.source import core
from upslope.envs.user_code import Definition, attributes, definitions, is_users, lookups
from upslope.gym_wrappers import layers

Checksums: TypeAlias = dict[str, str]  # by the name of a class, a function, a global or an attribute

_DEPTH, _MOST_ITEMS = 3, 100_000  # of containers and objects inside an attribute
# Calls whose results differ from process to process, and those that read from outside the program.
_PASSING = {"getpid", "getppid", "get_ident", "get_native_id", "getsockname", "id", "hash", "uuid1", "uuid4", "urandom"}
_PASSING |= {
    "now",
    "utcnow",
    "today",
    "time",
    "time_ns",
    "monotonic",
    "monotonic_ns",
    "perf_counter",
    "perf_counter_ns",
}
_PASSING |= {"process_time", "current_process"}
_OUTSIDE = ("open", "load", "read", "getenv", "genfromtxt", "fromfile")


class Fingerprint:
    """Of a new environment, and of the functions that made it."""

    def __init__(self, env: Any, makers: list[Any]) -> None:
        held = [value for holder in _holders(env) for value in attributes(holder).values()]
        seen: dict[object, Any] = {}
        self._own = definitions([*map(type, _holders(env)), *held], seen)
        self._making = definitions(makers, seen)
        self._passing = _passing(self._own + self._making)
        self._held = [value for x in _holders(env) if is_users(type(x)) for value in _settings(x)]

    def code(self) -> Checksums:
        """Of the classes of the environment and its wrappers, and of what they name, but for what was installed."""
        return _code(self._own)

    def inputs(self, of_makers: bool) -> Checksums:
        """Of its makers' code, and of the numbers that its code finds in globals and closures.

        Those that its makers find include settings of the run, such as a seed, so a copy's data says it better.
        """
        found = {"the function that makes it" if x == "<lambda>" else x: y for x, y in _code(self._making).items()}
        looked_up = lookups(self._own + self._making * of_makers, self._own + self._making)
        values = [(f"the value of {name}", value) for name, root, value in looked_up if root not in self._passing]
        return found | _data(values)

    def data(self, env: Any) -> Checksums:
        """Of each attribute that holds numbers. Text is left out: it may be a secret, or a path on this machine."""
        pairs = (pair for holder in _holders(env) for pair in attributes(holder).items())
        return _data([pair for pair in pairs if not pair[0].startswith("_np_random")], self._passing)

    def says_too_little(self) -> bool:
        """Whether the simulator may depend on what has no checksum: text, a file or an environment variable."""
        nodes = [node for each in self._own for node in ast.walk(each.tree)]
        words = [_word(node.func) for node in nodes if isinstance(node, ast.Call)]
        words += ["getenv" for node in nodes if _word(node) == "environ"]
        values = [*self._held, *(value for _, _, value in lookups(self._own, self._own))]
        return any(word.startswith(_OUTSIDE) for word in words) or any(_has_text(x, _DEPTH) for x in values)


def _holders(env: Any) -> list[Any]:
    return list({id(holder): holder for holder in (*layers(env), core(env))}.values())


def _settings(holder: Any) -> list[Any]:
    return [value for name, value in attributes(holder).items() if name not in ("metadata", "render_mode")]


def _code(found: list[Definition]) -> Checksums:
    texts: dict[str, set[str]] = {}
    for each in found:
        texts.setdefault(each.name, set()).add(ast.unparse(each.tree))
    return {name: _checksum("\n".join(sorted(lines)).encode()) for name, lines in texts.items()}


def _data(values: list[tuple[str, Any]], without: Collection[str] = ()) -> Checksums:
    found: dict[str, bytes] = {}
    for name, value in values:
        if data := b"".join(_numbers(value, _DEPTH, without)):
            found[name] = found.get(name, b"") + data
    passing = {name for name, value in values if name in without or _holds_passing(value)}
    return {name: _checksum(data) for name, data in found.items() if name not in passing}


def _passing(found: list[Definition]) -> set[str]:
    """The names of the variables, attributes and functions that stand for the time, the process id and the like."""
    flows: list[tuple[set[str], set[str]]] = []
    for each in found:
        for node in ast.walk(each.tree):
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.Return) and node.value:
                targets = getattr(node, "targets", [getattr(node, "target", None)])
                names = {_word(x) for target in targets for x in getattr(target, "elts", [target])}
                calls = {_word(x.func) for x in ast.walk(node.value) if isinstance(x, ast.Call)}
                sources = {_word(x) for x in ast.walk(node.value)} | ({"()"} if calls & _PASSING else set())
                flows.append((sources, (names - {""}) or {each.name.rpartition(".")[2]}))
    passing = {"()"}
    while more := {name for sources, names in flows if sources & passing for name in names} - passing:
        passing |= more
    return passing


def _word(node: Any) -> str:
    return _word(node.value) if isinstance(node, ast.Subscript) else getattr(node, "id", getattr(node, "attr", ""))


def _holds_passing(value: Any) -> bool:
    """The process id, or a time since the process began, which may have come from code that is not read."""
    if isinstance(value, dict):
        return any(_holds_passing(part) for part in itertools.islice(value.values(), 64) if not isinstance(part, dict))
    if isinstance(value, int | float) and 1 < value < 1e20:
        moments = (value / unit for unit in (1, 1e3, 1e6, 1e9))
        return value == os.getpid() or any(_began() - 2 <= moment <= time.time() + 2 for moment in moments)
    return False


@functools.cache
def _began() -> float:
    return psutil.Process().create_time()


def _has_text(value: Any, depth: int) -> bool:
    if isinstance(value, str | os.PathLike):
        return True
    return bool(depth) and any(_has_text(part, depth - 1) for part in _parts(value, ()))


def _parts(value: Any, without: Collection[str]) -> Iterable[Any]:
    if isinstance(value, list | tuple | dict):
        return () if len(value) > _MOST_ITEMS else value.values() if isinstance(value, dict) else value
    if is_users(type(value)) or isinstance(value, types.SimpleNamespace):
        return [part for name, part in attributes(value).items() if name not in without]
    return ()


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def _numbers(value: Any, depth: int, without: Collection[str]) -> Iterator[bytes]:
    if isinstance(value, numbers.Real | np.bool_):
        yield str(value).removesuffix(".0").encode()
    elif isinstance(value, np.ndarray):
        yield _checksum(value.tobytes()).encode() if value.dtype.kind in "biufc" else b""
    elif type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy") and depth:
        for column in (column for _, column in value.items()) if value.ndim == 2 else [value]:
            yield from _numbers(column.to_numpy(), 0, without)
    elif depth:
        for part in _parts(value, without):
            yield from _numbers(part, depth - 1, without)
