"""How kernels are compiled.

Kernels never allocate, so Numba's reference counting is off. Fast-math is off too: results must not
depend on where a row falls in a vectorised loop, and NaN checks must survive.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import overload

from upslope.jit.cache import F, cached

f32: Any = np.float32
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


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


def chosen_by_first(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    """For kernels, a call to the helper that `choose` gives for the class of the first argument, a named tuple."""

    def call(*args: Any) -> Any:
        return choose(type(args[0]))(*args)

    @overload(call, jit_options={"_nrt": False, "forceinline": True, **OPTIONS}, strict=False)  # type: ignore[untyped-decorator]
    def compiled(*args: Any) -> Any:
        chosen = choose(args[0].instance_class)
        return lambda *args: chosen(*args)

    return call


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
