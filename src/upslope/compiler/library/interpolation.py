"""SciPy's interpolators and NumPy's polynomials, once `__init__` has made them: the lookup tables of a plant."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import primitives
from upslope.compiler.registry import folded, methods_of
from upslope.compiler.translate import broadcasting, functions


def _interval(knots: Any, x: Any, side: Any) -> Any:
    """The first and the last reach beyond the ends."""
    return min(max(int(np.searchsorted(knots, x, side)) - 1, 0), len(knots) - 2)


def _at_each(function: Any, x: Any) -> Any:
    return primitives.as_array(broadcasting.apply(function, np.asarray(x, float)))


@folded(costs.linear)
def _table(own: Any) -> Any:
    """The points of an `interp1d`, its way between them, and what lies beyond. None if it is of another kind."""
    way = own._call.__name__.removeprefix("_call_")
    if way not in ("linear", "linear_np", "nearest", "previousnext") or own.y.ndim != 1 or own.y.dtype != float:
        return None
    if own.x.dtype.kind != "i" and own.x.dtype != float:
        return None
    beyond = None if own._extrapolate else (np.float64(own._fill_value_below[0]), np.float64(own._fill_value_above[0]))
    stepped = (own.x_bds, 0) if way == "nearest" else (own._x_shift, own._ind - 1) if way == "previousnext" else None
    steps = stepped and (stepped[0].astype(float), own._side, stepped[1])
    return own.x.astype(float), own.y.copy(), way, steps, beyond, bool(own.bounds_error)


@methods_of("scipy.interp1d")
class Table:
    def __call__(self: Any, x: Any) -> Any:
        if _table(self) is None:
            functions.refuse("this kind of interp1d is not compiled", "Use a linear one of doubles, or a CubicSpline")
        xs, ys, way, steps, beyond, strict = _table(self)

        def at(point: Any) -> Any:
            if beyond is not None and (point < xs[0] or point > xs[-1]):
                if strict:
                    raise ValueError("a value is beyond the range of the interpolator")
                return beyond[0] if point < xs[0] else beyond[1]
            if steps is not None:
                place = len(steps[0]) if point != point else int(np.searchsorted(steps[0], point, steps[1]))
                return ys[min(max(place + steps[2], 0), len(ys) - 1)]
            if way == "linear_np":
                return np.interp(point, xs, ys)
            low = _interval(xs, point, "left")
            return (ys[low + 1] - ys[low]) / (xs[low + 1] - xs[low]) * (point - xs[low]) + ys[low]

        return _at_each(at, x)


@folded(costs.linear)
def _pieces(own: Any) -> Any:
    fits = own.c.ndim == 2 and own.c.dtype == float and own.x[0] < own.x[-1]
    return (own.x.copy(), own.c[::-1].T.copy(), own.extrapolate) if fits else None


@methods_of("scipy.CubicSpline", "scipy.PchipInterpolator")
class Spline:
    def __call__(self: Any, x: Any) -> Any:
        if _pieces(self) is None:
            functions.refuse("a spline is compiled only for one real value at each point", "Make one for each")
        knots, terms, extrapolate = _pieces(self)

        def at(point: Any) -> Any:
            if extrapolate == "periodic":
                point = knots[0] + (point - knots[0]) % (knots[-1] - knots[0])
            elif not extrapolate and not knots[0] <= point <= knots[-1]:
                return np.float64(np.nan)
            piece, total, power = _interval(knots, point, "right"), np.float64(0), np.float64(1)
            for term in terms[piece]:
                total, power = total + term * power, power * (point - knots[piece])
            return total

        return _at_each(at, x)


@folded(costs.linear)
def _grid(own: Any) -> Any:
    axes = tuple(np.array(axis, float) for axis in own.grid)
    if own.method != "linear" or own.values.dtype != float or own.values.ndim != len(axes) or min(map(len, axes)) < 2:
        return None
    beyond = None if own.fill_value is None else np.float64(own.fill_value)
    return axes, np.array(own.values), tuple(itertools.product((0, 1), repeat=len(axes))), beyond, own.bounds_error


@methods_of("scipy.RegularGridInterpolator")
class Grid:
    def __call__(self: Any, xi: Any) -> Any:
        if _grid(self) is None or (isinstance(xi, tuple) and not all(map(functions.is_number, xi))):
            functions.refuse("this way of interpolating on a grid is not compiled", "Pass rows, to a linear one")
        axes, values, corners, beyond, strict = _grid(self)

        def at(point: Any) -> Any:
            if len(point) != len(axes):
                raise ValueError("a point needs one coordinate for each axis")
            lows, shares, inside = np.zeros(len(axes), int), np.zeros(len(axes)), True
            for place, axis in enumerate(axes):
                low = lows[place] = _interval(axis, point[place], "right")
                shares[place] = (point[place] - axis[low]) / (axis[low + 1] - axis[low])
                inside = inside and bool(axis[0] <= point[place] <= axis[-1])
            if strict and not inside:
                raise ValueError("a point is beyond the grid")
            if beyond is not None and not inside and not np.isnan(point).any():
                return beyond
            total = np.float64(0)
            for corner in corners:
                weight = np.float64(1)
                for place, upper in enumerate(corner):
                    weight *= shares[place] if upper else 1 - shares[place]
                total += values[tuple([lows[place] + upper for place, upper in enumerate(corner)])] * weight
            return total

        points = np.asarray(xi, float)
        if isinstance(xi, tuple):
            return primitives.as_array(at(points))
        return broadcasting.along_rows(at, points.reshape(-1, len(axes)) if points.ndim == 1 else points)


@folded(costs.linear)
def _coefficients(own: Any) -> Any:
    return own.coeffs.copy()


@methods_of(np.poly1d)
class Polynomial:
    def __call__(self: Any, x: Any) -> Any:
        return np.polyval(_coefficients(self), x)
