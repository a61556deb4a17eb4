"""NumPy's functions that reshape, join and rearrange arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.library import creation
from upslope.compiler.registry import replaces
from upslope.compiler.translate import arrays, broadcasting, functions


@replaces(np.reshape)
def _reshape(a: Any, shape: Any) -> Any:
    a, shape = np.atleast_1d(a), (shape,) if functions.is_number(shape) else tuple(shape)
    if len(shape) == 0:
        return a.dtype.type(a.item())
    known = 1
    for extent in shape:
        known *= abs(extent)
    return arrays.reshaped(a, [a.size // known if extent == -1 else extent for extent in shape])


@replaces(np.ravel)
def _ravel(a: Any) -> Any:
    a = np.ascontiguousarray(np.atleast_1d(a))
    return arrays.reshaped(a, a.size)


@replaces(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is not None:
        if a.shape[axis] != 1:
            raise ValueError("only an axis of length one can be squeezed out")
        return np.moveaxis(a, axis, 0)[0]
    return _squeezed(a, 0)


def _squeezed(a: Any, axis: Any) -> Any:
    if axis >= a.ndim:
        return a
    return _squeezed(np.moveaxis(a, axis, 0)[0], axis) if a.shape[axis] == 1 else _squeezed(a, axis + 1)


@replaces(np.expand_dims)
def _expand_dims(a: Any, axis: Any) -> Any:
    return np.atleast_1d(a) if functions.is_number(a) else np.moveaxis(np.asarray(a)[None], 0, axis)


@replaces(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    a = np.asarray(a)
    return arrays.transposed(a, tuple(range(a.ndim))[::-1] if axes is None else axes)


@replaces(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    source, destination = source % a.ndim, destination % a.ndim
    others = tuple(range(source)) + tuple(range(source + 1, a.ndim))
    return arrays.transposed(a, (*others[:destination], source, *others[destination:]))


@replaces(np.swapaxes)
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = np.asarray(a)
    low, high = sorted((range(a.ndim)[axis1], range(a.ndim)[axis2]))
    return a if low == high else np.moveaxis(np.moveaxis(a, low, high), high - 1, low)


@replaces(np.split)
def _split(a: Any, sections: Any) -> Any:
    if not isinstance(a, np.ndarray):
        functions.refuse("split is compiled only for an array", "Make one with np.array")
    if not functions.is_number(sections):
        ends = [0, *sections, len(a)]
        return [a[ends[place] : ends[place + 1]] for place in range(len(ends) - 1)]
    if len(a) % sections or sections < 0:
        raise ValueError("the array does not split evenly")
    size = len(a) // sections
    return [a[place * size : (place + 1) * size] for place in range(sections)]


@replaces(np.meshgrid)
def _meshgrid(x: Any, y: Any, *, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be xy or ij")
    x, y = np.ravel(x), np.ravel(y)
    if indexing == "xy":
        return np.full((len(y), len(x)), x), np.full((len(y), len(x)), y[:, None])
    return np.full((len(x), len(y)), x[:, None]), np.full((len(x), len(y)), y)


@replaces(np.flip)
def _flip(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return a[(slice(None, None, -1),) * a.ndim]
    return np.moveaxis(np.moveaxis(a, axis, 0)[::-1], 0, axis)


@replaces(np.flipud)
def _flipud(a: Any) -> Any:
    return np.flip(a, 0)


@replaces(np.fliplr)
def _fliplr(a: Any) -> Any:
    return np.flip(a, 1)


@replaces(np.rot90)
def _rot90(a: Any, k: Any = 1) -> Any:
    for _ in range(k % 4):
        a = np.flip(a, 1).T
    return a


@replaces(np.concatenate)
def _concatenate(parts: Any, axis: Any = 0, dtype: Any = None) -> Any:
    pieces = [np.ravel(part) if axis is None else np.asarray(part) for part in parts]
    return functions.split(
        _joined, pieces, axis or 0, pieces[0], arrays.dtype_of(creation.sample(pieces)) if dtype is None else dtype
    )


def _joined(pieces: Any, axis: Any, first: Any, dtype: Any) -> Any:
    axis, total = axis % first.ndim, 0
    for piece in pieces:
        total += piece.shape[axis]
    out = np.empty((*first.shape[:axis], total, *first.shape[axis + 1 :]), dtype)
    target, start = np.moveaxis(out, axis, 0) if axis else out, 0
    for piece in pieces:
        own = np.moveaxis(piece, axis, 0) if axis else piece
        if own.shape[1:] != target.shape[1:]:
            raise ValueError("the arrays to be joined differ in shape")
        target[start : start + len(own)] = own
        start += len(own)
    return out


@replaces(np.stack)
def _stack(parts: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    stacked = np.ascontiguousarray(np.moveaxis(np.array(parts, dtype), 0, axis))
    if out is not None and out.shape != stacked.shape:
        raise ValueError("the output has the wrong shape")
    return stacked if out is None else broadcasting.overwrite(out, stacked)


@replaces(np.hstack)
def _hstack(parts: Any, dtype: Any = None) -> Any:
    pieces = [np.atleast_1d(part) for part in parts]
    return np.concatenate(pieces, min(pieces[0].ndim - 1, 1), dtype)


@replaces(np.vstack)
def _vstack(parts: Any, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(part) for part in parts], 0, dtype)


@replaces(np.dstack)
def _dstack(parts: Any) -> Any:
    return np.concatenate([part if np.ndim(part) > 2 else np.atleast_2d(part)[:, :, None] for part in parts], 2)


@replaces(np.column_stack)
def _column_stack(parts: Any) -> Any:
    return np.concatenate([np.atleast_2d(np.transpose(part)).T for part in parts], 1)


@replaces(np.append)
def _append(a: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((a, values), axis)


@replaces(np.insert)
def _insert(a: Any, index: Any, values: Any) -> Any:
    a = np.ravel(a)
    if not -len(a) <= index <= len(a):
        raise IndexError("the index is out of range")
    return np.concatenate((a[:index], values, a[index:]), None, a.dtype)


@replaces(np.delete)
def _delete(a: Any, index: Any, axis: Any = None) -> Any:
    rows = np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, 0)
    kept = np.ones(len(rows), bool)
    kept[index] = False
    return np.moveaxis(rows[kept], 0, axis or 0)


@replaces(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    rows = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
    cut = -shift % max(len(rows), 1)
    rolled = np.concatenate((rows[cut:], rows[:cut]))
    return rolled.reshape(a.shape) if axis is None else np.ascontiguousarray(np.moveaxis(rolled, 0, axis))


@replaces(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    rows = np.ravel(a) if axis is None else np.moveaxis(np.asarray(a), axis, 0)
    counts = np.full(len(rows), repeats)
    return np.moveaxis(rows[np.array([n for n in range(len(rows)) for _ in range(counts[n])], int)], 0, axis or 0)


@replaces(np.tile)
def _tile(a: Any, reps: Any) -> Any:
    reps = (reps,) if functions.is_number(reps) else reps
    out = np.array(a, ndmin=len(reps))
    for axis, count in enumerate(reps, out.ndim - len(reps)):
        if count < 0:
            raise ValueError("a count cannot be negative")
        out = np.concatenate([out] * count, axis) if count else out[(*(slice(None),) * axis, slice(0))]
    return out


@replaces(np.pad)
def _pad(a: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    a = np.asarray(a)
    if mode not in ("constant", "edge") or (mode == "edge" and a.ndim > 1) or not functions.is_number(constant_values):
        functions.refuse("this way of padding is not compiled", "Pad with one constant, or copy into a larger array")
    widths = np.full((a.ndim, 2), np.asarray(pad_width))
    out = np.full([n + widths[axis, 0] + widths[axis, 1] for axis, n in enumerate(a.shape)], constant_values, a.dtype)
    out[tuple([slice(widths[axis, 0], widths[axis, 0] + n) for axis, n in enumerate(a.shape)])] = a
    if mode == "edge":
        out[: widths[0, 0]], out[widths[0, 0] + len(a) :] = a[0], a[-1]
    return out
