"""NumPy's functions that make arrays, or work element by element."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from upslope.compiler.library import primitives
from upslope.compiler.registry import replaces
from upslope.compiler.translate import arrays, broadcasting, functions, ufuncs


def _shape(x: Any) -> Any:
    if functions.is_number(x):
        return ()
    if isinstance(x, np.ndarray):
        return x.shape
    if not isinstance(x, (list, tuple)):
        functions.refuse("this array would not hold plain numbers", "Give each thing a number, and keep those")
    return (len(x), *_shape(x[0])) if len(x) else (0,)


def sample(x: Any) -> Any:
    """A number of the dtype that NumPy would give `x`."""
    if functions.is_number(x):
        return x
    if isinstance(x, np.ndarray):
        return x.dtype.type(0)
    if x is None:
        functions.gap("this array would hold None", "Give it a dtype such as float, in which None is NaN")
    if not len(x):
        return 0.0
    common = sample(x[0])
    for item in x:
        common = arrays.promoted(common, sample(item))
    return common


def _nested(x: Any, shape: Any, dtype: Any) -> Any:
    out = np.empty(shape, dtype)
    for index, item in enumerate(x):
        if len(shape) > 1 and len(item) != shape[1]:
            raise ValueError("the rows of an array must all have one length")
        out[index] = item
    return out


@replaces(np.array)
def array(x: Any, dtype: Any = None, copy: Any = True, ndmin: Any = 0) -> Any:
    if ndmin:
        x = np.atleast_1d(array(x, dtype, copy))
        return x if x.ndim >= ndmin else array(x[None], None, False, ndmin)
    if functions.is_number(x):
        return ufuncs.strong(x) if dtype is None else functions.cast(x, np.dtype(dtype), True)
    if isinstance(x, np.ndarray):
        return x.astype(x.dtype if dtype is None else dtype, copy=bool(copy))
    if (quick := arrays.vector(x, dtype)) is not None:
        return quick
    if not isinstance(x, (list, tuple)):
        if isinstance(x, (set, frozenset, dict)) or functions.is_lazy(x) or functions.is_view(x):
            functions.refuse("NumPy would take this whole collection for one element", "Write list(...) around it")
        return np.array(x.__array__() if hasattr(x, "__array__") else list(x), dtype)
    return functions.split(_nested, x, _shape(x), arrays.dtype_of(sample(x)) if dtype is None else dtype)


@replaces(np.asarray, np.asanyarray)
def _asarray(x: Any, dtype: Any = None) -> Any:
    return array(x, dtype, False)


@replaces(np.ascontiguousarray)
def _contiguous(x: Any, dtype: Any = None) -> Any:
    x = np.asarray(x, dtype)
    return x if arrays.is_packed(x) else x.copy()


@replaces(np.fromiter)
def _fromiter(items: Any, dtype: Any, count: Any = -1) -> Any:
    values = np.array(list(items if count < 0 else itertools.islice(items, count)), dtype)
    if len(values) < count:
        raise ValueError("the iterator is too short")
    return values


@replaces(np.copy)
def _copy(x: Any) -> Any:
    return np.array(x)


@replaces(np.atleast_1d)
def _atleast_1d(x: Any) -> Any:
    return np.array([x]) if functions.is_number(x) else np.asarray(x)


@replaces(np.atleast_2d)
def _atleast_2d(x: Any) -> Any:
    x = np.atleast_1d(x)
    return x[None] if x.ndim == 1 else x


@replaces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    out = arrays.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    out[...] = fill_value
    return out


@replaces(np.zeros, np.empty)
def _zeros(shape: Any, dtype: Any = float) -> Any:
    return _full(shape, 0, float if dtype is None else dtype)


@replaces(np.ones)
def _ones(shape: Any, dtype: Any = float) -> Any:
    return _full(shape, 1, float if dtype is None else dtype)


@replaces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if dtype is not None and primitives.holds_names(a):
        return np.full(len(a), fill_value, dtype)
    a = np.asarray(a)
    dtype = a.dtype if dtype is None else dtype
    return np.array(fill_value, dtype) if functions.is_number(a) else np.full(a.shape, fill_value, dtype)


@replaces(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 0, dtype)


@replaces(np.ones_like)
def _ones_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 1, dtype)


@replaces(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    kind = arrays.dtype_of(arrays.promoted(arrays.promoted(start, stop), step)) if dtype is None else dtype
    out = np.empty(max(int(np.ceil((stop - start) / step)), 0), kind)
    if out.dtype.kind != "f":  # the first two are cut to integers, and the rest go on from them
        start, step = int(start), int(start + step) - int(start)
    gap = (start + step) - start
    for index in range(len(out)):
        out[index] = start + index * gap
    return out


def _floating(x: Any) -> Any:
    return (x if functions.is_number(x) else np.asarray(x)) * 1.0


def _spaced(start: Any, stop: Any, count: Any, endpoint: Any, kind: Any) -> Any:
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    step = (stop - start) / max(count - 1 if endpoint else count, 1)
    out = np.arange(count).astype(kind)[(slice(None), *(None,) * np.ndim(step))] * step + start
    if endpoint and count > 1:
        out[-1] = stop
    return out


@replaces(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None) -> Any:
    if num < 0:
        raise ValueError("a count cannot be negative")
    kind = np.asarray(_floating(start) + _floating(stop)).dtype
    out = functions.split(_spaced, start, stop, int(num), endpoint, kind)
    return out if dtype is None else (np.floor(out) if np.dtype(dtype).kind in "iu" else out).astype(dtype)


@replaces(np.eye, np.identity)
def _eye(n: Any, *, dtype: Any = float) -> Any:
    out = np.zeros((n, n), dtype)
    for index in range(n):
        out[index, index] = 1
    return out


@replaces(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high, a = min if a_min is None else a_min, max if a_max is None else a_max, np.asarray(a)
    if a.dtype.kind in "iu" and a.dtype.itemsize < 8:  # a Python integer may lie beyond what the dtype holds
        limits = np.iinfo(a.dtype)
        low = limits.min if isinstance(low, int) and low < limits.min else low
        high = limits.max if isinstance(high, int) and high > limits.max else high
    if low is None or high is None:
        result = np.minimum(a, high) if low is None else np.maximum(a, low)
    else:
        result = broadcasting.apply(lambda x, least, most: np.minimum(np.maximum(x, least), most), a, low, high)
    return result if out is None else broadcasting.overwrite(out, result)


@replaces(np.round, np.around)
def _round(a: Any, decimals: Any = 0) -> Any:
    a = np.asarray(a)
    if decimals < 0:
        return (np.rint(a / 10.0**-decimals) * 10.0**-decimals).astype(a.dtype)
    return a.copy() if a.dtype.kind != "f" else np.rint(a * 10.0**decimals) / 10.0**decimals


@replaces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x.copy()
    kind, largest = x.dtype.type, np.finfo(x.dtype).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return broadcasting.apply(lambda v: v if np.isfinite(v) else kind(high if v > 0 else low if v < 0 else nan), x)


@replaces(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return broadcasting.apply(
        lambda x, y: np.bool_(x == y or (np.isfinite(y) and abs(x - y) <= atol + rtol * abs(y))), a, b
    )


@replaces(np.isscalar)
def _isscalar(x: Any) -> Any:
    return functions.is_number(x) or isinstance(x, str)


@replaces(np.shape)
def _np_shape(x: Any) -> Any:
    return np.asarray(x).shape


@replaces(np.ndim)
def _ndim(x: Any) -> Any:
    return np.asarray(x).ndim


@replaces(np.size)
def _size(x: Any) -> Any:
    return np.asarray(x).size


@replaces(np.copyto)
def _copyto(target: Any, values: Any) -> Any:
    broadcasting.overwrite(target, values)
