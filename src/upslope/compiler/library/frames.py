"""Reading a constant DataFrame or Series by position or label. A frame is held as one float64 array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import labels
from upslope.compiler.registry import folded, stands_for
from upslope.compiler.translate import functions


class Columns(frozenset[tuple[int, Any, Any]]):
    """Each column's position, name and dtype, or else its labels. It is part of the frame's type."""


@folded(costs.free)
def names_of(columns: Any) -> Any:
    return tuple(name for _, name, _ in sorted(columns, key=lambda column: column[0]))


@folded(costs.free)
def _find(columns: Any, wanted: Any) -> Any:
    return next(((position, dtype) for position, name, dtype in columns if name == wanted), None)


@folded(costs.free)
def _chosen(columns: Any, wanted: Any) -> Any:
    """The columns that a list of names or a slice of positions leaves, and their positions."""
    names = names_of(columns)[wanted] if isinstance(wanted, slice) else list(wanted)
    found = [_find(columns, name) for name in names]
    kept = Columns((place, name, own[1]) for place, (name, own) in enumerate(zip(names, found, strict=True)))
    return kept, np.array([position for position, _ in found], int)


@folded(costs.free)
def _without(columns: Any, unwanted: Any) -> Any:
    return [name for name in names_of(columns) if name not in ([unwanted] if isinstance(unwanted, str) else unwanted)]


@folded(costs.free)
def _common(columns: Any) -> Any:
    """The dtype of a whole row, or None where pandas would keep each value's own."""
    dtypes = [dtype for _, _, dtype in columns]
    mixed = any(not isinstance(dtype, np.dtype) for dtype in dtypes) or len({dtype.kind == "b" for dtype in dtypes}) > 1
    return None if mixed else np.result_type(*dtypes)


@folded(costs.free)
def _all_numbers(columns: Any) -> Any:
    return all(isinstance(dtype, np.dtype) for _, _, dtype in columns)


@folded(costs.indexed)
def _indexed(original: Any, how: Any, key: Any) -> Any:
    return getattr(original, how)[key]


def _first_label(index: Any) -> Any:
    """Labels are kept only where they count up by one."""
    first = int(index[0]) if len(index) and index.dtype.kind == "i" else 0
    return first if index.dtype.kind == "i" and np.array_equal(index, np.arange(first, first + len(index))) else None


def _position(first: Any, label: Any) -> Any:
    if first is None:
        functions.refuse("this looks up a label in an index that does not count up by one", "Use .iloc, or reset_index")
    if isinstance(label, slice):
        start, stop = label.start, label.stop
        return slice(
            None if start is None else max(start - first, 0), None if stop is None else max(stop - first + 1, 0)
        )
    if label < first:
        raise KeyError("the label is not in the index")
    return label - first


def _moved(first: Any, rows: Any, count: Any) -> Any:
    if first is None or not isinstance(rows, slice) or rows.step is not None:
        return None
    return first + (0 if rows.start is None else max(rows.start + count, 0) if rows.start < 0 else rows.start)


class Indexer(NamedTuple):
    """`iloc` or `loc`."""

    source: Any
    how: Any

    def __getitem__(self, key: Any) -> Any:
        if functions.is_constant(self.source) and functions.is_constant(key):
            return _indexed(self.source, self.how, key)
        own = functions.at_run_time(self.source)
        rows, rest = (key[0], key[1]) if isinstance(key, tuple) else (key, None)
        part = own.rows(rows if self.how == "iloc" else _position(own.first, rows))
        if rest is None or (isinstance(rest, slice) and rest.start is rest.stop is rest.step is None):
            return part
        if self.how == "loc" and isinstance(rest, slice):
            functions.refuse("a slice of column names is not compiled", "List the names")
        found = names_of(part.columns)[rest] if self.how == "iloc" and functions.is_number(rest) else rest
        return part.exactly(found) if isinstance(part, Row) and isinstance(found, str) else part[found]

    def __setitem__(self, key: Any, value: Any) -> Any:
        functions.refuse("this changes a DataFrame", "Keep what changes in an array or a list")


def _indexers(cls: Any) -> Any:
    cls.ON_CONSTANTS = ("iloc", "iat", "loc", "at")
    cls.iloc = cls.iat = property(lambda self: Indexer(self, "iloc"))
    cls.loc = cls.at = property(lambda self: Indexer(self, "loc"))
    return cls


def _arraylike(cls: Any) -> Any:
    """Give a class that has `values` what follows from them."""
    cls.__array__ = lambda self: self.values
    cls.__len__ = lambda self: len(self.data)
    cls.__setitem__ = Indexer.__setitem__
    cls.to_numpy = lambda self, dtype=None, copy=False: np.array(self.values, dtype)
    cls.tolist = cls.to_list = lambda self: self.values.tolist()
    cls.copy = lambda self: self
    cls.shape = property(lambda self: self.data.shape)
    cls.empty = property(lambda self: len(self.data) == 0)
    return cls


