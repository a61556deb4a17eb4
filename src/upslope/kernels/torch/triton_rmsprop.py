"""`kernels.optimizers.rmsprop` on a GPU: one launch over many float32 tensors, given their addresses."""

# No postponed annotations here: Triton reads `tl.constexpr` from them.
import numpy as np
import torch
import triton
import triton.language as tl

from upslope.interfaces import Array
from upslope.kernels.optimizers import Rule
from upslope.kernels.torch.devices import upload

BLOCK = 2048


@triton.jit(do_not_specialize=["tensors"])
def kernel(
    table: tl.tensor,
    tensors: tl.int32,
    gain: tl.float32,
    decay: tl.float32,
    keep: tl.float32,
    blend: tl.float32,
    momentum: tl.float32,
    inside: tl.float32,
    outside: tl.float32,
    before: tl.float32,
    after: tl.float32,
    CENTERED: tl.constexpr,
    BUFFERED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A row of `table` is a tensor's size, the addresses of p, grad, v, m and b, and its first program."""
    program = tl.program_id(0)
    low, high = tensors * 0, tensors
    while high - low > 1:
        middle = (low + high) // 2
        reached = tl.load(table + 7 * middle + 6) <= program
        low, high = tl.where(reached, middle, low), tl.where(reached, high, middle)
    row = table + 7 * low
    first, size = (program - tl.load(row + 6)) * BLOCK, tl.load(row)
    at = first + tl.arange(0, BLOCK)
    addresses = tl.load(row + 1) | tl.load(row + 2) | tl.load(row + 3) | tl.load(row + 4) | tl.load(row + 5)
    if (addresses % 16 == 0) & (first + BLOCK <= size):  # aligned and unmasked, so elements move four at a time
        _step_block(
            row, at, None, gain, decay, keep, blend, momentum, inside, outside, before, after, 16, CENTERED, BUFFERED
        )
    else:
        _step_block(
            row,
            at,
            at < size,
            gain,
            decay,
            keep,
            blend,
            momentum,
            inside,
            outside,
            before,
            after,
            4,
            CENTERED,
            BUFFERED,
        )


@triton.jit
def _step_block(
    row: tl.tensor,
    at: tl.tensor,
    real: tl.tensor,
    gain: tl.float32,
    decay: tl.float32,
    keep: tl.float32,
    blend: tl.float32,
    momentum: tl.float32,
    inside: tl.float32,
    outside: tl.float32,
    before: tl.float32,
    after: tl.float32,
    ALIGNMENT: tl.constexpr,
    CENTERED: tl.constexpr,
    BUFFERED: tl.constexpr,
) -> None:
    p_at, v_at = _start(row + 1, ALIGNMENT) + at, _start(row + 3, ALIGNMENT) + at
    p, v = tl.load(p_at, real), tl.load(v_at, real)
    g = gain * tl.load(_start(row + 2, ALIGNMENT) + at, real) + decay * p
    v += blend * (g * g - v)
    tl.store(v_at, v, real)
    if CENTERED:
        m_at = _start(row + 4, ALIGNMENT) + at
        m = tl.load(m_at, real)
        m += blend * (g - m)
        tl.store(m_at, m, real)
        v = tl.where(v < m * m, 0.0, v - m * m)
    step = before * g / (tl.sqrt(v + inside) + outside)
    if BUFFERED:
        b_at = _start(row + 5, ALIGNMENT) + at
        step += momentum * tl.load(b_at, real)
        tl.store(b_at, step, real)
    tl.store(p_at, keep * p - after * step, real)


@triton.jit
def _start(address: tl.tensor, ALIGNMENT: tl.constexpr) -> tl.tensor:
    return tl.multiple_of(tl.load(address).to(tl.pointer_type(tl.float32)), ALIGNMENT)


def step(table: Array, like: torch.Tensor, rule: Rule, lr: float, gain: float) -> None:
    """`table` is that of `kernels.scattered_rmsprop`, for tensors on the device of `like`."""
    programs = -(-table[:, 0] // BLOCK)
    decay, keep = (0.0, 1 - lr * rule.weight_decay) if rule.decoupled_decay else (rule.weight_decay, 1.0)
    inside, outside = (rule.eps, 0.0) if rule.eps_in_sqrt else (0.0, rule.eps)
    before, after = (lr, 1.0) if rule.lr_in_momentum else (1.0, lr)
    constants = gain, decay, keep, 1 - rule.alpha, rule.momentum, inside, outside, before, after
    with torch.cuda.device_of(like):
        rows = upload(np.column_stack([table, programs.cumsum() - programs]), like.device)
        kernel[(int(programs.sum()),)](rows, len(table), *constants, rule.centered, rule.momentum > 0, BLOCK)
