"""The columns of a DataFrame that do not hold numbers, such as names. A date is held as its count of
microseconds, and any other value as a code.
"""

from __future__ import annotations

import datetime
import operator
import sys
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs, hooks, plain_data
from upslope.compiler.library import dates
from upslope.compiler.registry import folded
from upslope.compiler.translate import functions
from upslope.compiler.types import Constant, kind_of_dtype


class Labels(Constant):
    """The different values in a column that does not hold numbers."""

    def __init__(self, column: Any) -> None:
        if not plain_data.is_plain_data(column):  # finding the different ones would hash them
            raise TypeError("a column holds objects that are not plain data")
        self.index = sys.modules["pandas"].Index(column.unique())


@folded(costs.free)
def are_categories(labels: Any) -> Any:
    return labels.index.dtype.name == "category"


@folded(costs.free)
def _few_strings(labels: Any) -> Any:
    return tuple(labels.index) if len(labels.index) <= 32 and all(isinstance(x, str) for x in labels.index) else None


@folded(costs.free)
def _mapped(labels: Any, name: Any) -> Any:
    """An attribute of each label or what a method gives, as a list if they are numbers; and if it is a method."""
    if any(name in hooks.hooks_of(cls) for cls in set(map(type, labels.index))):
        return None, False
    found = [getattr(label, name) for label in labels.index]
    method = callable(found[0])
    if method and name not in ("weekday", "isoweekday", "timestamp", "toordinal"):
        return None, True
    found = [one() for one in found] if method else found
    return found if all(isinstance(one, int | float) for one in found) else None, method


class Label(NamedTuple):
    """A value such as a name, or a date with a time zone, whose attributes are looked up in tables."""

    labels: Any
    code: Any

    @staticmethod
    def of(original: Any, labels: Any, *_: Any) -> Any:
        return Label(labels, labels.index.get_loc(original))

    def __getattr__(self, name: Any) -> Any:
        table, method = _mapped(self.labels, name)
        value = unreadable() if table is None else table[self.code]
        return (lambda *args: value) if method else value


@folded(costs.free)
def _ranks(labels: Any, other: Any) -> Any:
    """The places of some labels, and of other labels or one value, when all are sorted. None if they cannot be."""
    ours, theirs = list(labels.index), list(other.index) if isinstance(other, Labels) else [other]
    if set(map(type, ours + theirs)) not in ({str}, {int}):
        return None
    places = {label: place for place, label in enumerate(sorted({*ours, *theirs}))}
    return np.array([places[label] for label in ours]), np.array([places[label] for label in theirs])


def compared(function: Any, labels: Any, codes: Any, other: Any) -> Any:
    """One code or an array of them, with a Label or a constant."""
    if not (isinstance(other, Label) or functions.is_constant(other)):
        return unreadable()
    ranks = _ranks(labels, other.labels if isinstance(other, Label) else other)
    if ranks is None:
        return unreadable()
    return function(ranks[0][codes], ranks[1][other.code if isinstance(other, Label) else 0])


def _comparison(function: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        return compared(function, self.labels, self.code, other).item()

    return compare


Label.IS_ANY_VALUE = True  # type: ignore[attr-defined]  # so nothing may be concluded from its class
for _name in dates.COMPARISONS:
    setattr(Label, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name in ("add", "sub", "radd", "rsub"):
    setattr(Label, f"__{_name}__", lambda self, other: unreadable())


def element(kind: Any, x: Any) -> Any:
    if isinstance(kind, np.dtype):
        return x.astype(kind)
    if not isinstance(kind, Labels):
        return kind(int(x))
    return Label(kind, int(x)) if _few_strings(kind) is None else _few_strings(kind)[int(x)]


def coded(column: Any, kind: Any) -> Any:
    """In Python."""
    if isinstance(kind, Labels):
        return kind.index.get_indexer(column)
    return np.asarray(column) if isinstance(kind, np.dtype) else np.array(column, "datetime64[us]").view(np.int64)


def kind_of_dates(column: Any) -> Any:
    """The stand-in for a column's dates, if a frame's doubles can hold them all."""
    if column.dtype == object and set(map(type, column)) == {datetime.date}:
        kind: Any = dates.Date
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        kind = dates.Timestamp
    else:
        return None
    micros = coded(column, kind)
    exact = kind is dates.Date or np.array_equal(micros.view("datetime64[us]"), column)
    return kind if exact and np.abs(micros.astype(float)).max(initial=0) < 2**53 else None


def kind_of_column(column: Any) -> Any:
    numeric = isinstance(column.dtype, np.dtype) and kind_of_dtype(column.dtype)
    if numeric and column.dtype.kind == "i" and np.abs(np.asarray(column, float)).max(initial=0) >= 2**53:
        return Labels(column)  # a frame's doubles would round them
    return column.dtype if numeric else kind_of_dates(column) or Labels(column)


def unreadable() -> Any:
    return functions.unknown(
        "this reads a column that does not hold numbers below 2^53", "Turn it into an array in __init__"
    )