@stands_for("Series", "DatetimeIndex")
@_indexers
@_arraylike
class Column(NamedTuple):
    kind: Any
    data: Any
    first: Any

    @staticmethod
    def of(original: Any, kind: Any = None) -> Any:
        kind = labels.kind_of_column(original) if kind is None else kind
        return Column(
            kind, labels.coded(original, kind), _first_label(original.index) if hasattr(original, "iloc") else 0
        )

    @property
    def values(self) -> Any:
        return self.data if isinstance(self.kind, np.dtype) else labels.unreadable()

    def rows(self, key: Any) -> Any:
        if functions.is_number(key):
            return labels.element(self.kind, self.data[key])
        return Column(self.kind, self.data[key], _moved(self.first, key, len(self.data)))

    def __getitem__(self, key: Any) -> Any:
        return self.rows(key if isinstance(key, slice) else _position(self.first, key))

    def __iter__(self) -> Any:
        return self.values.tolist()

    def astype(self, dtype: Any) -> Any:
        return Column(np.dtype(dtype), self.values.astype(dtype), self.first)

    def known(self) -> Any:
        return self.values[self.data == self.data]

    def sum(self) -> Any:
        return self.known().sum()

    def mean(self) -> Any:
        return functions.rough(self.known().mean())

    def std(self, ddof: Any = 1) -> Any:
        return functions.rough(self.known().std(ddof=ddof))

    def min(self) -> Any:
        return self.known().min() if len(self.known()) else np.nan

    def max(self) -> Any:
        return self.known().max() if len(self.known()) else np.nan


@_arraylike
class Row(NamedTuple):
    columns: Any
    data: Any

    @staticmethod
    def of(original: Any, columns: Any) -> Any:
        values = [labels.coded([original[name]], _find(columns, name)[1])[0] for name in names_of(columns)]
        return Row(columns, np.array(values, float))

    @property
    def values(self) -> Any:
        if not _all_numbers(self.columns):
            return labels.unreadable()
        return self.data.astype(float if _common(self.columns) is None else _common(self.columns))

    @property
    def iloc(self) -> Any:
        return self.values

    def exactly(self, name: Any) -> Any:
        """A value with its column's dtype."""
        found = _find(self.columns, name)
        if found is None:
            raise KeyError("there is no such column")
        return labels.element(found[1], self.data[found[0]])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) or functions.is_number(key):
            value = self.exactly(key)
            return value if _common(self.columns) is None else value.astype(_common(self.columns))
        kept, positions = _chosen(self.columns, key)
        return Row(kept, self.data[positions])

    def __getattr__(self, name: Any) -> Any:
        if name not in self:
            functions.refuse("this part of pandas is not compiled", "Take the numbers out with .values first")
        return self[name]

    def __contains__(self, name: Any) -> Any:
        return _find(self.columns, name) is not None

    def __iter__(self) -> Any:
        return self.values.tolist()

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def to_dict(self) -> Any:
        return {name: self[name] for name in names_of(self.columns)}

    def drop(self, labels: Any) -> Any:
        return self[_without(self.columns, labels)]

    def astype(self, dtype: Any) -> Any:
        return Column(np.dtype(dtype), self.values.astype(dtype), None)


@stands_for("DataFrame")
@_indexers
@_arraylike
class Frame(NamedTuple):
    columns: Any
    data: Any
    first: Any

    @staticmethod
    def of(original: Any, columns: Any = None) -> Any:
        named = enumerate(original.columns)
        columns = columns or Columns(
            (place, name, labels.kind_of_column(original.iloc[:, place])) for place, name in named
        )
        data = np.zeros(original.shape)
        for place, _, kind in columns:
            data[:, place] = labels.coded(original.iloc[:, place], kind)
        return Frame(columns, data, _first_label(original.index))

    def rows(self, key: Any) -> Any:
        if functions.is_number(key):
            return Row(self.columns, self.data[key])
        return Frame(self.columns, self.data[key], _moved(self.first, key, len(self.data)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) or functions.is_number(key):
            found = _find(self.columns, key)
            if found is None:
                raise KeyError("there is no such column")
            dtype = found[1] if isinstance(found[1], np.dtype) else int
            return Column(found[1], self.data[:, found[0]].astype(dtype, copy=False), self.first)
        kept, positions = _chosen(self.columns, key)
        return Frame(kept, self.data[:, positions], self.first)

    def drop(self, *, columns: Any) -> Any:
        return self[_without(self.columns, columns)]

    def reset_index(self, drop: Any) -> Any:
        if not drop:
            functions.refuse("reset_index is compiled only with drop=True", "Pass that")
        return Frame(self.columns, self.data, 0)


for _name in ("values", "__getattr__", "__contains__"):
    setattr(Frame, _name, vars(Row)[_name])
