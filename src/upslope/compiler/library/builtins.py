"""Built-in functions, and the parts of `itertools`, `copy` and `bisect` that simulators use."""

from __future__ import annotations

import bisect
import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator
import statistics
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import dicts
from upslope.compiler.registry import folded, replaces
from upslope.compiler.translate import functions
from upslope.compiler.types import MISSING


def _best(better: Any, args: Any, key: Any, default: Any) -> Any:
    if len(args) == 2 and key is None and functions.is_number(args[0]) and functions.is_number(args[1]):
        return functions.choose(better(args[1], args[0]), args[1], args[0])
    best = score = MISSING
    for item in args[0] if len(args) == 1 else args:
        own = item if key is None else key(item)
        if score is MISSING or better(own, score):
            best, score = item, own
    if best is MISSING:
        if default is MISSING:
            raise ValueError("min or max of an empty sequence")
        return default
    return functions.present(best)


@replaces(min)
def _min(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _best(lambda a, b: a < b, args, key, default)


@replaces(max)
def _max(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _best(lambda a, b: a > b, args, key, default)


@replaces(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@replaces(math.prod)
def _prod(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@replaces(statistics.fmean)
def _fmean(items: Any) -> Any:
    values = list(items)
    if not values:
        raise statistics.StatisticsError("a mean needs at least one number")
    return sum(values) / len(values)


@replaces(statistics.mean)
def _mean(items: Any) -> Any:
    values = list(items)
    mean, total = _fmean(values), sum(values)
    return total // len(values) if isinstance(total, int) and total % len(values) == 0 else mean


@replaces(any)
def _any(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@replaces(all)
def _all(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@replaces(hasattr)
def _hasattr(thing: Any, name: Any) -> Any:
    return getattr(thing, name, ...) is not ...


@replaces(iter)
def _iter(items: Any) -> Any:
    yield from items


@replaces(next)
def _next(items: Any, default: Any = MISSING) -> Any:
    if not functions.is_lazy(items):
        functions.refuse("this steps an iterator that outlives the step", "Keep a list and an index instead")
    for item in items:
        return item
    if default is MISSING:
        raise StopIteration
    return default


@replaces(enumerate)
def _enumerate(items: Any, start: Any = 0) -> Any:
    for item in items:
        yield start, item
        start += 1


def indexable(items: Any) -> Any:
    return items if isinstance(items, (list, tuple, np.ndarray)) else list(items)


@replaces(zip)
def _zip(first: Any, *others: Any, strict: Any = False) -> Any:
    rest = [functions.in_advance(other) if functions.is_lazy(other) else indexable(other) for other in others]
    for count, item in enumerate(first):
        for other in rest:
            if count >= len(other):
                if strict:
                    raise ValueError("zip's arguments differ in length")
                return
        yield (item, *[other[count] for other in rest])


@replaces(reversed)
def _reversed(items: Any) -> Any:
    if not (isinstance(items, list) and functions.is_in_memory(items)):
        yield from indexable(items)[::-1]
        return
    index = len(items) - 1
    while 0 <= index < len(items):  # the loop may change the list
        yield items[index]
        index -= 1


@replaces(map)
def _map(function: Any, *columns: Any) -> Any:
    for row in zip(*columns):  # noqa: B905
        yield function(*row)


@replaces(filter)
def _filter(function: Any, items: Any) -> Any:
    for item in items:
        if item if function is None else function(item):
            yield item


@replaces(functools.reduce)
def _reduce(function: Any, items: Any, total: Any = MISSING) -> Any:
    for item in items:
        total = item if total is MISSING else function(functions.present(total), item)
    return functions.present(total)


@replaces(itertools.product)
def _product(*columns: Any, repeat: Any = 1) -> Any:
    columns = columns * repeat
    if len(columns) == 0:
        yield ()
        return
    rest = [indexable(column) for column in columns[1:]]
    for item in columns[0]:
        for others in itertools.product(*rest):
            yield (item, *others)


@replaces(itertools.chain)
def _chain(*parts: Any) -> Any:
    for part in parts:
        yield from part


@replaces(itertools.combinations)
def _combinations(items: Any, r: Any) -> Any:
    pool = indexable(items)
    if r == 0:
        yield ()
        return
    for index in range(len(pool)):
        for others in itertools.combinations(pool[index + 1 :], r - 1):
            yield (pool[index], *others)


@replaces(itertools.accumulate)
def _accumulate(items: Any) -> Any:
    total = 0
    for item in items:
        total = total + item
        yield total


@replaces(itertools.islice)
def _islice(items: Any, *bounds: Any) -> Any:
    part = slice(*bounds)
    if isinstance(items, set) or not (functions.is_lazy(items) or functions.is_in_memory(items)):
        yield from indexable(items)[part]
        return
    start, step = part.start or 0, part.step or 1
    if part.stop is not None and max(start, part.stop) == 0:
        return
    for count, item in enumerate(items):
        if count >= start and (count - start) % step == 0:
            yield item
        if part.stop is not None and count + 1 >= max(start, part.stop):  # before the next item is made
            return


@replaces(operator.itemgetter)
def _itemgetter(key: Any) -> Any:
    return lambda items: items[key]


def bisection(items: Any, x: Any, low: Any, high: Any, right: Any) -> Any:
    while low < high:
        middle = (low + high) // 2
        if x < items[middle] if right else not items[middle] < x:
            high = middle
        else:
            low = middle + 1
    return low


@replaces(bisect.bisect_right)
def _bisect_right(items: Any, x: Any) -> Any:
    return bisection(items, x, 0, len(items), True)


@replaces(bisect.bisect_left)
def _bisect_left(items: Any, x: Any) -> Any:
    return bisection(items, x, 0, len(items), False)


@folded(costs.free)
def _members(cls: Any) -> Any:
    return tuple((member.value, member) for member in cls)


def member_of(cls: Any, value: Any) -> Any:
    if isinstance(value, cls):
        return value
    for known, member in _members(cls):
        if known == value:
            return member
    raise ValueError("that is no member of the enum")


def _kept(part: Any) -> Any:
    return part


def _copied(thing: Any, inner: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.copy()
    if isinstance(thing, list):
        return [inner(item) for item in thing]
    if type(thing) is tuple:
        return tuple([inner(item) for item in thing])
    if isinstance(thing, tuple):
        return type(thing)(*[inner(item) for item in thing])
    if isinstance(thing, dict):
        return dicts.alike(thing, {key: inner(value) for key, value in thing.items()})
    if isinstance(thing, collections.deque):
        return collections.deque([inner(item) for item in thing], thing.maxlen)
    if isinstance(thing, set):
        return set(thing)
    if isinstance(thing, frozenset) or not functions.is_object(thing):
        return thing
    if inner is not _kept and hasattr(thing, "__deepcopy__"):
        functions.refuse("a class's own __deepcopy__ is not compiled", "Call a method that makes the copy")
    if inner is _kept and hasattr(thing, "__copy__"):
        return thing.__copy__()
    own = functions.at_run_time(thing)
    twin = functions.blank(type(own))
    for name in functions.field_names(own):
        setattr(twin, name, inner(getattr(own, name, MISSING)))
    return twin


@replaces(copy.copy)
def _copy(thing: Any) -> Any:
    return _copied(thing, _kept)


def deepcopy(thing: Any) -> Any:
    return _copied(thing, deepcopy)


@replaces(copy.deepcopy)
def _deepcopy(thing: Any) -> Any:
    if functions.may_hold_twice(thing):
        functions.refuse("this may hold one object in two places, which a copy would part", "Copy each field in turn")
    return deepcopy(thing)


@folded(costs.free)
def _field_names(cls: Any) -> Any:
    return tuple(field.name for field in dataclasses.fields(cls))


@replaces(dataclasses.asdict)
def _asdict(thing: Any) -> Any:
    if not functions.is_object(thing):
        return copy.deepcopy(thing)
    return {name: _asdict(getattr(thing, name)) for name in _field_names(type(thing))}


@replaces(dataclasses.replace)
def _replace(thing: Any, **changes: Any) -> Any:
    return type(thing)(**{name: changes.get(name, getattr(thing, name)) for name in _field_names(type(thing))})
