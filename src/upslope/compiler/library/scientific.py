"""The less common parts of NumPy, and the few functions of SciPy and pandas that simulators call at every step."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from upslope.compiler.registry import methods_of, replaces
from upslope.compiler.translate import broadcasting, functions

_REDUCTIONS: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_REDUCTIONS |= {np.logical_and: np.all, np.logical_or: np.any}


@methods_of(np.ufunc)
class Ufunc:
    def accumulate(self: Any, a: Any) -> Any:
        out = np.array(a)
        for index in range(1, len(out)):
            out[index] = self(out[index - 1], out[index])
        return out

    def reduce(self: Any, a: Any, axis: Any = 0) -> Any:
        if self not in _REDUCTIONS:
            functions.refuse("reducing with this function is not compiled", "Write it as a loop")
        return _REDUCTIONS[self](a, axis)

    def outer(self: Any, a: Any, b: Any) -> Any:
        return self(np.asarray(a)[..., None], b)

    def at(self: Any, a: Any, indices: Any, b: Any) -> Any:
        for index, value in zip(indices, np.full(len(indices), b), strict=True):
            a[index] = self(a[index], value)


@methods_of(type(np.r_))
class Joiner:
    def __getitem__(self, parts: Any) -> Any:
        zero = sum([0 * part if functions.is_number(part) else np.asarray(part).dtype.type(0) for part in parts])
        return np.hstack(parts).astype(np.asarray(zero).dtype)


@replaces(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    return itertools.product(*[range(extent) for extent in (shape if functions.is_number(shape[0]) else shape[0])])


@replaces(np.ndenumerate)
def _ndenumerate(a: Any) -> Any:
    for index in np.ndindex(a.shape):
        yield index, a[index]


@replaces(np.fill_diagonal)
def _fill_diagonal(a: Any, value: Any) -> Any:
    for index, own in enumerate(np.full(min(a.shape), value)):
        a[index, index] = own


@replaces(np.diag)
def _diag(a: Any) -> Any:
    """Of a matrix this is a view in NumPy, but one that cannot be written to."""
    a = np.asarray(a)
    if a.ndim > 1:
        return a[np.arange(min(a.shape)), np.arange(min(a.shape))]
    out = np.zeros((len(a), len(a)), a.dtype)
    np.fill_diagonal(out, a)
    return out


@replaces(np.trace)
def _trace(a: Any) -> Any:
    return np.diag(a).sum()


@replaces(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.transpose(b))


@replaces(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    out, short = np.zeros(len(a) + len(v) - 1, (a[0] * v[0]).dtype), min(len(a), len(v))
    for index in range(len(a)):
        out[index : index + len(v)] += a[index] * v
    first = 0 if mode == "full" else short - 1 if mode == "valid" else (short - 1) // 2
    return functions.rough(out[first : len(out) - (0 if mode == "full" else first if mode == "valid" else short // 2)])


@replaces(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(np.equal(x, 0), at_zero, np.maximum(np.sign(x), 0)) * 1.0


@replaces(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-np.abs(np.subtract(a, b))))


def _skipping_nans(function: Any) -> Any:
    return lambda a, b: broadcasting.apply(lambda x, y: function(x if x == x else y, y if y == y else x), a, b)


replaces(np.fmax)(_skipping_nans(np.maximum))
replaces(np.fmin)(_skipping_nans(np.minimum))


@replaces(np.nanmax)
def _nanmax(a: Any) -> Any:
    return np.ravel(a)[~np.isnan(np.ravel(a))].max()


@replaces(np.nanmin)
def _nanmin(a: Any) -> Any:
    return np.ravel(a)[~np.isnan(np.ravel(a))].min()


# What follows is given by name, so that its packages need not be imported.


@replaces("pandas.isna")
def _isna(x: Any) -> Any:
    return x is None or (False if isinstance(x, str) else bool(x != x) if functions.is_number(x) else np.isnan(x))


@replaces("pandas.notna")
def _notna(x: Any) -> Any:
    return ~_isna(x) if isinstance(x, np.ndarray) else not _isna(x)


def _in_doubles(function: Any, x: Any) -> Any:
    return functions.rough(broadcasting.apply(lambda one: np.sqrt(one * 0).dtype.type(function(float(one))), x))


@replaces("ufunc.erf")
def _erf(x: Any) -> Any:
    return _in_doubles(math.erf, x)


@replaces("ufunc.expit")
def _expit(x: Any) -> Any:
    return _in_doubles(lambda one: 1 / (1 + np.exp(-one)), x)


@replaces("scipy.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


@replaces("ufunc.ndtr")
def _ndtr(x: Any) -> Any:
    return _in_doubles(lambda one: 0.5 * math.erfc(-one / math.sqrt(2)), x)


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    return np.asarray(np.where(np.greater(scale, 0), np.subtract(x, loc) / scale, np.nan), float)


@methods_of("scipy.norm_gen")
class Normal:
    def cdf(self, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return _ndtr(_standard(x, loc, scale))

    def sf(self, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return _ndtr(-_standard(x, loc, scale))

    def pdf(self, x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        return np.exp(-np.square(_standard(x, loc, scale)) / 2) / math.sqrt(math.tau) / scale
