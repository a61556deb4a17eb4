"""Optimizer steps: one fused pass over flat arrays of parameters, gradients and state.

Each takes a `gain` that multiplies the gradient (clipping, or -1 to maximise) and leaves the gradient as it was.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import inline, kernel, reduction, use_widest_vectors

_TINY = 1e-36  # averages that decay into subnormal numbers would slow every later step manyfold


class Rule(NamedTuple):
    """The constants of an optimizer; each step reads those that concern it."""

    eps: float = 1e-8
    weight_decay: float = 0.0
    decoupled_decay: bool = False
    momentum: float = 0.0
    alpha: float = 0.99
    centered: bool = False
    eps_in_sqrt: bool = False
    lr_in_momentum: bool = False
    beta1: float = 0.9
    beta2: float = 0.999
    dampening: float = 0.0


@reduction
def norm(x: Array) -> float:
    use_widest_vectors()
    total = 0.0
    for i in range(len(x)):
        total += np.float64(x[i]) * x[i]
    return math.sqrt(total)


@inline
def _flushed(x: Any, real: Any) -> Any:
    return real(0) if abs(x) < real(_TINY) else x


@inline
def _decay(rule: Rule, lr: float, real: Any) -> tuple[Any, Any]:
    """The share of a parameter that joins its gradient, and the share that survives the step."""
    if rule.decoupled_decay:
        return real(0), real(1 - lr * rule.weight_decay)
    return real(rule.weight_decay), real(1)


@kernel
def sgd(p: Array, grad: Array, buffer: Array, rule: Rule, lr: float, gain: float) -> None:
    """b = momentum * b + (1 - dampening) * g;  p -= lr * b"""
    real = p.dtype.type
    decay, keep = _decay(rule, lr, real)
    for i in range(len(p)):
        g = real(gain) * grad[i] + decay * p[i]
        buffer[i] = _flushed(real(rule.momentum) * buffer[i] + real(1 - rule.dampening) * g, real)
        p[i] = keep * p[i] - real(lr) * buffer[i]


@kernel
def adam(p: Array, grad: Array, m: Array, v: Array, rule: Rule, lr: float, gain: float, step: int) -> None:
    """Kingma and Ba (2015): p -= lr * m_hat / (sqrt(v_hat) + eps), where `step` counts from 1."""
    use_widest_vectors()
    real = p.dtype.type
    decay, keep = _decay(rule, lr, real)
    rate = real(lr / (1 - math.pow(rule.beta1, step)))
    unbias = real(1 / math.sqrt(1 - math.pow(rule.beta2, step)))
    for i in range(len(p)):
        g = real(gain) * grad[i] + decay * p[i]
        mean = _flushed(m[i] + real(1 - rule.beta1) * (g - m[i]), real)
        square = _flushed(v[i] + real(1 - rule.beta2) * (g * g - v[i]), real)
        m[i], v[i] = mean, square
        p[i] = keep * p[i] - rate * mean / (math.sqrt(square) * unbias + real(rule.eps))


@kernel
def rmsprop(p: Array, grad: Array, v: Array, m: Array, b: Array, rule: Rule, lr: float, gain: float) -> None:
    """v += (1 - alpha) * (g * g - v);  p -= lr * g / d, through the buffer `b` if there is momentum.

    d is sqrt(v) + eps or sqrt(v + eps). Centred, it uses max(v - m * m, 0), where m averages g as v does g * g.
    `m` and `b` are touched only when centred and with momentum.
    """
    use_widest_vectors()
    real = p.dtype.type
    decay, keep = _decay(rule, lr, real)
    blend, momentum = real(1 - rule.alpha), real(rule.momentum)
    inside, outside = (real(rule.eps), real(0)) if rule.eps_in_sqrt else (real(0), real(rule.eps))
    before, after = (real(lr), real(1)) if rule.lr_in_momentum else (real(1), real(lr))
    for i in range(len(p)):
        g = real(gain) * grad[i] + decay * p[i]
        square = _flushed(v[i] + blend * (g * g - v[i]), real)
        v[i] = square
        if rule.centered:
            mean = _flushed(m[i] + blend * (g - m[i]), real)
            m[i] = mean
            square -= mean * mean
            square = real(0) if square < 0 else square
        step = before * g / (math.sqrt(square + inside) + outside)
        if momentum > 0:
            step = _flushed(momentum * b[i] + step, real)
            b[i] = step
        p[i] = keep * p[i] - after * step
