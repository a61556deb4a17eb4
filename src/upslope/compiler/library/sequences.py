"""Lists, tuples and ranges."""

from __future__ import annotations

import operator
from typing import Any

from upslope.compiler import costs
from upslope.compiler.registry import folded, methods_of, replaces
from upslope.compiler.translate import functions, lists, subscripts


def _ordered(items: Any) -> Any:
    if isinstance(items, (set, frozenset)) and not functions.is_constant(items):
        functions.refuse("the order of a set is not kept in compiled code", "Write sorted(...) in place of list(...)")
    return items


@replaces(list)
def listed(items: Any = ()) -> Any:
    return functions.collect(_ordered(items), list)


@replaces(tuple)
def _tuple(items: Any = ()) -> Any:
    return items if type(items) is tuple else functions.collect(_ordered(items), tuple)


def same(a: Any, b: Any) -> Any:
    """Equality as containers test it."""
    return (functions.is_object(a) and a is b) or functions.is_same_view(a, b) or a == b


def search(items: Any, wanted: Any) -> Any:
    for item in items:  # noqa: SIM110
        if same(item, wanted):
            return True
    return False


@folded(costs.linear)
def _nested(text: Any) -> Any:
    return text.tolist() if hasattr(text, "tolist") else list(text)


def item_of_text(text: Any, key: Any) -> Any:
    """An item of a constant string, or of a constant array that does not hold numbers."""
    found = _nested(text)
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            return functions.unknown("this slices text by what changes", "Turn it into an array of numbers in __init__")
        found = found[part]
    return found


def _is_before(a: Any, b: Any, or_equal: Any) -> Any:
    if not isinstance(b, list if isinstance(a, list) else tuple):
        raise TypeError("only a list can be ordered with a list, and a tuple with a tuple")
    for x, y in zip(a, b):  # noqa: B905
        if not same(x, y):
            return bool(x < y)
    return len(a) <= len(b) if or_equal else len(a) < len(b)


@methods_of(tuple)
class Sequence:
    def __getitem__(self: Any, part: Any) -> Any:
        if not isinstance(part, slice):
            raise TypeError("a list or a tuple is indexed by integers or slices")
        first, count, step = subscripts.indices(part, len(self))
        return functions.collect(
            (self[first + step * n] for n in range(count)), list if isinstance(self, list) else tuple
        )

    def __eq__(self: Any, other: Any) -> Any:
        if not isinstance(other, list if isinstance(self, list) else tuple) or len(self) != len(other):
            return False
        for index, item in enumerate(self):  # noqa: SIM110
            if not same(item, other[index]):
                return False
        return True

    def __lt__(self, other: Any) -> Any:
        return _is_before(self, other, False)

    def __le__(self, other: Any) -> Any:
        return _is_before(self, other, True)

    def __gt__(self, other: Any) -> Any:
        return _is_before(other, self, False)

    def __ge__(self, other: Any) -> Any:
        return _is_before(other, self, True)

    def __add__(self: Any, other: Any) -> Any:
        if not isinstance(other, list if isinstance(self, list) else tuple):
            raise TypeError("only a list can be added to a list, and a tuple to a tuple")
        return [*self, *other] if isinstance(self, list) else (*self, *other)

    def __mul__(self: Any, count: Any) -> Any:
        if isinstance(self, tuple) and functions.is_constant(count) and count <= 8:
            return () if count <= 0 else (*self,) + (*self,) * (count - 1)
        return functions.collect(
            (item for _ in range(count) for item in self), list if isinstance(self, list) else tuple
        )

    __rmul__ = __mul__

    def __bool__(self: Any) -> Any:
        return len(self) > 0

    def index(self: Any, wanted: Any) -> Any:
        for index, item in enumerate(self):
            if same(item, wanted):
                return index
        raise ValueError("the item is not in the list")

    def count(self: Any, wanted: Any) -> Any:
        return sum(1 for item in self if same(item, wanted))

    def _replace(self: Any, **changes: Any) -> Any:
        return type(self)(*[changes.get(name, getattr(self, name)) for name in type(self)._fields])


@methods_of(list)
class List(Sequence):
    append = lists.push

    def extend(self: Any, items: Any) -> Any:
        for item in items if isinstance(items, tuple) or functions.is_lazy(items) else list(items):
            self.append(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def __imul__(self: Any, count: Any) -> Any:
        self[:] = self * count
        return self

    def copy(self: Any) -> Any:
        return list(self)

    def clear(self: Any) -> Any:
        lists.remove(self, 0, len(self))

    def pop(self: Any, index: Any = -1) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError("pop from an empty list, or past its end")
        item = self[index]
        lists.remove(self, index + len(self) if index < 0 else index, 1)
        return item

    def remove(self: Any, wanted: Any) -> Any:
        lists.remove(self, self.index(wanted), 1)

    def insert(self: Any, index: Any, item: Any) -> Any:
        place = min(max(index + len(self) if index < 0 else index, 0), len(self))
        self.append(item)
        for later in range(len(self) - 1, place, -1):
            self[later] = self[later - 1]
        self[place] = item

    def __delitem__(self: Any, part: Any) -> Any:
        if not isinstance(part, slice):
            return self.pop(part)
        first, count, _ = subscripts.indices(_run(part), len(self))
        lists.remove(self, first, count)

    def __setitem__(self: Any, part: Any, items: Any) -> Any:
        first, count, _ = subscripts.indices(_run(part), len(self))
        tail = [*items, *self[first + count :]]
        lists.remove(self, first, len(self) - first)
        self.extend(tail)

    def reverse(self: Any) -> Any:
        self[:] = self[::-1]

    def sort(self: Any, *, key: Any = None, reverse: Any = False) -> Any:
        self[:] = sorted(self, key=key, reverse=reverse)


def _run(part: Any) -> Any:
    if part.step is not None:
        functions.refuse("a list's slice with a step cannot be assigned or deleted", "Write it as a loop")
    return part


def order(keys: Any, reverse: Any, before: Any = operator.lt) -> Any:
    """The indices that sort `keys`, by a stable merge sort."""
    count = len(keys)
    source, target = list(range(count)), list(range(count))
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, end):
                later = left == middle
                if left < middle and right < end:
                    a, b = keys[source[left]], keys[source[right]]
                    later = bool(before(a, b) if reverse else before(b, a))
                target[place] = source[right if later else left]
                left, right = left + (not later), right + later
        source, target, width = target, source, 2 * width
    return source


@replaces(sorted)
def _sorted(items: Any, *, key: Any = None, reverse: Any = False) -> Any:
    pool = functions.at_run_time([item for item in (functions.in_any_order(items) if key is None else items)])  # noqa: C416
    return [pool[index] for index in order(pool if key is None else [key(item) for item in pool], reverse)]


@methods_of(range)
class Range:
    def __len__(self: Any) -> Any:
        return max(0, -((self.start - self.stop) // self.step))

    def __getitem__(self: Any, index: Any) -> Any:
        if isinstance(index, slice):
            first, count, step = subscripts.indices(index, len(self))
            start = self.start + first * self.step
            return range(start, start + count * step * self.step, step * self.step)
        if not -len(self) <= index < len(self):
            raise IndexError("the index is out of range")
        return int(self.start + (index + len(self) if index < 0 else index) * self.step)
