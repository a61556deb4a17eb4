"""Handing work from a kernel to one that waits on another thread, in far less time than waking a thread takes.

The two share a desk: one int64 that is EMPTY, the address of work on offer, or TAKEN. Work that nobody takes is
taken back, so a partner that is asleep or slow to start costs nothing. Of several partners, one gets the work.
"""

from __future__ import annotations

import os
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from upslope.interfaces import Array
from upslope.jit.compiling import inline, intrinsic

AVAILABLE = hasattr(os, "sched_yield")
_EMPTY, _TAKEN = 0, -1
_LOOKS, _ROUNDS = 2000, 200  # a partner yields its core after each round of looks, and leaves after 0.3 ms or so


@intrinsic
def _look(typing: Any, desk: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(context.make_array(desk)(context, builder, args[0]).data, "acquire", 8)

    return numba.int64(desk), generate


@intrinsic
def _replace(typing: Any, desk: Any, old: Any, new: Any) -> Any:
    """Compare and swap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = context.make_array(desk)(context, builder, args[0]).data
        return builder.extract_value(builder.cmpxchg(place, args[1], args[2], "seq_cst"), 1)

    return numba.boolean(desk, numba.int64, numba.int64), generate


@intrinsic
def _yield_core(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if AVAILABLE:
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return numba.void(), generate


@intrinsic
def address_of(typing: Any, work: Any) -> Any:
    """Of a copy that lasts until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, args[0]), ir.IntType(64))

    return numba.int64(work), generate


@intrinsic
def work_at(typing: Any, address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], args[1].type.as_pointer()))

    return like(numba.int64, like), generate


@inline
def offer(desk: Array, address: int) -> None:
    _replace(desk, _EMPTY, address)


@inline
def done_by_partner(desk: Array, address: int) -> bool:
    """Wait for the partner if it took the work; otherwise withdraw the offer."""
    if _replace(desk, address, _EMPTY):
        return False
    looks = 0
    while _look(desk) == _TAKEN:
        looks += 1
        if looks % _LOOKS == 0:
            _yield_core()
    return True


@inline
def take(desk: Array) -> int:
    """For the partner: the address of the next work, or 0 if none comes soon."""
    for _ in range(_ROUNDS):
        for _ in range(_LOOKS):
            address: int = _look(desk)
            if address > _EMPTY and _replace(desk, address, _TAKEN):
                return address
        _yield_core()
    return 0


@inline
def finish(desk: Array) -> None:
    _replace(desk, _TAKEN, _EMPTY)
