"""Reading a constant DataFrame or Series by position or label. A frame is held as one float64 array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import dates, frame_index, labels
from upslope.compiler.registry import NAMES, folded, stand_in, stands_for
from upslope.compiler.translate import functions


class Columns(frozenset[tuple[int, Any, Any]]):
    """Each column's position, name and dtype, or else its labels. It is part of the frame's type."""


@folded(costs.free)
def names_of(columns: Any) -> Any:
    return tuple(name for _, name, _ in sorted(columns, key=lambda column: column[0]))


@folded(costs.free)
def _names_at(columns: Any, positions: Any) -> Any:
    names = names_of(columns)
    return [names[place] for place in np.arange(len(names))[positions]]


def _named(columns: Any, positions: Any) -> Any:
    return names_of(columns)[positions] if functions.is_number(positions) else _names_at(columns, positions)


@folded(costs.free)
def all_of(columns: Any, dtype: Any) -> Any:
    return Columns((place, name, dtype) for place, name, _ in columns)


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


@folded(costs.free)
def _is_series(cls: Any) -> Any:
    return stand_in(cls) is Column


def as_stand_in(thing: Any) -> Any:
    """A constant Series as a Column, and anything else as it is."""
    return functions.at_run_time(thing) if functions.is_constant(thing) and _is_series(type(thing)) else thing


def _filter(own: Any, mask: Any) -> Any:
    """The flags of a Series for each of the rows of `own`, which pandas matches by their labels."""
    if mask.values.dtype != bool:
        functions.refuse("a Series as a key is compiled only as a mask", "Take its numbers out with .values first")
    if frame_index.POSITIONS in (own.order, mask.order):
        return mask.data
    frame_index.need_labels(own.order)
    frame_index.need_labels(mask.order)
    if np.array_equal(own.tags, mask.tags):
        return mask.data
    if "unique" not in mask.order and len(np.unique(mask.tags)) < len(mask.tags):
        raise ValueError("a mask with repeated labels cannot be aligned")
    return np.array([mask.data[frame_index.only_row(mask.tags, mask.order, label)] for label in own.tags], bool)


def _labelled(own: Any, key: Any) -> Any:
    key = as_stand_in(key)
    return _filter(own, key) if isinstance(key, Column) else frame_index.rows_of(own.tags, own.order, key)


def _is_positional(key: Any) -> Any:
    """Whether it is a slice of integers, which means positions even without `iloc`."""
    return isinstance(key, slice) and all(end is None or functions.is_number(end) for end in (key.start, key.stop))


class Indexer(NamedTuple):
    """`iloc` or `loc`."""

    source: Any
    how: Any

    def __getitem__(self, key: Any) -> Any:
        if functions.is_constant(self.source) and functions.is_constant(key):
            return _indexed(self.source, self.how, key)
        own = functions.at_run_time(self.source)
        if not (isinstance(own, Column) or isinstance(own, Frame)):  # noqa: SIM101
            functions.refuse("a frame whose column names repeat, or have levels, is not compiled", "Rename them")
        rows, rest = (key[0], key[1]) if isinstance(key, tuple) else (key, None)
        return functions.split(self.part, own, rows if self.how == "iloc" else _labelled(own, rows), rest)

    def part(self, own: Any, rows: Any, rest: Any) -> Any:
        part = own.rows(rows)
        if rest is None or frame_index.is_everything(rest):
            return part
        if self.how == "loc" and isinstance(rest, slice):
            functions.refuse("a slice of column names is not compiled", "List the names")
        found = _named(part.columns, rest) if self.how == "iloc" else rest
        single = isinstance(found, str) or functions.is_number(found)
        return part.exactly(found) if isinstance(part, Row) and single else part.chosen(found)

    def __setitem__(self, key: Any, value: Any) -> Any:
        functions.refuse("this changes a DataFrame", "Keep what changes in an array or a list")


def _indexers(cls: Any) -> Any:
    cls.ON_CONSTANTS = ("iloc", "iat", "loc", "at")
    cls.iloc = cls.iat = property(lambda self: Indexer(self, "iloc"))
    cls.loc = cls.at = property(lambda self: Indexer(self, "loc"))
    cls.head = lambda self, n=5: self.rows(slice(None, n))
    cls.tail = lambda self, n=5: self.rows(slice(-n if n else len(self), None))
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


def _reducible(cls: Any) -> Any:
    """Give a Series the reductions that skip NaNs."""
    cls.known = lambda self: self.values[self.data == self.data]
    cls.sum = lambda self: self.known().sum()
    cls.prod = lambda self: self.known().prod()
    cls.mean = lambda self: functions.rough(self.known().mean())
    cls.std = lambda self, ddof=1: functions.rough(self.known().std(ddof=ddof))
    cls.var = lambda self, ddof=1: functions.rough(self.known().var(ddof=ddof))
    cls.min = lambda self: self.known().min() if len(self.known()) else np.nan
    cls.max = lambda self: self.known().max() if len(self.known()) else np.nan
    cls.any = lambda self: self.known().any()
    cls.all = lambda self: self.known().all()
    cls.count = lambda self: np.int64(len(self.known()))
    return cls


@stands_for("pandas.Series", "pandas.DatetimeIndex", "pandas.DatetimeArray")
@_reducible
@_indexers
@_arraylike
class Column(NamedTuple):
    kind: Any
    data: Any
    tags: Any  # the index
    order: Any

    @staticmethod
    def of(original: Any, kind: Any = None, data: Any = None, held: Any = None, order: Any = None) -> Any:
        if original.ndim != 1:
            raise TypeError("this is no column")
        kind = labels.kind_of_column(original) if kind is None else kind
        return Column(kind, labels.coded(original, kind), *frame_index.of(original, order))

    @property
    def values(self) -> Any:
        return self.data if isinstance(self.kind, np.dtype) else labels.unreadable()

    @property
    def index(self) -> Any:
        frame_index.need_labels(self.order)
        kind = dates.Timestamp if "dates" in self.order else np.dtype(int)
        return Column(kind, self.tags, self.tags, frame_index.POSITIONS)

    def rows(self, key: Any) -> Any:
        if functions.is_number(key):
            return labels.element(self.kind, self.data[key])
        return Column(self.kind, self.data[key], self.tags[key], frame_index.order_after(self.order, key))

    def __getitem__(self, key: Any) -> Any:
        return functions.split(self.rows, key if _is_positional(key) else _labelled(self, key))

    def __iter__(self) -> Any:
        for x in self.data:
            yield x.item() if isinstance(self.kind, np.dtype) else labels.element(self.kind, x)

    def item(self) -> Any:
        if len(self) != 1:
            raise ValueError("only a Series of one element can be turned into a number")
        return next(iter(self))

    def astype(self, dtype: Any) -> Any:
        return Column(np.dtype(dtype), self.values.astype(dtype), self.tags, self.order)


class Places(NamedTuple):
    """A row's `iloc`."""

    row: Any

    def __getitem__(self, key: Any) -> Any:
        return self.row.values[key] if functions.is_number(key) else self.row[_names_at(self.row.columns, key)]


