"""The memory manager of compiled classes: bump allocation, and a copying collector (Cheney, 1970) between steps.

A block follows a header word, which holds its size in words and where its layout starts in the table of layouts.
A layout is a period, then a flag for each word of the period that is an address. A header of zero marks a constant,
which never moves, and a negative one says where the block has moved to. A chunk starts with the address of the
chunk before it, and its size.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba import types

from upslope.jit.compiling import helper, inline, intrinsic, kernel

# The words of a heap's description. The first two are all that allocation needs.
TOP, END, CHUNK, SPARE, RETIRED, LIMIT, ROOTS, ROOT_WORDS, ROOT_LAYOUT, LAYOUTS, DUE, IS_SHORT = range(12)
WORDS = 12
SIZE_SHIFT = 20
_SLACK = 1 << 16  # bytes between collections, at least: little enough to stay in the processor's cache

_LARGE = 1 << 24  # bytes between looks at how much memory is left
_malloc = types.ExternalFunction("malloc", types.int64(types.int64))
_free = types.ExternalFunction("free", types.void(types.int64))


def _reader(kind: Any, element: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], element.as_pointer()))

    def read(typing: Any, address: Any) -> Any:
        return kind(types.int64), generate

    return intrinsic(read)


peek = _reader(types.int64, ir.IntType(64))
_double, _single = _reader(types.float64, ir.DoubleType()), _reader(types.float32, ir.FloatType())


@intrinsic
def poke(typing: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], ir.IntType(64).as_pointer()))

    return numba.void(types.int64, types.int64), generate


@intrinsic
def _ask(typing: Any, address: Any, heap: Any, used: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(word, [word, word]).as_pointer()), args[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


@inline
def _get(heap: int, word: int) -> int:
    return peek(heap + 8 * word)  # type: ignore[no-any-return]


@inline
def _set(heap: int, word: int, value: int) -> None:
    poke(heap + 8 * word, value)


@helper
def _new_chunk(size: int) -> int:
    chunk: int = _malloc(size)
    if chunk:
        _set(chunk, 0, 0)
        _set(chunk, 1, size)
    return chunk


@helper
def _free_chunks(chunk: int) -> None:
    while chunk:
        earlier = peek(chunk)
        _free(chunk)
        chunk = earlier


@inline
def _used(heap: int) -> int:
    return _get(heap, RETIRED) + (_get(heap, TOP) - _get(heap, CHUNK))


@inline
def _is_short(heap: int, used: int) -> bool:
    """The system hands out memory that it does not have, so `malloc` fails too late."""
    return used > _LARGE and _ask(_get(heap, IS_SHORT), heap, used) != 0


@kernel
def grow(heap: int, size: int) -> int:
    """Take `size` bytes from a new chunk. Zero if there is no memory."""
    chunk = 0 if _is_short(heap, size + _used(heap)) else _new_chunk(size + _used(heap) + 2 * _SLACK)
    if not chunk:
        return 0
    _set(chunk, 0, _get(heap, CHUNK))
    _set(heap, RETIRED, _used(heap))
    _set(heap, CHUNK, chunk)
    _set(heap, TOP, chunk + 16 + size)
    _set(heap, END, chunk + _get(chunk, 1))
    return chunk + 16


@helper
def _forward(start: int, words: int, layout: int, top: int) -> int:
    """Move to `top` what these words point to, and give the new top."""
    period, phase = peek(layout), 0
    for place in range(start, start + 8 * words * (period > 0), 8):
        phase = phase + 1 if phase < period else 1
        block = peek(place) if _get(layout, phase) else 0
        header = peek(block - 8) if block else 0
        if header > 0:
            size = 8 + 8 * (header >> SIZE_SHIFT)
            for offset in range(0, size, 8):
                poke(top + offset, peek(block - 8 + offset))
            header, top = -(top + 8), top + size
            poke(block - 8, header)
        if header < 0:
            poke(place, -header)
    return top


@helper
def _collect(heap: int) -> None:
    chunk, used, layouts = _get(heap, SPARE), _used(heap), _get(heap, LAYOUTS)
    if not chunk or _get(chunk, 1) < 2 * (used + _SLACK):
        _free_chunks(chunk)
        _set(heap, SPARE, 0)
        chunk = _new_chunk(4 * (used + _SLACK))
        if not chunk:
            raise MemoryError("the compiled environments ran out of memory")
    scan = chunk + 16
    top = _forward(_get(heap, ROOTS), _get(heap, ROOT_WORDS), layouts + 8 * _get(heap, ROOT_LAYOUT), scan)
    while scan < top:
        words, layout = peek(scan) >> SIZE_SHIFT, peek(scan) & ((1 << SIZE_SHIFT) - 1)
        top = _forward(scan + 8, words, layouts + 8 * layout, top)
        scan += 8 + 8 * words
    old = _get(heap, CHUNK)
    if old:
        _free_chunks(peek(old))
        _set(old, 0, 0)
    _set(heap, SPARE, old)
    _set(heap, CHUNK, chunk)
    _set(heap, TOP, top)
    _set(heap, END, chunk + _get(chunk, 1))
    _set(heap, RETIRED, 0)
    _set(heap, DUE, 4 * (top - chunk) + 8 * _get(heap, ROOT_WORDS) + _SLACK)


@helper
def _review(heap: int) -> None:
    if _is_short(heap, _used(heap)):
        raise MemoryError("the compiled environments ran out of memory")
    if _used(heap) > _get(heap, DUE):
        _collect(heap)
    _set(heap, LIMIT, min(_get(heap, DUE), _used(heap) + _LARGE))


@inline
def tidy(heap: int) -> None:
    """Collect if it is time. No compiled `step` or `reset` may be under way."""
    if _used(heap) > _get(heap, LIMIT):
        _review(heap)


@kernel
def release(heap: int) -> None:
    for word in (CHUNK, SPARE):
        _free_chunks(_get(heap, word))
        _set(heap, word, 0)


@inline
def _plus(total: float, other: float, single: int) -> float:
    return numba.float32(total + other) if single else total + other


@inline
def _at(address: int, single: int) -> float:
    return _single(address) if single else _double(address)  # type: ignore[no-any-return]


@kernel
def pairwise(address: int, count: int, stride: int, single: int) -> float:
    """A sum of doubles or singles, grouped as NumPy groups it so that it rounds alike."""
    total, done = 0.0, count - count % 8
    if count > 128:
        half = count // 2 - count // 2 % 8
        total = pairwise(address, half, stride, single)
        return _plus(total, pairwise(address + half * stride, count - half, stride, single), single)
    pair = quad = 0.0
    for lane in range(8 if done else 0):
        own = 0.0
        for index in range(lane, done, 8):
            own = _plus(own, _at(address + index * stride, single), single)
        pair = _plus(pair, own, single)
        if lane % 2:
            quad, pair = _plus(quad, pair, single), 0.0
        if lane % 4 == 3:
            total, quad = _plus(total, quad, single), 0.0
    for index in range(done, count):
        total = _plus(total, _at(address + index * stride, single), single)
    return total
