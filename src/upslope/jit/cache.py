"""Keeping compiled kernels on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numba
from numba.core import caching, compiler_lock, event
from numba.core.runtime import rtsys

from upslope.jit import ahead
from upslope.jit.linking import imports

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# The sources that any kernel may call.
_SHARED = (
    "interfaces.py",
    "objectives.py",
    "jit/*.py",
    "kernels/*.py",
    "engines/compiled/**/*.py",
    "envs/native/stepping.py",
)
# Kernels that the others call only by address, so that an edit to a group recompiles that group alone.
_GROUPS = (
    ("compiler/heap.py", "envs/native/class_block.py"),
    tuple(
        f"envs/native/{name}.py" for name in ("compiled_functions", "generator", "guards", "parameters", "classic/*")
    ),
)


@functools.cache
def _paths(patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))


@functools.cache
def _digest(patterns: tuple[str, ...]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in _paths(patterns))).hexdigest()


@functools.cache
def _fingerprint(file: str) -> str:
    """Of the sources that a kernel in `file` may be built from."""
    return "".join(map(_digest, [_SHARED, *(group for group in _GROUPS if Path(file) in _paths(group))]))


@functools.cache
def _announce() -> None:
    logging.getLogger("upslope").info("Compiling kernels for this processor; later runs reuse them.")


def _seal(path: str, stamp: str, content: bytes) -> bytes:
    """A digest that ties a file's content to its name and to the sources, so that a stale or moved one fails too."""
    return hashlib.sha256(f"{Path(path).name}{stamp}{numba.__version__}".encode() + content).digest()


def _is_whole(path: str, stamp: str) -> bool:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return False
    return data[-32:] == _seal(path, stamp, data[:-32])


class _SealedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Numba would run damaged machine code. These files end in a seal, which unpickling ignores."""

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + _seal(path, self._source_stamp, content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path, self._source_stamp) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name), self._source_stamp) else None


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache misses edits to a callee in another file, so this one is stamped with all of those."""

    claims: contextlib.ExitStack  # a process that misses a kernel waits for any other that is compiling it
    patience = 15.0  # seconds. Once they have run out, as when that one is suspended, none waits again.

    def _select(self, sig: Any, codegen: Any) -> str:
        """A file to each signature and processor, so that workers compiling at once cannot mix up entries."""
        tag = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()[:12]
        name = f"{self._impl.filename_base}-{tag}"
        self._cache_file = _SealedFiles(self.cache_path, name, _fingerprint(self._py_func.__code__.co_filename))
        return os.path.join(self.cache_path, name)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._select(sig, target_context.codegen())
        # Numba's own method first imports all that it can compile, and SciPy, which takes longer than many runs do.
        rtsys.initialize(target_context)
        if compiled := self._load(sig, target_context):
            return compiled
        _announce()
        ahead.missed()
        with event.trigger_event("upslope:compile"), contextlib.suppress(OSError, NotImplementedError):
            try:
                self.claims.enter_context(
                    filelock.FileLock(f"{path}.lock", _Cache.patience).acquire(poll_interval=0.01)
                )
            except filelock.Timeout:
                _Cache.patience = 0
        return self._load(sig, target_context)

    def _load(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig, data.codegen)
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the run
            super().save_overload(sig, data._replace(reload_init=[*data.reload_init, *imports(data)]))


def cached(function: F) -> F:
    dispatcher: Any = function
    try:
        cache = dispatcher._cache = _Cache(dispatcher.py_func)
    except RuntimeError:  # nowhere is writable: compile in every process
        return function
    compile_ = dispatcher.compile

    def compile_claimed(sig: Any) -> Any:
        with compiler_lock.global_compiler_lock, contextlib.ExitStack() as cache.claims:
            return compile_(sig)

    dispatcher.compile = compile_claimed
    return function
