"""What stands in for LSODA, BDF and Radau: other steps than theirs, held to a tenth of their tolerance.

It starts with Dormand and Prince's explicit pair. Once stability bounds the steps, it extrapolates the linearly
implicit Euler method instead. Both the test and the method are from Hairer and Wanner, Solving Ordinary Differential
Equations II, sections IV.2 and IV.9.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.library import primitives, runge_kutta
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import replaces
from upslope.compiler.translate import functions

_COLUMNS = 6  # of the extrapolation, which is its order
_STIFF_STEPS = 6  # near the edge of stability, after which the plant counts as stiff
_MARGIN = 50  # on a stiff plant, an extrapolation's last two columns share much of their error
_FINEST = 1e-12  # a relative tolerance that rounding still allows
_MOST_STEPS = 1_000_000
_ODEINT_TOLERANCE = 1.49012e-8


def _is_near_instability(method: Any, k: Any) -> Any:
    """The last two stages are at one time, so they show the step's size times the largest eigenvalue."""
    rates = points = np.float64(0)
    for index in range(k.shape[1]):
        apart = runge_kutta.weighted(k, method.weights[6], 6, index)
        apart -= runge_kutta.weighted(k, method.weights[5], 5, index)
        rates, points = rates + np.square(k[6, index] - k[5, index]), points + apart * apart
    return rates > 2 * points


def _jacobian(rate: Any, t: Any, y: Any, f: Any, atol: Any) -> Any:
    slopes = np.empty((len(y), len(y)))
    for column in range(len(y)):
        moved = y.copy()
        moved[column] += 1.5e-8 * max(abs(y[column]), atol[column], np.float64(1e-30))
        slopes[:, column] = (rate(t, moved) - f) / (moved[column] - y[column])
    return slopes


def _factorise(matrix: Any, pivots: Any) -> Any:
    """In place, into its two triangles."""
    size = len(matrix)
    for column in range(size):
        pivot = pivots[column] = column + np.argmax(np.abs(matrix[column:, column]))
        for other in range(column, size):
            matrix[column, other], matrix[pivot, other] = matrix[pivot, other], matrix[column, other]
        for row in range(column + 1, size):
            factor = matrix[row, column] = matrix[row, column] / matrix[column, column]
            if factor:
                for other in range(column + 1, size):
                    matrix[row, other] -= factor * matrix[column, other]


def _substitute(matrix: Any, pivots: Any, x: Any) -> Any:
    size = len(x)
    for column in range(size):
        x[column], x[pivots[column]] = x[pivots[column]], x[column]
        for row in range(column + 1, size):
            x[row] -= matrix[row, column] * x[column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            x[row] -= matrix[row, column] * x[column]
        x[row] /= matrix[row, row]


def _implicit_attempt(rate: Any, t: Any, y: Any, f: Any, h: Any, rtol: Any, atol: Any) -> Any:
    """As `runge_kutta.attempt`. The step is crossed in 2, 3, 4 ... parts, and the results extrapolated to no size."""
    size, slopes = len(y), _jacobian(rate, t, y, f, atol)
    table, pivots = np.zeros((_COLUMNS, size)), np.zeros(size, int)
    for row in range(_COLUMNS):
        part, moved = h / (row + 2), np.zeros(size)
        matrix = slopes * -part
        for index in range(size):
            matrix[index, index] += 1
        _factorise(matrix, pivots)
        for count in range(row + 2):
            change = part * rate(t + (count + 1) * part, y + moved)
            _substitute(matrix, pivots, change)
            for index in range(size):
                moved[index] += change[index]
        for index in range(size):
            table[row, index] = moved[index]
            for older in range(row - 1, -1, -1):
                newer = table[older + 1, index]
                table[older, index] = newer + (newer - table[older, index]) * (older + 2) / (row - older)
    reached = y + table[0]
    scale = atol / _MARGIN + np.maximum(np.abs(y), np.abs(reached)) * np.maximum(rtol / _MARGIN, _FINEST)
    error = np.max(np.abs(table[0] - table[1]) / scale)
    return reached, rate(t + h, reached).copy(), error


def states_at(function: Any, start: Any, y: Any, times: Any, rtol: Any, atol: Any, max_step: Any) -> Any:
    """A row for each of `times`, which run one way from `start`."""

    def rate(t: Any, point: Any) -> Any:
        return runge_kutta.as_rates(primitives.without_effects(function, t, point), len(point))

    primitives.agrees_within(rtol, atol)
    out, t, method = np.empty((len(times), len(y))), np.float64(start), runge_kutta.method_called("RK45")
    out[:] = y
    if not len(times) or not len(y) or times[-1] == t:
        return out
    rtol, atol = np.maximum(np.full(len(y), rtol, float) / 10, _FINEST), np.full(len(y), atol, float) / 10 + 1e-300
    f, k, direction = rate(t, y).copy(), np.empty((7, len(y))), np.sign(times[-1] - t)
    size, stiffness, steps = runge_kutta.first_size(rate, t, times[-1], y, f, 4, rtol, atol), 0, 0
    for row, end in enumerate(times):
        while t != end:
            size, steps = np.minimum(size, max_step), steps + 1
            if not size >= runge_kutta.smallest_size(t, direction) or steps > _MOST_STEPS:
                raise LimitError("the solver cannot reach the end of its interval")
            last = size * 1.01 >= abs(end - t)
            h = end - t if last else size * direction
            try:
                if stiffness < _STIFF_STEPS:
                    reached, slope, error = runge_kutta.attempt(method, rate, t, y, f, h, k, rtol, atol)
                    stiffness += bool(error < 1 and _is_near_instability(method, k))
                else:
                    reached, slope, error = _implicit_attempt(rate, t, y, f, h, rtol, atol)
            except (ArithmeticError, ValueError):  # at a trial point that SciPy might never have tried
                reached, slope, error = y, f, np.float64(np.inf)
            wanted = abs(h) * (np.clip(0.85 * error**-0.2, 0.1, 6.0) if error == error else 0.1)
            size = np.maximum(size, wanted) if last and error < 1 else wanted
            if error < 1:
                t, y, f = end if last else t + h, reached, slope
        out[row] = y
    return out


@replaces("scipy.odeint")
def _odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    *,
    col_deriv: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    mxstep: Any = 0,
    full_output: Any = False,
    tfirst: Any = False,
) -> Any:
    """The arguments that go unused only guide LSODA's steps."""

    def ordered(function: Any) -> Any:
        return lambda time, y: function(time, y, *args) if tfirst else function(y, time, *args)

    if full_output:
        functions.refuse("odeint's full_output tells of steps that compiled code does not take", "Leave it out")
    times, y = np.asarray(t, float), np.array(y0, float, ndmin=1)
    if times.ndim != 1 or y.ndim != 1 or not isinstance(args, tuple):
        raise ValueError("the times and the initial state must each be one row, and args a tuple")
    if not (np.all(times[1:] >= times[:-1]) or np.all(times[1:] <= times[:-1])):
        raise ValueError("the times must run one way")
    if Dfun is not None:
        primitives.without_effects(ordered(Dfun), times[0], y)
    rtol, atol = _ODEINT_TOLERANCE if rtol is None else rtol, _ODEINT_TOLERANCE if atol is None else atol
    return states_at(ordered(func), times[0], y, times, rtol, atol, float(hmax) if hmax else np.inf)
