"""One RMSprop step over many tensors, by the fastest means that each allows."""

from __future__ import annotations

import collections
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from upslope.jit import threads
from upslope.kernels.optimizers import Rule
from upslope.kernels.scattered_rmsprop import rmsprop_scattered
from upslope.kernels.torch import devices

# A parameter, its gradient, square_avg, grad_avg and momentum_buffer. An unused average repeats square_avg.
Row: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]

_CPU_TYPES: dict[torch.dtype, Any] = {torch.float32: np.empty(0, np.float32), torch.float64: np.empty(0, np.float64)}
_PLAIN = (Tensor, torch.nn.Parameter)
_GRAIN = 1 << 17  # elements that repay waking a thread


def step(rows: list[Any], rule: Rule, lr: float, gain: float) -> None:
    alike: dict[tuple[torch.dtype, int], tuple[list[Tensor], list[int]]] = collections.defaultdict(lambda: ([], []))
    others: list[Row] = []
    for row in rows:
        if row[0].dtype.is_complex:
            row = tuple(map(torch.view_as_real, row))
        p = row[0]
        dtype, place = p.dtype, p.get_device()
        fused = dtype in _CPU_TYPES if p.is_cpu else dtype is torch.float32 and devices.has_triton(p)
        if fused and (addresses := _addresses(row, place)):
            written, table = alike[dtype, place]
            written.append(p)
            table += addresses
        else:
            others.append(row)
    for written, table in alike.values():
        _fused_step(table, written[0], rule, lr, gain)
        torch.autograd.graph.increment_version(written)  # autograd did not see those writes
    if others:
        _foreach_step(others, rule, lr, gain)


def _addresses(row: Row, place: int) -> tuple[int, ...] | None:
    """A row of the kernel's table, if all five are like blocks on one device with their elements in one order."""
    p, grad, v, m, b = row
    if type(p) not in _PLAIN or p.layout is not torch.strided:
        return None
    shape, dtype, stride = p.shape, p.dtype, None if p.is_contiguous() else p.stride()
    if stride and not p.permute(sorted(range(p.ndim), key=stride.__getitem__, reverse=True)).is_contiguous():
        return None
    for x in (grad, m, b) if m is v or b is v else row[1:]:
        in_order = x.stride() == stride if stride else x.is_contiguous()
        if x.shape != shape or x.dtype is not dtype or x.get_device() != place or not in_order:
            return None
    return p.nbytes, p.data_ptr(), grad.data_ptr(), v.data_ptr(), m.data_ptr(), b.data_ptr()


def _fused_step(addresses: list[int], p: Tensor, rule: Rule, lr: float, gain: float) -> None:
    table = np.array(addresses, np.int64).reshape(-1, 6)
    table[:, 0] //= p.itemsize
    if p.dtype is torch.float32 and devices.has_triton(p):
        from upslope.kernels.torch import triton_rmsprop

        return triton_rmsprop.step(table, p, rule, lr, gain)
    like = _CPU_TYPES[p.dtype]
    threads.split(
        int(table[:, 0].sum()),
        lambda part: rmsprop_scattered(table, like, part.start, part.stop, rule, lr, gain),
        _GRAIN,
        most=torch.get_num_threads(),
    )


def _foreach_step(rows: list[Row], rule: Rule, lr: float, gain: float) -> None:
    """The same step as kernels.optimizers.rmsprop, for any device, type and layout."""
    params, grads, v, m, b = map(list, zip(*rows, strict=True))
    if any(x.shape != row[0].shape for row in rows for x in row):
        raise RuntimeError("a parameter's gradient or optimizer state does not have its shape")
    p = [x.to(like.dtype) for x, like in zip(params, v, strict=True)]  # a half is stepped in float32
    g = torch._foreach_mul([x.to(like.dtype) for x, like in zip(grads, v, strict=True)], gain)
    if rule.decoupled_decay:
        torch._foreach_mul_(p, 1 - lr * rule.weight_decay)
    elif rule.weight_decay:
        torch._foreach_add_(g, p, alpha=rule.weight_decay)

    torch._foreach_mul_(v, rule.alpha)
    torch._foreach_addcmul_(v, g, g, value=1 - rule.alpha)
    if rule.centered:
        torch._foreach_lerp_(m, g, 1 - rule.alpha)
    d = torch._foreach_addcmul(v, m, m, value=-1) if rule.centered else v
    d = torch._foreach_clamp_min(d, 0)
    torch._foreach_add_(d, rule.eps if rule.eps_in_sqrt else 0)
    torch._foreach_sqrt_(d)
    torch._foreach_add_(d, 0 if rule.eps_in_sqrt else rule.eps)

    if rule.momentum > 0:
        torch._foreach_mul_(b, rule.momentum)
        torch._foreach_addcdiv_(b, g, d, value=lr if rule.lr_in_momentum else 1)
        torch._foreach_add_(p, b, alpha=-1 if rule.lr_in_momentum else -lr)
    else:
        torch._foreach_addcdiv_(p, g, d, value=-lr)
    for parameter, stepped in zip(params, p, strict=True):
        if stepped is not parameter:
            parameter.copy_(stepped)
