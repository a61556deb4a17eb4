"""Elementary functions as plain arithmetic, so that loops over them vectorise and give the same bits anywhere."""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

from upslope.jit.compiling import f32, inline, inline_kernel, intrinsic


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, in the type of `a`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return a(a, a, a), generate


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """c[0] + c[1] x + c[2] x^2 + ... by Horner's rule, in the type of `x`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_value(args[1], i) for i in range(len(coefficients))]
        *rest, total = (context.cast(builder, term, numba.float64, x) for term in terms)
        for term in reversed(rest):
            total = builder.fma(total, args[0], term)
        return total

    return x(x, coefficients), generate


@inline
def clip(x: Any, low: Any, high: Any) -> Any:
    """Unlike min and max, this lets NaN through to the checks that look for it."""
    x = low if x < low else x
    return high if x > high else x


# A minimax fit of tanh(x) / x in x^2 on [0, 8].
_TANH_ABOVE = (1.0, 0.134467949, 0.0035743128, 2.19391155e-05, 1.52924486e-08)
_TANH_BELOW = (1.0, 0.467801242, 0.0261748018, 0.000341571774, 8.54768939e-07)


@inline
def tanh(x: Any) -> Any:
    """tanh of a float32, within 5e-7."""
    x = clip(x, f32(-8), f32(8))
    return x * polynomial(x * x, _TANH_ABOVE) / polynomial(x * x, _TANH_BELOW)


_EXP = tuple(1 / math.factorial(n) for n in range(8))
_LN_2_REST = math.log(2) - float(f32(math.log(2)))
_TO_EXPONENT = 1.5 * 2**23 + 127  # adding it rounds a float32, and leaves the biased exponent in the last bits


@inline
def exp(x: Any) -> Any:
    """exp of a float32 up to 88, to a relative 2e-7. Below -64 it is 0, since subnormal products are slow."""
    rounded = fma(x, 1 / math.log(2), _TO_EXPONENT)
    n = rounded - f32(_TO_EXPONENT)
    rest = fma(n, -_LN_2_REST, fma(n, -math.log(2), x))
    power = np.int32(f32(rounded).view(np.int32) << 23).view(np.float32)
    return f32(0) if x < -64 else power * polynomial(rest, _EXP)


_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10))
_PI_REST = 1.2246467991473532e-16  # pi - float(pi)


@inline
def _sine_beside(x: float, half_turns: float, sign_turns: float) -> float:
    r = fma(half_turns, -_PI_REST, fma(half_turns, -math.pi, x))
    sine: float = r * polynomial(r * r, _SINE)
    return sine if sign_turns == 2 * np.floor(0.5 * sign_turns) else -sine


@inline_kernel
def sin(x: float) -> float:
    """sin of a float64, within 1e-15: the Taylor series about the nearest multiple of pi."""
    n = np.rint(x * (1 / math.pi))
    return _sine_beside(x, n, n)


@inline_kernel
def cos(x: float) -> float:
    """cos of a float64, within 1e-15."""
    n = np.rint(x * (1 / math.pi) + 0.5)
    return _sine_beside(x, n - 0.5, n)
