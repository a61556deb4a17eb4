"""The memory manager of compiled classes: bump allocation, and a copying collector (Cheney, 1970) between steps.

A block follows a header word, which holds its size in words and where its layout starts in the table of layouts.
A layout is a period, then a flag for each word of the period that is an address. A header of zero marks a constant,
which never moves, and a negative one says where the block has moved to. A chunk starts with the address of the
chunk before it, and its size; once it is full, the size of what it holds.

Within a step the running code holds addresses that no collector can find. So a loop frees only what it has itself
allocated, at the end of a turn, when all that refers to that is in its variables, the state or older blocks.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba import types

from upslope.jit.compiling import helper, inline, intrinsic, kernel

# The words of a heap's description. The first two are all that allocation needs.
TOP, END, CHUNK, SPARE, RETIRED, LIMIT, ROOTS, ROOT_WORDS, ROOT_LAYOUT, LAYOUTS, DUE, IS_SHORT, SCANNED = range(13)
WORDS = 13
SIZE_SHIFT = 20
SLACK = 1 << 16  # bytes between collections, at least: little enough to stay in the processor's cache

_ANYWHERE = 1 << 62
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


@inline
def _copy(target: int, source: int, size: int) -> None:
    for offset in range(0, size, 8):
        poke(target + offset, peek(source + offset))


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
    chunk = 0 if _is_short(heap, size + _used(heap)) else _new_chunk(size + _used(heap) + 2 * SLACK)
    if not chunk:
        return 0
    _set(chunk, 0, _get(heap, CHUNK))
    if _get(heap, CHUNK):
        _set(_get(heap, CHUNK), 1, _get(heap, TOP) - _get(heap, CHUNK))
    _set(heap, RETIRED, _used(heap))
    _set(heap, CHUNK, chunk)
    _set(heap, TOP, chunk + 16 + size)
    _set(heap, END, chunk + _get(chunk, 1))
    return chunk + 16


@helper
def _forward(start: int, words: int, layout: int, top: int, low: int, high: int, shift: int) -> int:
    """Copy to `top` what these words point to from `low` to `high`, and give the new top.

    The copies are addressed as if they lay `shift` bytes further on.
    """
    period, phase = peek(layout), 0
    for place in range(start, start + 8 * words * (period > 0), 8):
        phase = phase + 1 if phase < period else 1
        block = peek(place) if _get(layout, phase) else 0
        header = peek(block - 8) if low < block < high else 0
        if header > 0:
            size = 8 + 8 * (header >> SIZE_SHIFT)
            _copy(top, block - 8, size)
            header, top = -(top + 8 + shift), top + size
            poke(block - 8, header)
        if header < 0:
            poke(place, -header)
    return top


@helper
def _forward_blocks(heap: int, scan: int, end: int, top: int, low: int, high: int, shift: int) -> int:
    """As `_forward`, for the blocks from `scan` to `end`; with no end, to the last that is copied."""
    work = 0
    while scan < (end or top):
        words, layout = peek(scan) >> SIZE_SHIFT, peek(scan) & ((1 << SIZE_SHIFT) - 1)
        top = _forward(scan + 8, words, _get(heap, LAYOUTS) + 8 * layout, top, low, high, shift)
        scan, work = scan + 8 + 8 * words, work + 8 + words * (layout > 0)
    _set(heap, SCANNED, _get(heap, SCANNED) + 8 * work)
    return top


@helper
def _forward_roots(heap: int, top: int, low: int, high: int, shift: int) -> int:
    _set(heap, SCANNED, 8 * _get(heap, ROOT_WORDS))
    layout = _get(heap, LAYOUTS) + 8 * _get(heap, ROOT_LAYOUT)
    return _forward(_get(heap, ROOTS), _get(heap, ROOT_WORDS), layout, top, low, high, shift)


@kernel
def reclaim(heap: int, mark: int, held: int, count: int, layout: int) -> int:
    """Free what has been allocated since the top was at `mark`, if that is worth it, and move down what is in use.

    At `held` is how many bytes the loop kept last time, then `count` words of its variables.
    """
    chunk, high = _get(heap, CHUNK), _get(heap, TOP)
    low = mark if chunk < mark <= high else chunk + 16  # what filled earlier chunks waits for the end of the step
    spare = _malloc(high - low) if high - low > SLACK + 3 * (peek(held) + _get(heap, SCANNED)) else 0
    if not spare:
        return 0
    shift = low - spare
    top = _forward_roots(heap, spare, low, high, shift)
    top = _forward(held + 8, count, _get(heap, LAYOUTS) + 8 * layout, top, low, high, shift)
    top = _forward_blocks(heap, chunk + 16, low, top, low, high, shift)
    while peek(chunk):
        chunk = peek(chunk)
        top = _forward_blocks(heap, chunk + 16, chunk + _get(chunk, 1), top, low, high, shift)
    top = _forward_blocks(heap, spare, 0, top, low, high, shift)
    _copy(low, spare, top - spare)
    _free(spare)
    _set(heap, TOP, top + shift)
    poke(held, top - spare)
    return 0


@helper
def _collect(heap: int) -> None:
    chunk, used = _get(heap, SPARE), _used(heap)
    if not chunk or _get(chunk, 1) < 2 * (used + SLACK):
        _free_chunks(chunk)
        _set(heap, SPARE, 0)
        chunk = _new_chunk(4 * (used + SLACK))
        if not chunk:
            raise MemoryError("the compiled environments ran out of memory")
    top = _forward_blocks(heap, chunk + 16, 0, _forward_roots(heap, chunk + 16, 0, _ANYWHERE, 0), 0, _ANYWHERE, 0)
    old = _get(heap, CHUNK)
    if old:
        _free_chunks(peek(old))
        _set(old, 0, 0)
    _set(heap, SPARE, old)
    _set(heap, CHUNK, chunk)
    _set(heap, TOP, top)
    _set(heap, END, chunk + _get(chunk, 1))
    _set(heap, RETIRED, 0)
    _set(heap, DUE, 4 * (top - chunk) + 8 * _get(heap, ROOT_WORDS) + SLACK)


@helper
def _review(heap: int) -> None:
    if _is_short(heap, _used(heap)):
        raise MemoryError("the compiled environments ran out of memory")
    if _used(heap) > _get(heap, DUE) or _get(heap, RETIRED):
        _collect(heap)
    _set(heap, LIMIT, min(_get(heap, DUE), _used(heap) + _LARGE))


@inline
def tidy(heap: int) -> None:
    """Collect if it is time. No compiled `step` or `reset` may be under way.

    State that was loaded from outside counts as retired. It is moved in at once, so that `reclaim` sees every block.
    """
    if _used(heap) > _get(heap, LIMIT) or _get(heap, RETIRED):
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
