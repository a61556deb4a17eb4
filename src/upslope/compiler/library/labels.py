"""The columns of a DataFrame that do not hold numbers, such as dates. Each value is held as a code."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs, hooks, plain_data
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
    """A value such as a date, whose attributes are looked up in tables."""

    labels: Any
    code: Any

    @staticmethod
    def of(original: Any, labels: Any) -> Any:
        return Label(labels, labels.index.get_loc(original))

    def __getattr__(self, name: Any) -> Any:
        table, method = _mapped(self.labels, name)
        value = unreadable() if table is None else table[self.code]
        return (lambda *args: value) if method else value

    def __eq__(self, other: Any) -> Any:
        return unreadable()


for _name in ("lt", "le", "gt", "ge", "add", "sub", "radd", "rsub"):
    setattr(Label, f"__{_name}__", Label.__eq__)


def element(kind: Any, x: Any) -> Any:
    if isinstance(kind, np.dtype):
        return x.astype(kind)
    return Label(kind, int(x)) if _few_strings(kind) is None else _few_strings(kind)[int(x)]


def coded(column: Any, kind: Any) -> Any:
    """In Python."""
    return np.asarray(column) if isinstance(kind, np.dtype) else kind.index.get_indexer(column)


def kind_of_column(column: Any) -> Any:
    numeric = isinstance(column.dtype, np.dtype) and kind_of_dtype(column.dtype)
    if numeric and column.dtype.kind == "i" and np.abs(np.asarray(column, float)).max(initial=0) >= 2**53:
        return Labels(column)  # a frame's doubles would round them
    return column.dtype if numeric else Labels(column)


def unreadable() -> Any:
    return functions.unknown(
        "this reads a column that does not hold numbers below 2^53", "Turn it into an array in __init__"
    )
