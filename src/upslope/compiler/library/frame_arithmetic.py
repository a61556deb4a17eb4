"""Arithmetic on rows and windows of a DataFrame, where pandas would have nothing to align."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library.frames import Column, Columns, Frame, Row, names_of
from upslope.compiler.registry import folded
from upslope.compiler.translate import functions


def _aligned(own: Any, other: Any) -> Any:
    """The other side of an operator, as numbers in the order of `own`."""
    if functions.is_number(other) or isinstance(other, np.ndarray):
        return other
    if isinstance(own, Column) or not (isinstance(other, Row) or functions.is_constant(other)):
        functions.refuse("pandas would align these by their index", "Take the numbers out with .values first")
    if not _same_names(own.columns, other.columns if isinstance(other, Row) else other):
        functions.refuse("pandas would align these by their names", "Take the numbers out with .values first")
    return other.values


@folded(costs.free)
def _same_names(columns: Any, other: Any) -> Any:
    return names_of(columns) == (names_of(other) if isinstance(other, Columns) else tuple(other.index))


@folded(costs.free)
def _all_of(columns: Any, dtype: Any) -> Any:
    return Columns((place, name, dtype) for place, name, _ in columns)


def _holding(own: Any, values: Any) -> Any:
    """The same labels over other numbers."""
    if isinstance(own, Column):
        return Column(values.dtype, values, own.first)
    columns, data = _all_of(own.columns, values.dtype), values.astype(float)
    return Row(columns, data) if values.ndim == 1 else Frame(columns, data, own.first)


def _operators(cls: Any, name: str, function: Any) -> None:
    setattr(cls, f"__{name}__", lambda self, other: _holding(self, function(self.values, _aligned(self, other))))
    setattr(cls, f"__r{name}__", lambda self, other: _holding(self, function(_aligned(self, other), self.values)))


def _by_column(name: str) -> Any:
    return lambda self: _holding(self, np.array([getattr(self[column], name)() for column in names_of(self.columns)]))


for _cls in (Column, Row, Frame):
    for _name, _function in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}.items():
        _operators(_cls, _name, _function)
for _name in ("mean", "std", "sum", "min", "max"):
    setattr(Frame, _name, _by_column(_name))
