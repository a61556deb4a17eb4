"""Finding rows by their labels. An index is held as integers, beside words that say what is known of its `order`."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import builtins, dates, labels
from upslope.compiler.registry import folded
from upslope.compiler.translate import functions

COUNTING = "integers sorted unique"
POSITIONS = "positions"  # of an Index or an array of pandas, which is read by position


def of(original: Any, order: Any) -> Any:
    """In Python: the index of a Series or a DataFrame, and its order unless that is given."""
    if not hasattr(original, "iloc"):
        return np.arange(len(original)), POSITIONS
    index = original.index
    whole = isinstance(index.dtype, np.dtype) and index.dtype.kind == "i"
    if not (whole or labels.kind_of_dates(index) is dates.Timestamp):
        return np.arange(len(index)), ""
    words = ["integers" if whole else "dates", "sorted" * index.is_monotonic_increasing, "unique" * index.is_unique]
    numbers = np.array(index, np.int64) if whole else labels.coded(index, dates.Timestamp)
    return numbers, " ".join(filter(None, words)) if order is None else order


@folded(costs.free)
def _without(order: Any, *lost: Any) -> Any:
    return " ".join(word for word in order.split() if word not in lost)


def order_after(order: Any, rows: Any) -> Any:
    if isinstance(rows, slice):
        return order if rows.step is None else _without(order, "sorted")
    return order if np.asarray(rows).dtype == bool else _without(order, "sorted", "unique")


def is_everything(key: Any) -> Any:
    return isinstance(key, slice) and key.start is None and key.stop is None and key.step is None


def need_labels(order: Any) -> Any:
    if not order:
        functions.refuse("this needs an index of integers or of dates", "Use .iloc or .values, or reset_index")


def _number(order: Any, label: Any) -> Any:
    need_labels(order)
    if "dates" not in order and functions.is_number(label):
        return label
    if "dates" not in order or not isinstance(label, datetime.datetime):
        functions.refuse("this label is not of the index's kind", "Look up an integer by an integer, a date by a date")
    return dates.operand(label).micros


def _range(index: Any, x: Any) -> Any:
    return builtins.bisection(index, x, 0, len(index), False), builtins.bisection(index, x, 0, len(index), True)


def only_row(index: Any, order: Any, x: Any) -> Any:
    """In a unique index. Most count up by one."""
    guess = int(x - index[0]) if len(index) else -1
    if 0 <= guess < len(index) and index[guess] == x:
        return guess
    for row in range(builtins.bisection(index, x, 0, len(index), False) if "sorted" in order else 0, len(index)):
        if index[row] == x:
            return row
        if "sorted" in order:
            break
    raise KeyError("the label is not in the index")


def rows_of(index: Any, order: Any, label: Any) -> Any:
    """What `iloc` would take to give what `loc` does. A label that is repeated gives several rows."""
    if order == POSITIONS:
        return label
    if isinstance(label, slice):
        if is_everything(label):
            return label
        if "sorted" not in order or label.step is not None:
            functions.refuse("a slice of labels needs a sorted index, and no step", "Use .iloc")
        start = None if label.start is None else _range(index, _number(order, label.start))[0]
        return slice(start, None if label.stop is None else _range(index, _number(order, label.stop))[1])
    if isinstance(label, (list, np.ndarray)):
        if isinstance(label, np.ndarray) and label.dtype == bool:
            return label
        if "unique" not in order or (len(label) and isinstance(label[0], (bool, np.bool_))):
            functions.refuse("a list of labels needs a unique index, and a mask must be an array", "Use .iloc")
        return np.array([only_row(index, order, _number(order, one)) for one in label], int)
    x = _number(order, label)
    if "unique" in order:
        return only_row(index, order, x)
    if "sorted" in order:
        first, last = _range(index, x)
        count, rows = last - first, slice(first, last)
    else:
        rows = index == x
        count, first = rows.sum(), int(rows.argmax()) if len(rows) else 0
    if not count:
        raise KeyError("the label is not in the index")
    return first if count == 1 else rows
