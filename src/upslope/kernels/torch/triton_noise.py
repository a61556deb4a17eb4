"""The noise that `kernels.noise` defines, made in a GPU's registers. It agrees with the CPU's to rounding."""

# No postponed annotations here: Triton reads `tl.constexpr` from them.
import numpy as np
import torch
import triton
import triton.language as tl

from upslope.interfaces import Array
from upslope.kernels.torch.devices import upload

COUNTERS = 256  # to a program; each gives four elements


@triton.jit
def _box_muller(w: tl.tensor, v: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    radius = tl.sqrt(-2 * tl.log(((w >> 1).to(tl.float32) + 0.5) * (1 / 2147483648)))
    angle = v.to(tl.int32, bitcast=True).to(tl.float32) * (3.141592653589793 / 2147483648)
    return radius * tl.cos(angle), radius * tl.sin(angle)


@triton.jit(do_not_specialize=["count", "size", "start"])
def kernel(
    x: tl.tensor,
    keys: tl.tensor,
    scales: tl.tensor,
    count: tl.int32,
    size: tl.int64,
    start: tl.int64,
    COUNTERS: tl.constexpr,
) -> None:
    first = start // 4 + tl.program_id(0).to(tl.int64) * COUNTERS
    counters = first + tl.arange(0, COUNTERS)
    low, high, zero = counters.to(tl.uint32), (counters >> 32).to(tl.uint32), tl.zeros([COUNTERS], tl.uint32)
    sum0, sum1 = tl.zeros([COUNTERS], tl.float32), tl.zeros([COUNTERS], tl.float32)
    sum2, sum3 = sum0, sum1
    for k in range(count):
        w0, w1, w2, w3 = tl.philox(tl.load(keys + k), low, high, zero, zero)
        z0, z1 = _box_muller(w0, w1)
        z2, z3 = _box_muller(w2, w3)
        scale = tl.load(scales + k)
        sum0, sum1, sum2, sum3 = sum0 + scale * z0, sum1 + scale * z1, sum2 + scale * z2, sum3 + scale * z3
    total = tl.interleave(tl.interleave(sum0, sum2), tl.interleave(sum1, sum3))
    begin = 4 * first - start
    if (start % 4 == 0) & (begin + 4 * COUNTERS <= size):  # aligned and unmasked, so elements move four at a time
        block = x + tl.program_id(0).to(tl.int64) * (4 * COUNTERS) + tl.arange(0, 4 * COUNTERS)
        tl.store(block, tl.load(block) + total)
    else:
        at = begin + tl.arange(0, 4 * COUNTERS)
        inside = (at >= 0) & (at < size)
        tl.store(x + at, tl.load(x + at, inside) + total, inside)


def add(x: torch.Tensor, keys: Array, scales: Array, start: int) -> torch.Tensor:
    """One pass over a contiguous tensor, in place, however many keys there are."""
    programs = triton.cdiv(start % 4 + x.numel(), 4 * COUNTERS)
    with torch.cuda.device_of(x):
        terms = upload(keys, x.device), upload(scales.astype(np.float32), x.device)
        kernel[(programs,)](x, *terms, len(keys), x.numel(), start, COUNTERS)
    return x
