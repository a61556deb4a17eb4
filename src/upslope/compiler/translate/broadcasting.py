"""Computing arrays element by element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upslope.compiler.registry import primitive
from upslope.compiler.translate import (
    arrays,
    flow,
    numbers,
    skipping,
    state,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Unknown, Value


def tabulate(c: Context, shape: Sequence[str], element: Callable[[list[str]], Value]) -> Run:
    """A new array. Its dtype is needed before its elements are translated, so a wrong guess is translated again."""
    site, start, variables = c.site("elements"), c.code.advance(), c.variables
    while True:
        guess, c.variables = c.facts.elements.get(site, np.float64), dict(variables)
        out = arrays.allocate(c, shape, guess)

        def fill(indices: list[str], out: arrays.View = out) -> None:
            x = numbers.as_number(c, element(indices))
            c.facts.elements[site] = np.result_type(*x.type.kinds).type
            arrays.store(c, out, indices, x, strict=False)

        arrays.every_index(c, shape, fill)
        if c.facts.elements.get(site, guess) is guess:
            return out.value()
        c.code.discard_from(start)


def stretch(c: Context, array: arrays.View, shape: Sequence[str]) -> arrays.View:
    """An array broadcast to a shape."""
    code, strides = c.code, ["0"] * (len(shape) - len(array.shape))
    extra = max(len(array.shape) - len(shape), 0)
    for own, stride, wanted in zip(
        array.shape, array.strides, ["1"] * extra + list(shape[len(strides) :]), strict=True
    ):
        if own != wanted:
            c.check(
                code.both(code.compare("ne", own, wanted), code.compare("ne", own, 1)),
                ValueError,
                "the shapes cannot be broadcast together",
            )
            stride = code.select(code.compare("eq", own, 1), "0", stride)
        strides.append(stride)
    return array._replace(shape=shape, strides=strides[extra:])


def as_operand(c: Context, value: Value) -> Value:
    """A number or an array, from anything that NumPy would take for one."""
    if numbers.is_number(value) or arrays.is_array(value) or isinstance(value, Unknown):
        return value
    return c.call(Const(np.asarray), [value])


def elementwise(c: Context, function: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Apply a function of numbers, with broadcasting."""
    ready = []
    for index, operand in enumerate(operands):
        with c.within(index):
            ready.append(as_operand(c, operand))
    return flow.all_cases(c, ready, lambda *chosen: _broadcast(c, function, chosen))


def _broadcast(c: Context, function: Callable[..., Value], operands: Sequence[Value]) -> Value:
    if unknown := next((operand for operand in operands if isinstance(operand, Unknown)), None):
        return skipping.result(c, unknown, operands, fresh=True)
    views = {index: arrays.view(c, operand) for index, operand in enumerate(operands) if arrays.is_array(operand)}
    if not views:
        return function(*operands)
    for index, operand in enumerate(operands):  # a number's kind may decide the result's dtype
        groups: dict[Any, list[type]] = {}
        for kind in operand.type.kinds if isinstance(operand, Run) and index not in views else ():
            groups.setdefault(np.result_type(kind(1), *(own.kind for own in views.values())), []).append(kind)
        if len(groups) > 1:
            before, after = operands[:index], operands[index + 1 :]
            kinds = list(groups.values())
            return flow.by_kind(c, operand, kinds, lambda x: _broadcast(c, function, [*before, x, *after]))  # noqa: B023
    shape = ["1"] * max(len(own.shape) for own in views.values())
    for own in views.values():
        for axis, extent in enumerate(own.shape, len(shape) - len(own.shape)):
            shape[axis] = c.code.select(c.code.compare("eq", shape[axis], 1), extent, shape[axis])
    views = {index: stretch(c, own, shape) for index, own in views.items()}
    return tabulate(
        c,
        shape,
        lambda at: function(*(arrays.load(c, views[n], at) if n in views else x for n, x in enumerate(operands))),
    )


def assign(c: Context, target: arrays.View, value: Value) -> None:
    """`target[...] = value`."""
    if not arrays.is_array(value):
        x = numbers.cast(c, value, target.kind)
        return arrays.every_index(c, target.shape, lambda at: arrays.store(c, target, at, x))
    source = arrays.view(c, value)
    if source.cell.root() is target.cell.root():  # they may overlap
        source = arrays.view(c, arrays.converted(c, value, Const(source.kind)))
    wide = stretch(c, source, target.shape)
    arrays.every_index(c, target.shape, lambda at: arrays.store(c, target, at, arrays.load(c, wide, at), strict=False))


@primitive
def apply(c: Context, function: Value, *operands: Value) -> Value:
    return elementwise(c, lambda *parts: c.call(function, parts), operands)


@primitive
def along_rows(c: Context, function: Value, value: Value) -> Value:
    """The number that `function` gives for each run along the last axis."""
    own = arrays.view(c, value)
    if len(own.shape) == 1:
        return c.call(function, [value])
    return tabulate(c, own.shape[:-1], lambda at: c.call(function, [arrays.item(c, own, at)]))


@primitive
def overwrite(c: Context, target: Value, value: Value) -> Value:
    """Put a ufunc's result where `out` or an augmented assignment says."""
    if isinstance(value, Unknown):
        raise value.refusal
    own = arrays.view(c, state.changeable(c, target))
    if arrays.is_array(value) and not np.can_cast(arrays.view(c, value).kind, own.kind, "same_kind"):
        c.fail(TypeError, f"the result cannot be cast to {own.kind.__name__}")
    assign(c, own, value)
    return target
