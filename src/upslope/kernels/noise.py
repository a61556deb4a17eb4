"""The noise of evolution strategies, which is rebuilt from its key and never stored.

Elements 4b to 4b + 3 of eps(key) come from the four words of Philox4x32-10 (Salmon et al., 2011) at the
counter (b, 0), with b and the key as two words each, low word first. Each pair of words (w, v) gives

    r = sqrt(-2 ln((floor(w / 2) + 0.5) / 2^31))        r cos(2 pi v / 2^32),  r sin(2 pi v / 2^32)

Users log keys, so these bits are frozen: no later release may change them.
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from upslope.interfaces import Array
from upslope.jit import threads
from upslope.jit.compiling import f32, helper, inline, intrinsic, kernel, use_widest_vectors
from upslope.kernels.elementary import fma, polynomial

_TILE = 4096  # elements that stay in the nearest cache while every key passes over them
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(6))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(7))
_ATANH = tuple(1 / (2 * n + 1) for n in range(5))
_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
i32: Any = np.int32


@intrinsic
def philox(typing: Any, low: Any, high: Any, key: Any) -> Any:
    """Four words from a 128-bit counter. Numba would widen 32-bit arithmetic, and lose the vector code."""
    word, wide = ir.IntType(32), ir.IntType(64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halves(x: Any) -> tuple[Any, Any]:
            return builder.trunc(x, word), builder.trunc(builder.lshr(x, wide(32)), word)

        (c0, c1), (c2, c3), (k0, k1) = map(halves, args)
        for _ in range(10):
            low0, high0 = halves(builder.mul(builder.zext(c0, wide), wide(0xD2511F53)))
            low1, high1 = halves(builder.mul(builder.zext(c2, wide), wide(0xCD9E8D57)))
            c0, c2 = builder.xor(builder.xor(high1, c1), k0), builder.xor(builder.xor(high0, c3), k1)
            c1, c3 = low1, low0
            k0, k1 = builder.add(k0, word(0x9E3779B9)), builder.add(k1, word(0xBB67AE85))
        return context.make_tuple(builder, signature.return_type, (c0, c1, c2, c3))

    return numba.types.UniTuple(numba.uint32, 4)(numba.int64, numba.int64, numba.int64), generate


@inline
def _log(x: Any) -> Any:
    """ln of a positive float32: x = m 2^e with m near 1, and ln m = 2 atanh((m - 1) / (m + 1))."""
    bits = f32(x).view(np.int32)
    exponent = i32(i32(bits - _ROOT_HALF) >> 23)
    m = i32(bits - (exponent << 23)).view(np.float32)
    s = (m - f32(1)) / (m + f32(1))
    return fma(f32(exponent), math.log(2), f32(2) * s * polynomial(s * s, _ATANH))


@inline
def _box_muller(w: Any, v: Any) -> tuple[Any, Any]:
    radius = math.sqrt(f32(-2) * _log((f32(i32(w >> 1)) + f32(0.5)) * f32(2.0**-31)))
    # The angle is t plus a whole number of half turns, with t within a quarter turn of zero.
    t = f32(i32(v << 1)) * f32(math.pi * 2.0**-32)
    radius = -radius if i32(v + 2**30) < 0 else radius
    return radius * polynomial(t * t, _COSINE), radius * t * polynomial(t * t, _SINE)


@inline
def _normals(key: int, block: int) -> tuple[Any, ...]:
    words = philox(block, 0, key)
    return _box_muller(words[0], words[1]) + _box_muller(words[2], words[3])


@helper
def add_one(x: Array, key: int, scale: float, start: int) -> None:
    """x += scale * eps(key)[start:], where `start` is a multiple of 4."""
    use_widest_vectors()
    blocks, first = len(x) // 4, start // 4
    for b in range(blocks):
        z = _normals(key, first + b)
        x[4 * b], x[4 * b + 1] = fma(z[0], scale, x[4 * b]), fma(z[1], scale, x[4 * b + 1])
        x[4 * b + 2], x[4 * b + 3] = fma(z[2], scale, x[4 * b + 2]), fma(z[3], scale, x[4 * b + 3])
    z = _normals(key, first + blocks)
    for j in range(4 * blocks, len(x)):
        x[j] = fma(z[j % 4], scale, x[j])


@kernel
def fill(x: Array, key: int) -> None:
    """x = eps(key)"""
    for i in range(len(x)):
        x[i] = 0
    add_one(x, key, 1.0, 0)


@kernel
def _add(x: Array, keys: Array, scales: Array, start: int) -> None:
    for at in range(0, len(x), _TILE):
        for k in range(len(keys)):
            if scales[k] != 0:
                add_one(x[at : at + _TILE], keys[k], scales[k], start + at)


def add(x: Array, keys: Array, scales: Array, start: int = 0) -> None:
    """x += the sum of scales[k] * eps(keys[k])[start:], in the order of k whatever the number of threads."""
    if skip := start % 4:
        head = np.zeros(4, x.dtype)
        head[skip : skip + len(x)] = x[: 4 - skip]
        _add(head, keys, scales, start - skip)
        x[: 4 - skip] = head[skip : skip + len(x)]
        x, start = x[4 - skip :], start + 4 - skip
    if len(x) * len(keys) < 1_000_000:
        _add(x, keys, scales, start)
    else:
        threads.split(len(x), lambda part: _add(x[part], keys, scales, start + part.start), _TILE)
