"""`kernels.steps.rmsprop` on a GPU: one launch over many float32 tensors, given their addresses."""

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
    at = (program - tl.load(row + 6)) * BLOCK + tl.arange(0, BLOCK)
    real = at < tl.load(row)

    p_at, v_at = _elements(row + 1, at), _elements(row + 3, at)
    p, v = tl.load(p_at, real), tl.load(v_at, real)
    g = gain * tl.load(_elements(row + 2, at), real) + decay * p
    v += blend * (g * g - v)
    tl.store(v_at, v, real)
    if CENTERED:
        m_at = _elements(row + 4, at)
        m = tl.load(m_at, real)
        m += blend * (g - m)
        tl.store(m_at, m, real)
        v = tl.where(v < m * m, 0.0, v - m * m)
    step = before * g / (tl.sqrt(v + inside) + outside)
    if BUFFERED:
        b_at = _elements(row + 5, at)
        step += momentum * tl.load(b_at, real)
        tl.store(b_at, step, real)
    tl.store(p_at, keep * p - after * step, real)


@triton.jit
def _elements(address: tl.tensor, at: tl.tensor) -> tl.tensor:
    return tl.load(address).to(tl.pointer_type(tl.float32)) + at


def step(table: Array, like: torch.Tensor, rule: Rule, lr: float, gain: float) -> None:
    """`table` is that of `kernels.scattered`, for tensors on the device of `like`."""
    programs = -(-table[:, 0] // BLOCK)
    decay, keep = (0.0, 1 - lr * rule.weight_decay) if rule.decoupled_decay else (rule.weight_decay, 1.0)
    inside, outside = (rule.eps, 0.0) if rule.eps_in_sqrt else (0.0, rule.eps)
    before, after = (lr, 1.0) if rule.lr_in_momentum else (1.0, lr)
    constants = gain, decay, keep, 1 - rule.alpha, rule.momentum, inside, outside, before, after
    with torch.cuda.device_of(like):
        rows = upload(np.column_stack([table, programs.cumsum() - programs]), like.device)
        kernel[(int(programs.sum()),)](rows, len(table), *constants, rule.centered, rule.momentum > 0, BLOCK)
