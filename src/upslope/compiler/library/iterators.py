"""Iterators. Most are generators, translated around the loop that consumes them. Those that can be kept are objects."""

from __future__ import annotations

import collections
import itertools
import warnings
from typing import Any

import numpy as np

from upslope.compiler.object_graph import CURSORS
from upslope.compiler.registry import replaces, stands_for, whole_primitive
from upslope.compiler.translate import functions
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Value
from upslope.compiler.types import MISSING


def _pickled(iterator: Any) -> Any:
    """In Python: the arguments and the state that would make it again. Python 3.14 no longer tells of `itertools`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return (*iterator.__reduce__()[1:], MISSING)[:2]
    except TypeError:
        return None, None


class Iterator:
    def __iter__(self) -> Any:
        return self


@stands_for(*CURSORS)
class Cursor(Iterator):
    """A place in a sequence. Once it has run out, it lets the sequence go."""

    def __init__(self, items: Any, index: Any = 0) -> None:
        self._items, self._index = items, index

    @staticmethod
    def of(original: Any) -> Any:
        (items,), index = _pickled(original)
        return Cursor(None) if index is MISSING else Cursor(items, index or 0)

    def __next__(self) -> Any:
        items = self._items
        if items is None or self._index >= len(items):
            self._items = None
            raise StopIteration
        self._index += 1
        return functions.split(_item, items, self._index - 1)


@stands_for(itertools.count)
class Count(Iterator):
    def __init__(self, start: Any = 0, step: Any = 1) -> None:
        self.coming, self.step = start, step

    @staticmethod
    def of(original: Any) -> Any:
        given, _ = _pickled(original)
        return given and Count(*given)

    def __next__(self) -> Any:
        number, self.coming = self.coming, self.coming + self.step
        return number


@stands_for(itertools.cycle)
class Cycle(Iterator):
    def __init__(self, iterable: Any) -> None:
        if not (_is_indexed(iterable) or functions.is_iterator(iterable)):
            functions.refuse("a cycle is compiled only over a list, a tuple, a range or an array", "Make a list of it")
        self._source, self._saved, self._index = iter(iterable), [], 0  # type: ignore[var-annotated]

    @staticmethod
    def of(original: Any) -> Any:
        given, state = _pickled(original)
        if not given or type(given[0]) not in CURSORS:
            return None
        own, (saved, repeats) = Cycle.__new__(Cycle), state
        own._source, own._saved = None if repeats else given[0], saved
        own._index = Cursor.of(given[0])._index if repeats else 0
        return own

    def __next__(self) -> Any:
        source = self._source
        if source is not None:
            try:
                item = next(source)
            except StopIteration:
                self._source = None
            else:
                self._saved.append(item)
                return item
        if not self._saved:
            raise StopIteration
        item, self._index = self._saved[self._index], (self._index + 1) % len(self._saved)
        return item


replaces(itertools.count)(Count)
replaces(itertools.cycle)(Cycle)


def drained(iterator: Any) -> Any:
    """A loop over what has `__next__`."""
    while True:
        try:
            item = functions.special(iterator, "__next__")
        except StopIteration:
            return
        yield item


def _is_indexed(items: Any) -> Any:
    return isinstance(items, (list, tuple, range, np.ndarray, str))


def _item(items: Any, index: Any) -> Any:
    return items.start + index * items.step if isinstance(items, range) else items[index]


def _lazily(items: Any) -> Any:
    yield from items


def _iterator(items: Any) -> Any:
    if functions.holds_for_all(lambda own: isinstance(own, dict), items):  # one loop serves dicts of either kind
        return _lazily(items)
    return functions.split(_iterator_of_one, items)


def _iterator_of_one(items: Any) -> Any:
    if functions.is_lazy(items) or functions.is_iterator(items):
        return items
    if items is None or functions.is_number(items):
        raise TypeError("a number or None cannot be iterated")
    return Cursor(items) if _is_indexed(items) else _lazily(items)


@replaces(iter)
@whole_primitive
def _iter(c: Context, items: Value) -> Value:
    return c.invoke(_iterator, items)


@replaces(next)
def _next(items: Any, default: Any = MISSING) -> Any:
    for item in items if functions.is_lazy(items) else drained(items):
        return item
    if default is MISSING:
        raise StopIteration
    return default


@replaces(itertools.repeat)
def _repeat(item: Any, times: Any = None) -> Any:
    if times is not None:
        for _ in range(times):
            yield item
        return
    while True:
        yield item


def _can_wait(items: Any) -> Any:
    """Whether its items can be asked for one at a time, outside a loop of its own."""
    return not functions.is_lazy(items) and (_is_indexed(items) or functions.is_iterator(items))


def _leader(columns: Any, index: Any) -> Any:
    if index == len(columns):
        return 0
    return _leader(columns, index + 1) if functions.holds_for_all(_can_wait, columns[index]) else index


def _taken(items: Any, count: Any) -> Any:
    if functions.is_iterator(items):
        return functions.special(items, "__next__")
    if count >= len(items):
        raise StopIteration
    return _item(items, count)


def _row(columns: Any, count: Any) -> Any:
    return tuple([functions.split(_taken, column, count) for column in columns])


@replaces(zip)
def _zip(*columns: Any, strict: Any = False) -> Any:
    """The loop is that of the first column that needs one. Any later such is read beforehand, if nothing can tell."""
    if len(columns) == 0:
        return
    leader = 0 if strict else _leader(columns, 0)
    before, after = columns[:leader], columns[leader + 1 :]
    ready = [one if functions.holds_for_all(_can_wait, one) else functions.in_advance(one) for one in after]
    count = 0
    try:
        head = _row(before, count)
    except StopIteration:
        return
    for item in columns[leader]:
        try:
            tail = _row(ready, count)
        except StopIteration:
            if strict:
                raise ValueError("zip's arguments differ in length") from None
            return
        for _ in functions.undisturbed([one for one in after if not functions.holds_for_all(_can_wait, one)]):
            yield (*head, item, *tail)
        count += 1
        try:
            head = _row(before, count)
        except StopIteration:
            return
    for column in ready if strict else ():
        try:
            functions.split(_taken, column, count)
        except StopIteration:
            continue
        raise ValueError("zip's arguments differ in length")


@replaces(reversed)
def _reversed(items: Any) -> Any:
    return _backwards(items, len(items) if isinstance(items, list) else None)


def _backwards(items: Any, length: Any) -> Any:
    if isinstance(items, collections.deque) or (functions.is_object(items) and hasattr(items, "__reversed__")):
        yield from functions.special(items, "__reversed__")
    elif isinstance(items, list) and functions.is_in_memory(items):
        index = length - 1
        while 0 <= index < len(items):  # the loop may change the list
            yield items[index]
            index -= 1
    elif _is_indexed(items):
        yield from items[::-1]
    else:
        for item in list(items)[::-1]:
            for _ in functions.undisturbed([items]):
                yield item


def _pool(items: Any) -> Any:
    """The items as they are now."""
    settled = isinstance(items, tuple) or (functions.is_constant(items) and isinstance(items, list))
    return items if settled else functions.collect(items, tuple)


@replaces(enumerate)
def _enumerate(items: Any, start: Any = 0) -> Any:
    for item in items:
        yield start, item
        start += 1


@replaces(map)
def _map(function: Any, *columns: Any) -> Any:
    for row in zip(*columns):  # noqa: B905
        yield function(*row)


@replaces(filter)
def _filter(function: Any, items: Any) -> Any:
    for item in items:
        if item if function is None else function(item):
            yield item


@replaces(itertools.product)
def _product(*columns: Any, repeat: Any = 1) -> Any:
    pools = tuple([column if isinstance(column, range) else _pool(column) for column in columns])
    return _crossed(*pools * repeat)


def _crossed(*pools: Any) -> Any:
    if len(pools) == 0:
        yield ()
        return
    for item in pools[0]:
        for others in itertools.product(*pools[1:]):
            yield (item, *others)


@replaces(itertools.chain)
def _chain(*parts: Any) -> Any:
    for part in parts:
        yield from part


@replaces(itertools.pairwise)
def _pairwise(items: Any) -> Any:
    last = MISSING
    for item in items:
        if last is not MISSING:
            yield functions.present(last), item
        last = item


@replaces(itertools.combinations)
def _combinations(items: Any, r: Any) -> Any:
    return _subsets(_pool(items), r)


def _subsets(pool: Any, r: Any) -> Any:
    if r == 0:
        yield ()
        return
    for index in range(len(pool)):
        for others in itertools.combinations(pool[index + 1 :], r - 1):
            yield (pool[index], *others)


@replaces(itertools.accumulate)
def _accumulate(items: Any) -> Any:
    total = MISSING
    for item in items:
        total = item if total is MISSING else functions.present(total) + item
        yield total


@replaces(itertools.islice)
def _islice(items: Any, *bounds: Any) -> Any:
    part = slice(*bounds)
    if isinstance(items, tuple):
        yield from items[part]
        return
    start, step = part.start or 0, part.step or 1
    if part.stop is not None and max(start, part.stop) == 0:
        return
    for count, item in enumerate(items):
        if count >= start and (count - start) % step == 0:
            yield item
        if part.stop is not None and count + 1 >= max(start, part.stop):  # before the next item is made
            return
