"""How kernels are compiled.

Kernels never allocate, so Numba's reference counting is off. Fast-math is off too: results must not
depend on where a row falls in a vectorised loop, and NaN checks must survive.

With UPSLOPE_CHECKS=1, as in the tests, kernels check every index. They give the same bits, more slowly.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.typeconv import Conversion
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import overload

from upslope.jit.cache import F, cached
from upslope.jit.linking import HelperPipeline, KernelPipeline, export
from upslope.jit.probes import Probes

f32: Any = np.float32
OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
CHECKED = os.environ.get("UPSLOPE_CHECKS") == "1"


def _compile(function: F, checked: bool = CHECKED, **options: Any) -> F:
    if checked:
        function.__qualname__ += "_checked"  # which names its files in the cache
    options.setdefault("forceinline", False)  # or Numba takes it from whichever caller is compiled first
    options.setdefault("pipeline_class", KernelPipeline)
    is_called = options["pipeline_class"] is KernelPipeline and not options["forceinline"]
    dispatcher = numba.njit(_nrt=False, boundscheck=checked, **OPTIONS, **options)(function)
    template = dispatcher.get_call_template

    def call_template(args: Any, kws: Any) -> Any:
        found = template(tuple(map(numba.types.unliteral, args)), kws)  # or it is compiled for each constant passed
        if is_called and getattr(sys.modules[function.__module__], function.__name__, None) is dispatcher:
            export(function.__module__, function.__name__, tuple(found[2]))
        return found

    dispatcher.get_call_template = call_template
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return cached(_compile(function))


def reduction(function: F) -> F:
    """A kernel whose sums may be regrouped into vector lanes, in an order fixed by the processor.

    It is never checked: a loop that may raise is not vectorised, and would sum in another order.
    """
    return cached(_compile(function, checked=False, fastmath={"reassoc"}))


def subroutine(function: F) -> F:
    """A large function that several kernels call, and Python does not. It is compiled once for all."""
    return cached(_compile(function, no_cpython_wrapper=True))


def helper(function: F) -> F:
    """A function that only kernels call. It is compiled into each."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=HelperPipeline)


def inline(function: F) -> F:
    """A helper small enough to dissolve into its caller's loop."""
    return _compile(function, no_cpython_wrapper=True, pipeline_class=HelperPipeline, forceinline=True)


def inline_kernel(function: F) -> F:
    """A kernel small enough to dissolve into a compiled caller's loop."""
    return cached(_compile(function, forceinline=True))


def chosen_by_first(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    """For kernels, a call to the helper that `choose` gives for the class of the first argument, a named tuple."""

    def call(*args: Any) -> Any:
        return choose(type(args[0]))(*args)

    options = {"_nrt": False, "forceinline": True, "pipeline_class": HelperPipeline, **OPTIONS}

    @overload(call, jit_options=options, strict=False)  # type: ignore[untyped-decorator]
    def compiled(*args: Any) -> Any:
        chosen = choose(args[0].instance_class)
        return lambda *args: chosen(*args)

    return call


def beside_first(name: str) -> Callable[..., Any]:
    """For kernels, a call to the helper of this name in the module that defines the first argument's class."""
    return chosen_by_first(lambda kind: getattr(sys.modules[kind.__module__], name))


def steady(function: F) -> F:
    """A kernel for a caller whose arguments always have the types of its first call. Others are refused.

    Numba takes about a microsecond to find the type of each named tuple, which is longer than many kernels run.
    """
    dispatcher: Any = function
    first: Any = None
    entry: Any = None
    probes: Probes | None = None

    def admit(args: tuple[Any, ...]) -> None:
        nonlocal first, entry, probes
        kinds = tuple(map(numba.typeof, args))
        first = first or kinds
        entry = entry or dispatcher.compile(first)
        for place, (kind, wanted) in enumerate(zip(kinds, first, strict=False), 1):
            if dispatcher.typingctx.can_convert(kind, wanted) in (None, Conversion.unsafe):
                raise TypeError(f"argument {place} of {function.__name__} must stay {wanted}, but it is {kind}")
        probes = Probes(args)

    def call(*args: Any) -> Any:
        known = probes  # another thread may replace them
        if known is None or not known.passes(id(args), known.address):
            admit(args)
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
        builder.function.attributes.add("noinline")  # its loops would take the width of the function that they joined

    return numba.void(), generate


@intrinsic
def keep_loops_plain(typing: Any) -> Any:
    """For a function whose loops are short. Unrolling and vectorising them would be most of its compile time."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.void(), generate