def _native(value: Any) -> Any:
    return value.item() if functions.is_number(value) else value


@_reducible
@_arraylike
class Row(NamedTuple):
    columns: Any
    data: Any

    @staticmethod
    def of(original: Any, columns: Any, *_: Any) -> Any:
        if original.ndim != 1:
            raise TypeError("this is no row")
        values = [labels.coded([original[name]], _find(columns, name)[1])[0] for name in names_of(columns)]
        return Row(columns, np.array(values, float))

    @property
    def values(self) -> Any:
        if not _all_numbers(self.columns):
            return labels.unreadable()
        return self.data.astype(float if _common(self.columns) is None else _common(self.columns))

    @property
    def iloc(self) -> Any:
        return Places(self)

    def exactly(self, name: Any) -> Any:
        """A value with its column's dtype."""
        found = _find(self.columns, name)
        if found is None:
            raise KeyError("there is no such column")
        return labels.element(found[1], self.data[found[0]])

    def __getitem__(self, key: Any) -> Any:
        common = _common(self.columns)
        if functions.is_number(key) and key not in self:  # a position before pandas 3, and an error since
            functions.refuse("this number is not the name of a column", "Use .iloc")
        if isinstance(key, str) or functions.is_number(key):
            return self.exactly(key) if common is None else self.exactly(key).astype(common)
        part = self.chosen(key)
        return part if common is None else Row(all_of(part.columns, common), part.data)

    def chosen(self, key: Any) -> Any:
        """Several values with their columns' dtypes."""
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
        return {name: _native(self[name]) for name in names_of(self.columns)}

    def drop(self, labels: Any) -> Any:
        return self[_without(self.columns, labels)]

    def astype(self, dtype: Any) -> Any:
        return Column(np.dtype(dtype), self.values.astype(dtype), np.arange(len(self)), "")


@stands_for("pandas.DataFrame")
@_indexers
@_arraylike
class Frame(NamedTuple):
    columns: Any
    data: Any
    tags: Any  # the index
    order: Any

    @staticmethod
    def of(original: Any, columns: Any = None, data: Any = None, held: Any = None, order: Any = None) -> Any:
        if not original.columns.is_unique or original.columns.nlevels > 1:  # one name would give several columns
            return None
        named = enumerate(original.columns)
        columns = columns or Columns(
            (place, name, labels.kind_of_column(original.iloc[:, place])) for place, name in named
        )
        data = np.zeros(original.shape)
        for place, _, kind in columns:
            data[:, place] = labels.coded(original.iloc[:, place], kind)
        return Frame(columns, data, *frame_index.of(original, order))

    def rows(self, key: Any) -> Any:
        if functions.is_number(key):
            return Row(self.columns, self.data[key])
        return Frame(self.columns, self.data[key], self.tags[key], frame_index.order_after(self.order, key))

    def __getitem__(self, key: Any) -> Any:
        if _is_positional(key):
            return self.rows(key)
        masked = isinstance(as_stand_in(key), Column) or (isinstance(key, np.ndarray) and key.dtype == bool)
        return self.rows(_labelled(self, key)) if masked or isinstance(key, slice) else self.chosen(key)

    def iterrows(self: Any) -> Any:
        for row, label in enumerate(self.index):
            yield label, self.rows(row)

    def chosen(self, key: Any) -> Any:
        """A column, or several."""
        if isinstance(key, str) or functions.is_number(key):
            found = _find(self.columns, key)
            if found is None:
                raise KeyError("there is no such column")
            dtype = found[1] if isinstance(found[1], np.dtype) else int
            return Column(found[1], self.data[:, found[0]].astype(dtype, copy=False), self.tags, self.order)
        kept, positions = _chosen(self.columns, key)
        return Frame(kept, self.data[:, positions], self.tags, self.order)

    def drop(self, *, columns: Any) -> Any:
        return self[_without(self.columns, columns)]

    def reset_index(self, drop: Any) -> Any:
        if not drop:
            functions.refuse("reset_index is compiled only with drop=True", "Pass that")
        return Frame(self.columns, self.data, np.arange(len(self)), frame_index.COUNTING)


NAMES[Row] = NAMES[Column]
for _name in ("values", "__getattr__", "__contains__"):
    setattr(Frame, _name, vars(Row)[_name])
Frame.index = Column.index  # type: ignore[assignment,method-assign]
