"""NumPy arrays: making them, and viewing them.

An array's dtype and number of dimensions are part of its type. Its shape is not, so other data needs no new compile.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler.registry import is_sequence, primitive
from upslope.compiler.translate import (
    arithmetic,
    convert,
    flow,
    folding,
    lists,
    numbers,
)
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Run, Unknown, Value, has_type
from upslope.compiler.types import ArrayOf, Cell, kind_of_dtype, number

_ELEMENTS: dict[type, str] = {np.float32: "float", np.float64: "double"}


class View(NamedTuple):
    kind: type
    cell: Cell
    base: str
    offset: str
    shape: Sequence[str]
    strides: Sequence[str]
    fresh: bool

    @property
    def itemsize(self) -> int:
        return int(np.dtype(self.kind).itemsize)

    @property
    def element(self) -> str:
        return _ELEMENTS.get(self.kind, f"i{8 * self.itemsize}")

    def value(self) -> Run:
        words = [self.base, self.offset, *self.shape, *self.strides]
        return Run(ArrayOf(self.kind, len(self.shape), self.cell), words, self.fresh)


def is_array(value: Value) -> bool:
    if isinstance(value, Const):
        return isinstance(value.value, np.ndarray) and value.value.ndim > 0
    return has_type(value, ArrayOf)


def view(c: Context, value: Value) -> View:
    if isinstance(value, Const) and isinstance(value.value, np.ndarray):
        c.transposes |= list(value.value.strides) != sorted(value.value.strides, reverse=True)
    own = convert.realise(c, value)
    if not has_type(own, ArrayOf):
        c.refuse("this array does not hold plain numbers", "Give it a dtype such as int or float")
    ndim, words = own.type.ndim, own.words
    return View(own.type.kind, own.type.cell, words[0], words[1], words[2 : 2 + ndim], words[2 + ndim :], own.fresh)


def kind_for(c: Context, dtype: Value) -> type:
    if isinstance(dtype, Unknown):
        raise dtype.refusal
    kind = kind_of_dtype(dtype.value) if isinstance(dtype, Const) else None
    if not kind:
        c.refuse("compiled arrays hold bools, integers, float32 or float64", "Give it one of those dtypes")
    return kind


def size(c: Context, shape: Sequence[str]) -> str:
    return functools.reduce(c.code.mul, shape, "1")


def packed(c: Context, shape: Sequence[str], itemsize: int | str) -> list[str]:
    """The strides of an array in row order."""
    strides = [str(itemsize)]
    for extent in reversed(shape[1:]):
        strides.insert(0, c.code.mul(strides[0], extent))
    return strides


def allocate(c: Context, shape: Sequence[str], kind: type) -> View:
    itemsize = int(np.dtype(kind).itemsize)
    count = c.code.add(c.code.op(f"lshr i64 {c.code.mul(size(c, shape), itemsize)}, 3"), 1)
    cell = c.facts.cell((c.site("array"), kind, len(shape)))
    return View(kind, cell, c.allocate(count), "0", shape, packed(c, shape, itemsize), True)


def offset_of(c: Context, array: View, indices: Sequence[str]) -> str:
    steps = (c.code.mul(index, stride) for index, stride in zip(indices, array.strides, strict=False))
    return functools.reduce(c.code.add, steps, "0")


def load(c: Context, array: View, indices: Sequence[str]) -> Run:
    word = c.code.load("arrays", c.code.add(array.base, array.offset), offset_of(c, array, indices), array.element)
    if array.itemsize < 8:
        widen = {"f": "fpext", "i": "sext"}.get(np.dtype(array.kind).kind, "zext")
        word = c.code.op(f"{widen} {array.element} {word} to {'double' if widen == 'fpext' else 'i64'}")
    return Run(number(array.kind), [word])


def store(c: Context, array: View, indices: Sequence[str], value: Value, strict: bool = True) -> None:
    word = numbers.cast(c, value, array.kind, strict).words[0]
    if array.itemsize < 8:
        word = c.code.op(
            f"fptrunc double {word} to float" if array.kind is np.float32 else f"trunc i64 {word} to {array.element}"
        )
    c.code.store("arrays", c.code.add(array.base, array.offset), offset_of(c, array, indices), word, array.element)


def item(c: Context, array: View, indices: Sequence[str]) -> Run:
    """`array[i, j]`, unchecked."""
    if len(indices) == len(array.shape):
        return load(c, array, indices)
    rest = slice(len(indices), None)
    return array._replace(
        offset=c.code.add(array.offset, offset_of(c, array, indices)),
        shape=array.shape[rest],
        strides=array.strides[rest],
    ).value()


def every_index(
    c: Context, shape: Sequence[str], body: Callable[[list[str]], object], outer: Sequence[str] = ()
) -> None:
    if len(outer) == len(shape):
        body(list(outer))
    else:
        flow.repeat(c, shape[len(outer)], lambda index: every_index(c, shape, body, [*outer, index]))


def extents(c: Context, shape: Value) -> list[str]:
    parts = [shape] if numbers.is_number(shape) else lists.known_items(c, shape)
    if not parts:
        c.refuse("the number of dimensions must be known, and at least one", "Write the shape as a tuple")
    return [numbers.index(c, part) for part in parts]


# What the library builds on.


@primitive
def empty(c: Context, shape: Value, dtype: Value) -> Run:
    lengths = extents(c, shape)
    for extent in lengths:
        c.check(c.code.compare("ugt", extent, 2**31), ValueError, "a dimension is negative, or far too large")
    return allocate(c, lengths, kind_for(c, dtype)).value()


@primitive
def converted(c: Context, value: Value, dtype: Value) -> Run:
    """A copy in row order, with another dtype."""
    source = view(c, value)
    out = allocate(c, source.shape, kind_for(c, dtype))
    every_index(c, out.shape, lambda at: store(c, out, at, load(c, source, at), strict=False))
    return out.value()


@primitive
def vector(c: Context, items: Value, dtype: Value) -> Value:
    """`np.array([x, y, z])` without loops, or None for any other input."""
    parts = items.items if isinstance(items, Items) and is_sequence(items.cls) else ()
    if not parts or not all(map(numbers.is_number, parts)):
        return Const(None)

    def fill(kind: type) -> Run:
        out = allocate(c, [str(len(parts))], kind)
        for index, part in enumerate(parts):
            store(c, out, [str(index)], part)
        return out.value()

    if not (isinstance(dtype, Const) and dtype.value is None):
        return fill(kind_for(c, dtype))
    common = functools.reduce(functools.partial(promoted, c), parts, parts[0])
    return flow.by_kind(c, common, [[kind] for kind in common.type.kinds], lambda x: fill(x.type.kinds[0]))  # type: ignore[attr-defined]


def _common(*samples: Any) -> Any:
    return np.array(samples)[0]


@primitive
def promoted(c: Context, a: Value, b: Value) -> Run:
    """A number of the dtype that an array of these two would have."""
    result = arithmetic.Result(c, _common, numbers.as_number(c, a), numbers.as_number(c, b))
    return result.of("0.0" if result.type.real else "0")


@primitive
def dtype_of(c: Context, value: Value) -> Value:
    if is_array(value):
        return Const(np.dtype(view(c, value).kind))
    x = numbers.as_number(c, value)
    return flow.by_kind(c, x, [[kind] for kind in x.type.kinds], lambda one: Const(np.dtype(one.type.kinds[0])))


@primitive
def shape_of(c: Context, value: Value) -> Value:
    return Items(tuple, [Const(int(n)) if n[0] != "%" else numbers.integer(n) for n in view(c, value).shape])


@primitive
def transposed(c: Context, value: Value, axes: Value) -> Run:
    own, order = view(c, value), folding.required(c, axes, "the order of the axes")
    c.transposes |= list(order) != sorted(order)
    return own._replace(shape=[own.shape[n] for n in order], strides=[own.strides[n] for n in order]).value()


@primitive
def is_packed(c: Context, value: Value) -> Value:
    own, code = view(c, value), c.code
    parts = zip(own.shape, own.strides, packed(c, own.shape, own.itemsize), strict=True)
    gaps = code.any(
        code.both(code.compare("ne", stride, wanted), code.compare("ne", n, 1)) for n, stride, wanted in parts
    )
    return numbers.boolean(c, code.negate(gaps))


@primitive
def reshaped(c: Context, value: Value, shape: Value) -> Value:
    """A view with another shape, or a copy where no strides would give one."""
    own, lengths, code = view(c, value), extents(c, shape), c.code
    count = size(c, own.shape)
    wrong = code.any([code.compare("ne", size(c, lengths), count), *(code.compare("slt", n, 0) for n in lengths)])
    c.check(wrong, ValueError, "the array cannot be reshaped to that size")
    # How many elements one step along each axis passes. Axes may merge only where no gap lies between them.
    wanted, strides, gap, follows = (
        packed(c, lengths, 1),
        [str(own.itemsize)] * len(lengths),
        list[Bit](),
        own.strides[-1],
    )
    for extent, stride, passed in reversed(list(zip(own.shape, own.strides, packed(c, own.shape, 1), strict=True))):
        used = code.compare("ne", extent, 1)
        merged = code.negate(code.any(code.compare("eq", passed, n) for n in ["1", *wanted]))
        gap.append(code.both(code.both(used, merged), code.compare("ne", stride, follows)))
        follows = code.select(used, code.mul(stride, extent), follows)
        divisor = code.select(code.compare("eq", passed, 0), "1", passed)
        for axis, n in enumerate(wanted):
            along = code.mul(stride, n) if divisor == "1" else code.op(f"sdiv i64 {code.mul(stride, n)}, {divisor}")
            strides[axis] = code.select(code.both(used, code.compare("sle", passed, n)), along, strides[axis])

    def copied() -> Value:
        copy = view(c, converted(c, value, Const(own.kind)))
        return copy._replace(shape=lengths, strides=packed(c, lengths, own.itemsize)).value()

    result: Run = flow.branch(c, code.any(gap), copied, own._replace(shape=lengths, strides=strides).value)  # type: ignore[assignment]
    return Run(result.type, result.words, own.fresh)
