"""NumPy's sorting, searching and interpolating."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.library import builtins, sequences
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import replaces
from upslope.compiler.translate import broadcasting, functions


def _row(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim != 1:
        functions.refuse("this is compiled for one-dimensional arrays only", "Loop over the rows")
    return a


def _is_before(a: Any, b: Any) -> Any:
    """NumPy's order, in which NaNs come last and equal one another."""
    return (a < b) | ((b != b) & (a == a))


def _rises(ordered: Any) -> Any:
    return broadcasting.apply(_is_before, ordered[:-1], ordered[1:])


@replaces(np.argsort)
def _argsort(a: Any, *, kind: Any = None) -> Any:
    row = _row(a)
    order = np.array(sequences.order(row, False, _is_before), int)
    if kind not in ("stable", "mergesort") and not _rises(row[order]).all():
        raise LimitError('NumPy sorts equal values in an order that depends on the processor: pass kind="stable"')
    return order


@replaces(np.sort)
def _sort(a: Any, axis: Any = -1) -> Any:
    out = np.array(np.ravel(a) if axis is None else a)
    _sort_rows(np.moveaxis(out, axis or 0, -1))
    return out


def _sort_rows(a: Any) -> Any:
    if a.ndim == 1:
        a[:] = a[np.argsort(a, kind="stable")]
    else:
        for part in a:
            _sort_rows(part)


@replaces(np.unique)
def _unique(a: Any, *, return_counts: Any = False) -> Any:
    ordered = np.sort(np.ravel(a))
    values = np.concatenate((ordered[:1], ordered[1:][_rises(ordered)]))
    return (values, np.diff(np.searchsorted(ordered, values, "right"), prepend=0)) if return_counts else values


@replaces(np.setdiff1d)
def _setdiff1d(a: Any, b: Any) -> Any:
    values = np.unique(a)
    return values[~np.isin(values, b)]


@replaces(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if len(x) and np.min(x) < 0:
        raise ValueError("bincount takes no negative numbers")
    out = np.zeros(max(int(np.max(x)) + 1 if len(x) else 0, minlength), int if weights is None else float)
    for index, value in enumerate(x):
        out[value] += 1 if weights is None else weights[index]
    return out


@replaces(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    row = _row(a)
    return broadcasting.apply(
        lambda x: np.int64(builtins.bisection(row, x, 0, len(row), side == "right", _is_before)), np.asarray(v)
    )


@replaces(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    side: Any = "left" if right else "right"
    return np.searchsorted(bins, x, side) if bins[0] <= bins[-1] else len(bins) - np.searchsorted(bins[::-1], x, side)


@replaces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xs, ys, last = np.asarray(xp, float), np.asarray(fp, float), np.zeros(1, int)
    if xs.ndim != 1 or xs.shape != ys.shape or not len(xs):
        raise ValueError("xp and fp must be rows of one length")

    def at(own: Any) -> Any:
        if own != own and len(xs) > 1:
            return own
        if own > xs[-1]:
            last[0] = len(xs)
            return ys[-1] if right is None else np.float64(right)
        if own < xs[0]:
            last[0] = -1
            return ys[0] if left is None else np.float64(left)
        index = last[0] = _interval(xs, own, int(last[0]))
        if index == len(xs) - 1 or xs[index] == own:
            return ys[index]
        slope = (ys[index + 1] - ys[index]) / (xs[index + 1] - xs[index])
        value = slope * (own - xs[index]) + ys[index]
        if value != value:  # one end is infinite
            value = slope * (own - xs[index + 1]) + ys[index + 1]
        return ys[index] if value != value and ys[index] == ys[index + 1] else value

    return broadcasting.apply(at, np.asarray(x, float))


def _interval(xs: Any, x: Any, last: Any) -> Any:
    """Where `x` lies. NumPy looks near the `last` answer first, which decides the answer if `xs` is not sorted."""
    low, high, near = 0, len(xs), max(min(last, len(xs) - 3), 1)
    if high <= 4:
        while low + 1 < high and x >= xs[low + 1]:
            low += 1
        return low
    if x < xs[near]:
        if not x < xs[near - 1]:
            return near - 1
        low, high = near - 8 if near > 8 and x >= xs[near - 8] else 0, near - 1
    elif x < xs[near + 1] or x < xs[near + 2]:
        return near if x < xs[near + 1] else near + 1
    else:
        low, high = near + 2, near + 8 if near + 9 < high and x < xs[near + 8] else high
    return builtins.bisection(xs, x, low, high, True) - 1


@replaces(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@replaces(np.array_equal)
def _array_equal(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return a is None and b is None
    a, b = np.asarray(a), np.asarray(b)
    return a.shape == b.shape and bool(np.all(a == b))


@replaces(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@replaces(np.isin)
def _isin(a: Any, known: Any) -> Any:
    pool = np.ravel(known)
    return broadcasting.apply(lambda x: np.bool_(sequences.search(pool, x)), a)
