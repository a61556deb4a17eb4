"""Arithmetic and comparisons on rows and windows of a DataFrame, where pandas would have nothing to align."""

from __future__ import annotations

import datetime
import operator
import sys
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import dates, frame_index, labels, primitives
from upslope.compiler.library.frames import Column, Columns, Frame, Row, all_of, as_stand_in, names_of
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import folded
from upslope.compiler.translate import functions


def aligned(own: Any, other: Any) -> Any:
    """The other side of an operator, as numbers in the order of `own`."""
    if functions.is_number(other) or isinstance(other, np.ndarray):
        return other
    if isinstance(own, Column) and isinstance(other, Column) and primitives.is_same_array(own.tags, other.tags):
        return other.values
    if isinstance(own, Column) or not (isinstance(other, Row) or functions.is_constant(other)):
        functions.refuse("pandas would align these by their index", "Take the numbers out with .values first")
    if not _same_names(own.columns, other.columns if isinstance(other, Row) else other):
        functions.refuse("pandas would align these by their names", "Take the numbers out with .values first")
    return other.values


@folded(costs.free)
def _same_names(columns: Any, other: Any) -> Any:
    return names_of(columns) == (names_of(other) if isinstance(other, Columns) else tuple(other.index))


def holding(own: Any, values: Any) -> Any:
    """The same labels over other numbers."""
    if isinstance(own, Column):
        return Column(values.dtype, values, own.tags, own.order)
    columns, data = all_of(own.columns, values.dtype), values.astype(float)
    return Row(columns, data) if values.ndim == 1 else Frame(columns, data, own.tags, own.order)


@folded(costs.free)
def _are_wide(columns: Any) -> Any:
    return all(isinstance(dtype, np.dtype) and dtype.itemsize == 8 for _, _, dtype in columns)


def operand(own: Any) -> Any:
    """pandas computes each column in its own dtype, where a narrow one would wrap or round."""
    wide = isinstance(own, Frame) and _are_wide(own.columns)
    return own.values if wide else _numbers(own)


def _operators(cls: Any, name: str, function: Any) -> None:
    setattr(cls, f"__{name}__", lambda self, other: holding(self, function(operand(self), aligned(self, other))))
    setattr(cls, f"__r{name}__", lambda self, other: holding(self, function(aligned(self, other), operand(self))))


def _by_column(name: str) -> Any:
    return lambda self: holding(self, np.array([getattr(self[column], name)() for column in names_of(self.columns)]))


for _cls in (Column, Row, Frame):
    for _name, _function in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}.items():
        _operators(_cls, _name, _function)
for _name in ("mean", "std", "sum", "min", "max"):
    setattr(Frame, _name, _by_column(_name))


@folded(costs.dated)
def _parsed(text: Any) -> Any:
    return sys.modules["pandas"].Timestamp(text)


def _compared(function: Any, own: Any, other: Any) -> Any:
    if isinstance(own.kind, np.dtype):
        return function(own.data, aligned(own, other))
    if isinstance(own.kind, labels.Labels):
        if labels.are_categories(own.kind) and function not in (operator.eq, operator.ne):
            functions.refuse("the order of categories is not compiled", "Keep their codes in a column")
        return labels.compared(function, own.kind, own.data, other)
    other = _parsed(other) if isinstance(other, str) and own.kind is dates.Timestamp else other
    if not isinstance(other, datetime.date) or isinstance(other, datetime.datetime) != (own.kind is dates.Timestamp):
        functions.refuse("a column of dates is compiled only as compared with one date of its kind", "Convert it")
    return function(own.data, dates.operand(other).micros)


def _combined(function: Any, own: Any, other: Any) -> Any:
    """Two masks."""
    other = as_stand_in(other)
    if isinstance(other, Column) and not primitives.is_same_array(own.tags, other.tags):
        frame_index.need_labels(own.order)
        frame_index.need_labels(other.order)
        if not np.array_equal(own.tags, other.tags):
            raise LimitError("pandas would align these masks, whose indexes differ")
    flags = other.values if isinstance(other, Column) else np.asarray(other)
    if own.values.dtype != bool or flags.dtype != bool:
        functions.refuse("this operator of a Series is compiled only for masks", "Use .values")
    return function(own.data, flags)


def _flagging(combine: Any, function: Any) -> Any:
    return lambda self, other: Column(np.dtype(bool), combine(function, self, other), self.tags, self.order)


def _elementwise(function: Any) -> Any:
    return lambda self: holding(self, function(self.values))


for _name in dates.COMPARISONS:
    setattr(Column, f"__{_name}__", _flagging(_compared, getattr(operator, _name)))
for _name in ("and", "or", "xor"):
    for _side in ("", "r"):
        setattr(Column, f"__{_side}{_name}__", _flagging(_combined, getattr(operator, f"__{_name}__")))
for _name, _unary in {"__invert__": np.invert, "__abs__": np.abs, "abs": np.abs}.items():
    setattr(Column, _name, _elementwise(_unary))


def _filled(own: Any, value: Any) -> Any:
    if not functions.is_number(value):
        functions.refuse("fillna is compiled only with one number", "Pass one")
    values = _numbers(own)
    return holding(own, np.where(values == values, values, np.array(value, values.dtype)))


def _numbers(own: Any) -> Any:
    """Where they can be held in one array without changing the dtype of any."""
    if isinstance(own, Frame) and not _is_of_one_dtype(own.columns):
        functions.refuse("this is compiled only for columns of one dtype", "Use astype or .values first")
    return own.values


@folded(costs.free)
def _is_of_one_dtype(columns: Any) -> Any:
    return len({dtype for _, _, dtype in columns}) == 1


def _shifted(own: Any, periods: Any) -> Any:
    if own.values.dtype != np.float64 or periods < 1:
        functions.refuse("this is compiled only for doubles, and for periods above 0", "Use .values")
    before = np.full(len(own), np.nan)
    before[periods:] = own.values[:-periods]
    return before


for _cls in (Column, Frame):
    for _name, _method in {"fillna": _filled, "isna": _elementwise(np.isnan)}.items():
        setattr(_cls, _name, _method)
Frame.astype = lambda self, dtype: holding(self, self.values.astype(dtype))  # type: ignore[attr-defined]
_OF_COLUMNS: dict[str, Any] = {
    "between": lambda self, left, right: (self >= left) & (self <= right),
    "__neg__": _elementwise(lambda values: ~values if values.dtype == bool else -values),
    "shift": lambda self, periods=1: holding(self, _shifted(self, periods)),
    "diff": lambda self, periods=1: holding(self, self.values - _shifted(self, periods)),
    "median": lambda self: np.median(self.known()) if len(self.known()) else np.nan,
}
for _name, _method in _OF_COLUMNS.items():
    setattr(Column, _name, _method)
