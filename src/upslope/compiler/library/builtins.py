"""Built-in functions, and the parts of `functools`, `copy` and `bisect` that simulators use."""

from __future__ import annotations

import bisect
import collections
import copy
import dataclasses
import functools
import math
import operator
import statistics
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import dicts
from upslope.compiler.registry import described, folded, replaces
from upslope.compiler.translate import copying, functions
from upslope.compiler.types import MISSING


def _best(better: Any, args: Any, key: Any, default: Any) -> Any:
    if len(args) == 2 and key is None and functions.is_number(args[0]) and functions.is_number(args[1]):
        return functions.choose(better(args[1], args[0]), args[1], args[0])
    best = score = MISSING
    items = args[0] if len(args) == 1 else args
    for item in functions.in_any_order(items) if key is None else items:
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
    for item in functions.in_any_order(items) if functions.holds_for_all(functions.is_number, start) else items:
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
    if isinstance(total, np.integer):  # the mean is given their type
        return type(total)(mean)
    return total // len(values) if isinstance(total, int) and total % len(values) == 0 else mean


@replaces(statistics.median)
def _median(items: Any) -> Any:
    values = sorted(items)
    if not values:
        raise statistics.StatisticsError("a median needs at least one number")
    middle = len(values) // 2
    return values[middle] if len(values) % 2 else (values[middle - 1] + values[middle]) / 2


@replaces(any)
def _any(items: Any) -> Any:
    for item in functions.in_any_order(items):  # noqa: SIM110
        if item:
            return True
    return False


@replaces(all)
def _all(items: Any) -> Any:
    for item in functions.in_any_order(items):  # noqa: SIM110
        if not item:
            return False
    return True


@replaces(functools.reduce)
def _reduce(function: Any, items: Any, total: Any = MISSING) -> Any:
    for item in items:
        total = item if total is MISSING else function(functions.present(total), item)
    if total is MISSING:
        raise TypeError("reduce of nothing needs an initial value")
    return functions.present(total)


@replaces(functools.partial)
def _partial(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return Partial(function, args, keywords)


@described("a partial function", "Only call it")
class Partial(NamedTuple):
    func: Any
    args: Any
    keywords: Any

    @staticmethod
    def of(original: Any) -> Any:
        return Partial(original.func, original.args, original.keywords)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


@replaces(operator.itemgetter)
def _itemgetter(key: Any) -> Any:
    return lambda items: items[key]


@replaces(operator.attrgetter)
def _attrgetter(name: Any) -> Any:
    return lambda thing: functools.reduce(getattr, name.split("."), thing)


def bisection(items: Any, x: Any, low: Any, high: Any, right: Any, before: Any = operator.lt) -> Any:
    while low < high:
        middle = (low + high) // 2
        if before(x, items[middle]) if right else not before(items[middle], x):
            high = middle
        else:
            low = middle + 1
    return low


@replaces(bisect.bisect_right)
def _bisect_right(items: Any, x: Any) -> Any:
    return bisection(items, x, 0, len(items), True)


@replaces(bisect.insort_right)
def _insort(items: Any, x: Any) -> Any:
    items.insert(_bisect_right(items, x), x)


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
    twin = copying.blank(type(own))
    for name in copying.field_names(own):
        setattr(twin, name, inner(getattr(own, name, MISSING)))
    return twin


@replaces(copy.copy)
def _copy(thing: Any) -> Any:
    return _copied(thing, _kept)


def deepcopy(thing: Any, memo: Any = None) -> Any:
    twin = _copied(thing, lambda part: functions.split(deepcopy, part, memo))
    if memo is None or (key := copying.identity(thing)) is None:
        return twin
    return functions.split(_first_copy, twin, key, memo)


def _first_copy(twin: Any, key: Any, memo: Any) -> Any:
    """What a list holds twice is copied twice, and the second copy is thrown away."""
    own = copying.in_memory(twin)
    return copying.at_address(own, memo.setdefault(key, copying.address(own)))


@replaces(copy.deepcopy)
def _deepcopy(thing: Any) -> Any:
    if copying.may_repeat_items(thing):
        return deepcopy(copying.in_memory(thing), dicts.Table())
    return deepcopy(thing)


@folded(costs.free)
def _field_names(cls: Any, only_arguments: Any = False) -> Any:
    return tuple(field.name for field in dataclasses.fields(cls) if field.init or not only_arguments)


@replaces(dataclasses.asdict)
def _asdict(thing: Any) -> Any:
    if functions.is_object(thing) and hasattr(type(thing), "__dataclass_fields__"):
        return {name: functions.split(_asdict, getattr(thing, name)) for name in _field_names(type(thing))}
    if isinstance(thing, (list, tuple, dict)):
        return _copied(thing, lambda part: functions.split(_asdict, part))
    return copy.deepcopy(thing)


@replaces(dataclasses.replace)
def _replace(thing: Any, **changes: Any) -> Any:
    return type(thing)(**{**{name: getattr(thing, name) for name in _field_names(type(thing), True)}, **changes})
