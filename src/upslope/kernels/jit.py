"""How kernels are compiled and cached.

Kernels never allocate, so Numba's reference counting is off. Fast-math is off too: results must not
depend on where a row falls in a vectorised loop, and NaN checks must survive.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import intrinsic as numba_intrinsic

F = TypeVar("F", bound=Callable[..., Any])

f32: Any = np.float32
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = ("interfaces.py", "kernels/*.py", "engines/compiled/*.py", "envs/native/**/*.py")


class _Stopwatch(event.TimingListener):  # type: ignore[misc]
    _duration = 0.0


_compiling = _Stopwatch()
event.register("numba:compiler_lock", _compiling)


def clock() -> float:
    """Seconds on a clock that stands still while Numba compiles or loads code."""
    return time.perf_counter() - _compiling.duration  # type: ignore[no-any-return]


@functools.cache
def _fingerprint() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _SOURCES for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@functools.cache
def _announce() -> None:
    logging.getLogger("upslope").info("Compiling kernels for this processor; later runs reuse them.")


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache misses edits to a callee in another file, so this one is stamped with every source."""

    def _select(self, sig: Any, codegen: Any) -> None:
        """A file to each signature and processor, so that workers compiling at once cannot mix up entries."""
        tag = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()[:12]
        name = f"{self._impl.filename_base}-{tag}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, _fingerprint())

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._select(sig, target_context.codegen())
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig, data.codegen)
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the run
            super().save_overload(sig, data)


def cached(dispatcher: F) -> F:
    with contextlib.suppress(RuntimeError):  # nowhere is writable: compile in every process
        cast(Any, dispatcher)._cache = _Cache(cast(Any, dispatcher).py_func)
    return dispatcher


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(_nrt=False, **OPTIONS, **options)(function)
    # Numba would compile a callee again for every distinct constant that a caller passes.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return cached(_compile(function))


def reduction(function: F) -> F:
    """A kernel whose sums may be regrouped into vector lanes, in an order fixed by the processor."""
    return cached(_compile(function, fastmath={"reassoc"}))


def helper(function: F) -> F:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def inline(function: F) -> F:
    """A helper small enough to dissolve into its caller's loop."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def inline_kernel(function: F) -> F:
    """A kernel small enough to dissolve into a compiled caller's loop."""
    return cached(_compile(function, forceinline=True))


def steady(function: F) -> F:
    """A kernel for a caller whose arguments always have the types of its first call, which are not checked again.

    Numba takes about a microsecond to find the type of each named tuple, which is longer than many kernels run.
    """
    entry = None

    def call(*args: Any) -> Any:
        nonlocal entry
        entry = entry or cast(Any, function).compile(tuple(map(numba.typeof, args)))
        return entry(*args)

    return cast(F, call)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM IR, for what Numba cannot express."""
    return cast(Callable[..., Any], numba_intrinsic(typer))


@intrinsic
def use_widest_vectors(typing: Any) -> Any:
    """Let the calling function's loops use 512-bit registers, which LLVM avoids by default."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return numba.void(), generate
