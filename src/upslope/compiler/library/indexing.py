"""An array's methods, and indexing by masks and by arrays of integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from upslope.compiler.library import primitives
from upslope.compiler.registry import methods_of, replaces
from upslope.compiler.translate import arrays, broadcasting, functions, ufuncs


@replaces(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    flat = np.ravel(a)
    out, count = arrays.empty(len(flat), int), 0
    for index in range(len(flat)):
        out[count] = index
        count += bool(flat[index])
    return out[:count]


def _unravelled(index: Any, shape: Any) -> Any:
    if len(shape) == 1:
        return (index,)
    return (*_unravelled(index // shape[-1], shape[:-1]), index % shape[-1])


@replaces(np.unravel_index)
def _unravel_index(index: Any, shape: Any) -> Any:
    index = np.asarray(index, int)
    if np.any((index < 0) | (index >= math.prod(shape))):
        raise ValueError("the index is out of range for the shape")
    return _unravelled(index, shape)


@replaces(np.ravel_multi_index)
def _ravel_multi_index(indices: Any, dims: Any) -> Any:
    flat = np.int64(0)
    for index, extent in zip(indices, dims, strict=True):
        if np.any((index < 0) | (index >= extent)):
            raise ValueError("a coordinate is out of range")
        flat = flat * extent + index
    return flat


@replaces(np.nonzero)
def _nonzero(a: Any) -> Any:
    a = np.asarray(a)
    return _unravelled(np.flatnonzero(a), a.shape)


@replaces(np.argwhere)
def _argwhere(a: Any) -> Any:
    return np.array(np.nonzero(a)).T


@replaces(np.where)
def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None:
        return np.nonzero(condition)
    return broadcasting.apply(
        lambda flag, a, b: functions.cast(functions.choose(flag, a, b), np.maximum(a, b).dtype, False), condition, x, y
    )


@replaces(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not (functions.is_constant(len(condlist)) and len(condlist) == len(choicelist) > 0):
        functions.refuse("select is compiled only for lists that are written out", "Use np.where")
    rest = default if len(condlist) == 1 else np.select(condlist[1:], choicelist[1:], default)
    return primitives.as_array(np.where(condlist[0], choicelist[0], rest))


def _spelled_out(a: Any, key: Any) -> Any:
    """An index whose masks and lists have become arrays of integers."""
    parts: Any = ()
    for part in key:
        if part is None or part is ...:
            functions.refuse("an index that mixes arrays with None or ... is not compiled", "Index in two steps")
        if isinstance(part, slice):
            parts = (*parts, part)
        elif isinstance(part, list) and not part:
            parts = (*parts, np.zeros(0, int))
        else:
            own = np.asarray(part)
            if own.dtype == bool and own.shape != a.shape[len(parts) : len(parts) + own.ndim]:
                raise IndexError("the mask does not have the array's shape")
            parts = (*parts, *np.nonzero(own)) if own.dtype == bool else (*parts, own)
    return parts


def _gathered(a: Any, parts: Any) -> Any:
    """The array with the axes that are indexed by arrays in front, those indices, and where they stood."""
    first = 0
    for part in parts:
        if not isinstance(part, slice):
            break
        first += 1
    indices = [part for part in parts if not isinstance(part, slice)]
    if any(isinstance(part, slice) for part in parts[first : first + len(indices)]) or (first and len(indices) > 1):
        functions.refuse("an index that mixes several arrays with slices is not compiled", "Index in two steps")
    view = a[tuple([part if isinstance(part, slice) else slice(None) for part in parts])]
    zero = indices[0] * 0
    for index in indices[1:]:
        zero = zero + index * 0
    flat = [np.ravel(index + zero) for index in indices]
    return np.moveaxis(view, first, 0), flat, zero.shape, first


def take(a: Any, key: Any) -> Any:
    return functions.split_items(lambda *parts: _taken(a, parts), _spelled_out(a, key))


def _taken(a: Any, parts: Any) -> Any:
    view, flat, shape, first = _gathered(a, parts)
    rest = view.shape[len(flat) :]
    out = arrays.empty((len(flat[0]), *rest), a.dtype)
    for n in range(len(out)):
        out[n] = view[tuple([index[n] for index in flat])]
    if first and len(shape) > 1:
        functions.refuse("this index is not compiled", "Index in two steps")
    return np.moveaxis(out, 0, first) if len(shape) == 1 else out.reshape(shape + rest)


def put(a: Any, key: Any, values: Any) -> Any:
    functions.split_items(lambda *parts: _placed(a, parts, values), _spelled_out(a, key))


def _placed(a: Any, parts: Any, values: Any) -> Any:
    view, flat, shape, first = _gathered(a, parts)
    rest = view.shape[len(flat) :]
    spread = arrays.empty(rest[:first] + shape + rest[first:], a.dtype)
    spread[...] = values
    source = (
        np.moveaxis(spread, first, 0).reshape((len(flat[0]), *rest))
        if len(shape) > 1
        else np.moveaxis(spread, first, 0)
    )
    for n in range(len(source)):
        view[tuple([index[n] for index in flat])] = source[n]


@replaces(np.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, indices = np.ravel(a) if axis is None else np.asarray(a), np.asarray(indices, int)
    return a[(*(slice(None),) * range(a.ndim)[axis or 0], indices)].copy()


def _forwarded(function: Any) -> Any:
    return lambda self, *args, **named: function(self, *args, **named)


@methods_of(np.ndarray)
class Array:
    shape, dtype = property(arrays.shape_of), property(arrays.dtype_of)

    @property
    def ndim(self) -> Any:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self: Any) -> Any:
        return np.transpose(self)

    def __len__(self) -> Any:
        return self.shape[0]

    def __bool__(self) -> Any:
        if self.size != 1:
            raise ValueError("the truth of an array of several elements is ambiguous")
        return bool(self.item())

    def __contains__(self: Any, x: Any) -> Any:
        return bool(np.any(self == x))

    def item(self: Any, *index: Any) -> Any:
        if len(index) == 0 and self.size != 1:
            raise ValueError("only an array of one element can be turned into a number")
        return ufuncs.weak(self.ravel()[index[0]] if len(index) == 1 else self[index or (0,) * self.ndim])

    def tolist(self: Any) -> Any:
        return [part.tolist() for part in self]

    def astype(self, dtype: Any, copy: Any = True) -> Any:
        return self if not copy and self.dtype == dtype else arrays.converted(self, dtype)

    def copy(self) -> Any:
        return arrays.converted(self, self.dtype)

    def flatten(self) -> Any:
        return arrays.reshaped(self.copy(), self.size)

    def reshape(self: Any, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def fill(self: Any, value: Any) -> Any:
        self[...] = value

    def sort(self: Any) -> Any:
        self[...] = np.sort(self)


_FORWARDED = "all any argmax argmin argsort clip cumprod cumsum dot max mean min nonzero prod ravel repeat round"
for _name in f"{_FORWARDED} searchsorted squeeze std sum swapaxes take var".split():
    setattr(Array, _name, _forwarded(getattr(np, _name)))
