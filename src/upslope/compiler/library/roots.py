"""A root of a function of one number, at the points that SciPy's `brentq` tries (Brent, 1973, chapter 4)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from upslope.compiler.library.runge_kutta import EPSILON
from upslope.compiler.registry import replaces


@replaces("scipy.brentq")
def brentq(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = 2e-12, rtol: Any = 4 * EPSILON, maxiter: Any = 100
) -> Any:
    def at(x: Any) -> Any:
        value = np.float64(float(f(float(x), *(args if isinstance(args, tuple) else (args,)))))
        if value != value:
            raise ValueError("the function gave NaN")
        return value

    if xtol <= 0 or rtol < 4 * EPSILON or maxiter < 0:
        raise ValueError("a tolerance is too small")
    old, x = np.float64(a), np.float64(b)
    f_old, f_x = at(old), at(x)
    if f_old == 0 or f_x == 0:
        return float(old if f_old == 0 else x)
    if (f_old < 0) == (f_x < 0):
        raise ValueError("the function must differ in sign at the two ends")
    far = f_far = step = earlier = np.float64(0)  # the root lies between `x` and `far`
    for _ in range(maxiter):
        if f_x != 0 and (f_old < 0) != (f_x < 0):
            far, f_far, step, earlier = old, f_old, x - old, x - old
        if abs(f_far) < abs(f_x):
            old, x, far, f_old, f_x, f_far = x, far, x, f_x, f_far, f_x
        close, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if f_x == 0 or abs(half) < close:
            return float(x)
        guess = np.float64(np.inf)
        if abs(earlier) > close and abs(f_x) < abs(f_old):
            if old == far:
                guess = -f_x * (x - old) / (f_x - f_old)
            else:
                to_old, to_far = (f_old - f_x) / (old - x), (f_far - f_x) / (far - x)
                guess = -f_x * (f_far * to_far - f_old * to_old) / (to_far * to_old * (f_far - f_old))
        earlier, step = (step, guess) if 2 * abs(guess) < min(abs(earlier), 3 * abs(half) - close) else (half, half)
        old, f_old = x, f_x
        x = x + (step if abs(step) > close else math.copysign(close, half))
        f_x = at(x)
    raise RuntimeError("the search for a root did not converge")
