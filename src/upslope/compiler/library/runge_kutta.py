"""One step of SciPy's explicit Runge-Kutta methods, its error, and the polynomial that passes through it.

The pairs are those of Bogacki and Shampine (1989), Dormand and Prince (1980), and Hairer's DOP853. The first step and
the error norms follow Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, sections II.4 and II.10.
The coefficients are read from SciPy's classes.
"""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import primitives
from upslope.compiler.registry import folded

EPSILON = 2.0**-52


class Method(NamedTuple):
    stages: Any
    order: Any  # of the error estimate
    weights: Any  # a row for each stage, one for the result, then those of the stages that only DOP853's polynomial has
    times: Any
    error: Any
    rough_error: Any  # DOP853's second estimate, and None for the others
    polynomial: Any


@folded(costs.free)
def method_called(name: Any) -> Any:
    own = getattr(importlib.import_module("scipy.integrate"), name)
    eighth = name == "DOP853"
    rows = [*own.A, own.B, *(own.A_EXTRA if eighth else ())]
    weights = np.array([np.pad(row, (0, len(rows) - len(row))) for row in rows])
    times = np.array([*own.C, 1, *(own.C_EXTRA if eighth else ())])
    rest = (own.E5, own.E3, own.D) if eighth else (own.E, None, own.P.T)
    error, rough_error, polynomial = (None if part is None else np.array(part, float) for part in rest)
    return Method(own.n_stages, own.error_estimator_order, weights, times, error, rough_error, polynomial)


def as_rates(given: Any, size: Any) -> Any:
    """What a right-hand side returned, as one number for each variable."""
    rates = np.atleast_1d(np.asarray(given, float))
    if rates.ndim > 1:
        if rates.size != 1:
            raise ValueError("the function must return one rate for each variable")
        rates = rates.flatten()
    return rates if len(rates) == size else np.full(size, rates)


def root_mean_square(values: Any, scale: Any) -> Any:
    total = np.float64(0)
    for index in range(len(values)):
        share = values[index] / scale[index]
        total += share * share
    return np.sqrt(total) / math.sqrt(len(values))


def first_size(rate: Any, t: Any, end: Any, y: Any, f: Any, order: Any, rtol: Any, atol: Any) -> Any:
    """Of a step, from the first derivative and an Euler step's estimate of the second."""
    span, direction, scale = abs(end - t), np.sign(end - t), atol + np.abs(y) * rtol
    size, slope = root_mean_square(y, scale), root_mean_square(f, scale)
    trial = np.float64(min(1e-6 if size < 1e-5 or slope < 1e-5 else 0.01 * size / slope, span))
    curvature = root_mean_square(rate(t + trial * direction, y + trial * direction * f) - f, scale) / trial
    flat = slope <= 1e-15 and curvature <= 1e-15
    wanted = max(1e-6, trial * 1e-3) if flat else (0.01 / max(slope, curvature)) ** (1 / (order + 1))
    return np.float64(min(100 * trial, wanted, span))


def smallest_size(t: Any, direction: Any) -> Any:
    """Ten times the gap between `t` and the next float."""
    return 10 * abs(primitives.next_float(t, direction * np.inf) - t)


def weighted(k: Any, weights: Any, count: Any, index: Any) -> Any:
    total = np.float64(0)
    for stage in range(count):
        total += k[stage, index] * weights[stage]
    return total


def fill_stages(method: Any, rate: Any, t: Any, y: Any, h: Any, k: Any, first: Any, last: Any) -> Any:
    """Put rates in these rows of `k`, and give the last point and its rate. The function may keep or change a point."""
    point = f = y
    for stage in range(first, last + 1):
        point, weights = np.empty(len(y)), method.weights[stage]
        for index in range(len(y)):
            point[index] = y[index] + weighted(k, weights, stage, index) * h
        f = rate(t + method.times[stage] * h, point)
        for index in range(len(y)):
            k[stage, index] = f[index]
    return point, f


def attempt(method: Any, rate: Any, t: Any, y: Any, f: Any, h: Any, k: Any, rtol: Any, atol: Any) -> Any:
    """The end of a step, the rate there, and the error as a share of the tolerance."""
    for index in range(len(y)):
        k[0, index] = f[index]
    reached, f = fill_stages(method, rate, t, y, h, k, 1, method.stages)
    fine = rough = np.float64(0)
    for index in range(len(y)):
        scale = atol[index] + np.maximum(abs(y[index]), abs(reached[index])) * rtol[index]
        error = weighted(k, method.error, method.stages + 1, index)
        if method.rough_error is None:
            fine += np.square(error * h / scale)
        else:
            fine += np.square(error / scale)
            rough += np.square(weighted(k, method.rough_error, method.stages + 1, index) / scale)
    if method.rough_error is None:
        return reached, f, np.sqrt(fine) / math.sqrt(len(y))
    return reached, f, fine if fine == 0 == rough else abs(h) * fine / np.sqrt((fine + 0.01 * rough) * len(y))


def polynomial(method: Any, rate: Any, t: Any, y: Any, reached: Any, h: Any, k: Any) -> Any:
    """Its coefficients over the step just taken, a row for each power."""
    own = 0 if method.rough_error is None else 3
    terms = np.empty((own + len(method.polynomial), len(y)))
    if own:
        fill_stages(method, rate, t, y, h, k, method.stages + 1, len(k) - 1)
    for index in range(len(y)):
        if own:
            change = reached[index] - y[index]
            terms[0, index], terms[1, index] = change, h * k[0, index] - change
            terms[2, index] = 2 * change - h * (k[method.stages, index] + k[0, index])
        for power in range(len(method.polynomial)):
            terms[own + power, index] = h * weighted(k, method.polynomial[power], len(k), index)
    return terms


def value_at(time: Any, alternating: Any, t: Any, h: Any, y: Any, terms: Any) -> Any:
    """Of the polynomial over a step from `t`. DOP853's is `alternating`: its factors are x and 1 - x in turn."""
    x, out = (time - t) / h if h else np.float64(0), np.empty(len(y))
    for index in range(len(y)):
        total = np.float64(0)
        for power in range(len(terms) - 1, -1, -1):
            total = (total + terms[power, index]) * (1 - x if alternating and power % 2 else x)
        out[index] = y[index] + total
    return out
