"""NumPy's reductions and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import frames
from upslope.compiler.registry import T, folded, replaces
from upslope.compiler.translate import broadcasting, functions, ufuncs


@folded(costs.free)
def _others(ndim: Any, axes: Any) -> Any:
    return tuple(axis for axis in range(ndim) if axis not in axes and axis - ndim not in axes)


def _reduced(function: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    if isinstance(axis, tuple):
        if keepdims:
            functions.refuse("keepdims with several axes is not compiled", "Reduce one axis at a time")
        kept = _others(a.ndim, axis)
        moved = a.transpose(kept + axis)
        rows = moved.reshape((*moved.shape[: len(kept)], -1))
        return functions.rough(broadcasting.along_rows(function, rows))
    if axis is None:
        result = function(a if a.ndim == 1 else a.ravel())
        return np.full((1,) * a.ndim, result) if keepdims else result
    result = broadcasting.along_rows(function, np.moveaxis(a, axis, -1))
    result = result if a.ndim == 1 or axis in (-1, a.ndim - 1) else functions.rough(result)
    return np.expand_dims(result, axis) if keepdims else result


def _is_series(a: Any) -> Any:
    return isinstance(a, frames.Column) or isinstance(a, frames.Row)  # noqa: SIM101


def _note_if_unsigned(a: Any) -> Any:
    if a.dtype.kind == "u":
        functions.by_design("a sum or product of unsigned integers would be signed")


def _reduction(*originals: Any) -> Callable[[T], T]:
    """Make a function of one row into a reduction with NumPy's arguments."""
    name = originals[0].__name__
    skips_nans = name in ("sum", "prod", "mean", "min", "max", "any", "all")

    def register(function: Any) -> Any:
        @replaces(*originals)
        def reduce(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
            if initial is not None:
                if name not in ("min", "max") or axis is not None or keepdims:
                    functions.refuse("initial is compiled only for the min or max of a whole array", "Leave it out")
                return function(np.append(np.array(initial, np.asarray(a).dtype), a))
            if skips_nans and _is_series(a):  # NumPy hands over to its method
                return getattr(a, name)()
            if dtype is not None and np.dtype(dtype).kind != "f" and (name == "mean" or np.dtype(dtype) != np.int64):
                functions.refuse("this dtype of a reduction is not compiled", "Leave it out, and convert the result")
            a = np.asarray(np.atleast_1d(a), dtype)
            if name in ("sum", "prod", "nansum"):
                functions.split(_note_if_unsigned, a)
            return functions.split(_reduced, function, a, axis, keepdims)

        return function

    return register


@_reduction(np.sum)
def _sum(row: Any) -> Any:
    if row.dtype.kind == "f":
        return ufuncs.pairwise(row)
    total = np.int64(0)
    for x in row:
        total += x
    return total


@_reduction(np.prod)
def _prod(row: Any) -> Any:
    return math.prod(row, start=row.dtype.type(1) if row.dtype.kind == "f" else np.int64(1))


@_reduction(np.mean)
def _mean(row: Any) -> Any:
    return _sum(row) / len(row)


@_reduction(np.nanmean)
def _nanmean(row: Any) -> Any:
    return _mean(row[row == row])


@_reduction(np.nansum)
def _nansum(row: Any) -> Any:
    return _sum(row[row == row])


def _position(row: Any, sign: Any) -> Any:
    if not len(row):
        raise ValueError("an empty array has no least or greatest element")
    best = 0
    for index in range(1, len(row)):
        x, top = row[index], row[best]
        if top == top and not (x <= top if sign > 0 else x >= top):
            best = index
    return np.int64(best)


@_reduction(np.argmax)
def _argmax(row: Any) -> Any:
    return _position(row, 1)


@_reduction(np.argmin)
def _argmin(row: Any) -> Any:
    return _position(row, -1)


@_reduction(np.max, np.amax)
def _max(row: Any) -> Any:
    return row[_position(row, 1)]


@_reduction(np.min, np.amin)
def _min(row: Any) -> Any:
    return row[_position(row, -1)]


@_reduction(np.ptp)
def _ptp(row: Any) -> Any:
    return _max(row) - _min(row)


@_reduction(np.any)
def _any(row: Any) -> Any:
    return np.bool_(any(row))


@_reduction(np.all)
def _all(row: Any) -> Any:
    return np.bool_(all(row))


@_reduction(np.count_nonzero)
def _count_nonzero(row: Any) -> Any:
    return _sum(row != 0)


@_reduction(np.median)
def _median(row: Any) -> Any:
    ordered = np.sort(row)
    has_nan = len(row) > 0 and ordered[-1] != ordered[-1]
    return _mean(ordered[-1:] if has_nan else ordered[(len(row) - 1) // 2 : len(row) // 2 + 1])


@replaces(np.var)
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    def of_row(row: Any) -> Any:
        return _sum(np.square(row - _mean(row))) / max(len(row) - ddof, 0)

    return functions.split(_reduced, of_row, a.known() if _is_series(a) else np.atleast_1d(a), axis, keepdims)


@replaces(np.std)
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@replaces(np.average)
def _average(a: Any, *, weights: Any = None) -> Any:
    a = np.asarray(a)
    if weights is None:
        return np.mean(a)
    weights = np.asarray(weights)
    weights = weights.astype((a.dtype.type(0) * weights.dtype.type(0)).dtype if a.dtype.kind == "f" else float)
    if weights.shape != a.shape:
        raise TypeError("the weights must have the array's shape")
    if np.sum(weights) == 0:
        raise ZeroDivisionError("the weights sum to zero")
    return np.sum(a * weights) / np.sum(weights)


@replaces(np.quantile)
def _quantile(a: Any, q: Any) -> Any:
    ordered = np.sort(np.ravel(a))

    def at(share: Any) -> Any:
        if not 0 <= share <= 1:
            raise ValueError("a quantile must be from 0 to 1, and a percentile from 0 to 100")
        last = len(ordered) - 1
        place = float(share) * last if ordered[-1] == ordered[-1] else float(last)  # one NaN spoils them all
        low, high = ordered[math.floor(place)], ordered[min(math.floor(place) + 1, last)]
        return functions.rough(low + (high - low) * (place % 1))

    return broadcasting.apply(at, q)


@replaces(np.percentile)
def _percentile(a: Any, q: Any) -> Any:
    return np.quantile(a, np.divide(q, 100))


@replaces(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.atleast_1d(x)
    x = x if x.dtype.kind == "f" else x.astype(float)
    if ord is not None and (isinstance(axis, tuple) or (axis is None and x.ndim > 1)):
        functions.refuse("this norm of a matrix is not compiled", "Write it with sums")
    if ord is None or ord == 2:
        return np.sqrt(_reduced(lambda row: _inner(row, row), x, axis, keepdims))
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.dtype), axis, keepdims=keepdims)
    return np.sum(np.abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _inner(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError("the shapes do not match for a product")
    total = a.dtype.type(0) * b.dtype.type(0)
    for index in range(len(a)):
        total += a[index] * b[index]
    return functions.rough(total)


@replaces(np.dot, np.matmul)
def _dot(a: Any, b: Any) -> Any:
    return functions.split(_product, np.asarray(a), np.asarray(b))


def _product(a: Any, b: Any) -> Any:
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim == 1:
        return broadcasting.along_rows(lambda row: _inner(row, b), a)
    if a.ndim > 2 or b.ndim > 2:
        functions.refuse("a product of stacks of matrices is not compiled", "Loop over the stack")
    if a.ndim == 1:
        return _product(b.T, a)
    out = np.empty((len(a), b.shape[1]), (a.dtype.type(0) * b.dtype.type(0)).dtype)
    for index in range(len(a)):
        out[index] = _product(b.T, a[index])
    return out


@replaces(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@replaces(np.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim > 1 or b.ndim > 1:
        functions.refuse("a cross product of many vectors is not compiled", "Loop over them")
    if len(a) == 2 == len(b):
        return a[0] * b[1] - a[1] * b[0]
    (x, y, z), (u, v, w) = a, b
    return np.array([y * w - z * v, z * u - x * w, x * v - y * u])


@replaces(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting, in doubles as NumPy's is."""
    kind = np.sqrt(np.asarray(a).dtype.type(0) * np.asarray(b).dtype.type(0)).dtype
    rows, x = np.array(a, float), np.array(b, float)
    for k in range(len(rows)):
        pivot = k + np.argmax(np.abs(rows[k:, k]))
        if rows[pivot, k] == 0:
            raise np.linalg.LinAlgError("the matrix is singular")
        rows[k], rows[pivot], x[k], x[pivot] = rows[pivot].copy(), rows[k].copy(), x[pivot].copy(), x[k].copy()
        for other in range(len(rows)):
            if other != k:
                factor = rows[other, k] / rows[k, k]
                rows[other] -= factor * rows[k]
                x[other] -= factor * x[k]
    for k in range(len(rows)):
        x[k] /= rows[k, k]
    return functions.rough(x.astype(kind))


@replaces(np.linalg.inv)
def _inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a), dtype=np.asarray(a).dtype))


def _running(a: Any, axis: Any, combine: Any) -> Any:
    _note_if_unsigned(a)
    rows = np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, 0)
    out = rows.astype(rows.dtype if rows.dtype.kind == "f" else int)
    for index in range(1, len(out)):
        out[index] = combine(out[index - 1], out[index])
    return out if axis is None else np.moveaxis(out, 0, axis)


@replaces(np.cumsum)
def _cumsum(a: Any, axis: Any = None) -> Any:
    return functions.split(_running, np.asarray(a), axis, np.add)


@replaces(np.cumprod)
def _cumprod(a: Any, axis: Any = None) -> Any:
    return functions.split(_running, np.asarray(a), axis, np.multiply)


@replaces(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None) -> Any:
    if n < 1 or (prepend is not None and np.ndim(a) > 1):
        functions.refuse("this way of taking differences is not compiled", "Subtract one slice from another")
    rows = np.moveaxis(np.asarray(a), axis, 0) if prepend is None else np.append(prepend, a)
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if rows.dtype == bool else rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@replaces(np.trapezoid, "scipy.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = np.asarray(y)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
