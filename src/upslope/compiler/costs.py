"""Upper bounds on the work and memory of a pure call, found from its arguments before it starts.

The unit is one element of an array. A bound may be far too high: the call is then left to run time.
"""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler.plain_data import LONGEST_INTEGER, OBJECT, TABLES, Survey, known_name

MOST = 2**24  # for one call: 128 MB of float64
MOST_IN_ALL = 2**27  # for one class
SMALL = 2**10  # a call that costs no more is not counted


class Call(NamedTuple):
    things: Sequence[Any]  # the positional arguments, then the others
    names: Sequence[str]  # of the others
    sizes: Sequence[float]

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        count = len(self.things) - len(self.names)
        if name in self.names:
            return self.things[count + self.names.index(name)]
        return self.things[position] if position < count else default


Cost = Callable[[Call], float]


def free(call: Call) -> float:
    return 0


def never(call: Call) -> float:
    """For what is pure, so that it may be left out if nothing reads it, but is not to be run ahead."""
    return math.inf


def linear(call: Call) -> float:
    return sum(call.sizes)


def slow(call: Call) -> float:
    return 16 * linear(call)


def quadratic(call: Call) -> float:
    return linear(call) ** 2


def product(call: Call) -> float:
    """Each element of an argument may meet each of every other."""
    return math.prod(max(size, 1) for size in call.sizes)


def _shapes(call: Call) -> list[tuple[int, ...]]:
    """Raises ValueError for what is ragged."""
    arrays = (list, tuple, range, collections.deque, np.ndarray)
    return [np.shape(x) for x in call.things if isinstance(x, arrays) or known_name(type(x)) in TABLES]


def broadcast(call: Call) -> float:
    if product(call) <= SMALL or linear(call) > MOST:
        return max(product(call), linear(call))
    try:
        shapes = _shapes(call)
    except ValueError:  # no array is made of it
        return linear(call)
    depth = max(map(len, shapes), default=0)
    extents = zip(*((1,) * (depth - len(shape)) + shape for shape in shapes), strict=True)
    return linear(call) + math.prod(map(max, extents))


def _count(thing: Any) -> float:
    """How many times over an argument may ask for something, as a count or as a shape."""
    if isinstance(thing, int | np.integer):
        return min(max(abs(int(thing)), 1), 2**64)
    if isinstance(thing, list | tuple | range | np.ndarray):
        parts = np.ravel(thing) if isinstance(thing, np.ndarray) else thing
        return math.prod(map(_count, parts)) if len(parts) <= 64 else math.inf
    return 1


def _largest(thing: Any) -> float:
    return float(np.abs(np.asarray(thing, float)).max(initial=1))


def counted(call: Call) -> float:
    """The other arguments say how many times over the first is taken."""
    return max(call.sizes[0], 1) * math.prod(map(_count, call.things[1:]))


def square(call: Call) -> float:
    """The integers are the extents of a matrix."""
    return max(map(_count, call.things)) ** 2


def times(call: Call) -> float:
    if any(isinstance(x, str | bytes | list | tuple | collections.deque) for x in call.things):
        counts = [_count(x) for x in call.things if isinstance(x, int | np.integer)]
        return broadcast(call) * math.prod(counts)
    return broadcast(call)


def _bits(count: float) -> float:
    return 1 if count <= LONGEST_INTEGER else math.inf


def power(call: Call) -> float:
    base, exponent = call.argument(0, "base"), call.argument(1, "exp")
    if isinstance(base, int) and isinstance(exponent, int) and len(call.things) == 2:
        return _bits((abs(base) - 1).bit_length() * exponent)
    return broadcast(call)


def digits(call: Call) -> float:
    """The last argument is about the length of an integer: a shift, a number of decimals, a factorial."""
    return broadcast(call) * (_bits(abs(call.things[-1])) if isinstance(call.things[-1], int) else 1)


def rounded(call: Call) -> float:
    return digits(call) if len(call.things) > 1 else 1


def summed(call: Call) -> float:
    return quadratic(call) / OBJECT if isinstance(call.argument(1, "start"), list | tuple) else linear(call)


def formatted(call: Call) -> float:
    """A number in the text may be a width, and so may an argument if the text refers to one."""
    texts = [x for x in call.things if isinstance(x, str)]
    widths = [float(number) for text in texts for number in re.findall(r"\d+", text)]
    if any(re.search(r"%[^a-zA-Z]*\*|\{[^}]*\{", text) for text in texts):
        widths += [_count(x) for x in call.things]
    return slow(call) + sum(widths)


def modulo(call: Call) -> float:
    return formatted(call) if isinstance(call.things[0], str) else broadcast(call)


def dated(call: Call) -> float:
    return math.inf if any(isinstance(x, str) and x in ("now", "today") for x in call.things) else slow(call)


def arange(call: Call) -> float:
    start, stop = call.argument(0, "start", 0), call.argument(1, "stop")
    return abs((float(start) if stop is None else float(stop) - float(start)) / float(call.argument(2, "step") or 1))


def spaced(call: Call) -> float:
    return broadcast(call) * _count(call.argument(2, "num", 50))


def repeated(call: Call) -> float:
    return linear(call) if linear(call) > MOST else call.sizes[0] * _largest(call.argument(1, "repeats", 1))


def binned(call: Call) -> float:
    if linear(call) > MOST:
        return math.inf
    return linear(call) + _largest(call.argument(0, "x")) + _count(call.argument(2, "minlength"))


def padded(call: Call) -> float:
    if linear(call) > MOST:
        return math.inf
    width = _largest(call.argument(1, "pad_width"))
    return math.prod(extent + 2 * width for extent in np.shape(call.argument(0, "array")))


def multiplied(call: Call) -> float:
    """A product of matrices, whose arithmetic is far quicker than a pass over memory."""
    if linear(call) > MOST:
        return math.inf
    shapes = _shapes(call)
    inner = max((shapes[0] or (1,))[-1], 1) if len(shapes) == 2 else 1
    return linear(call) + math.prod(map(math.prod, shapes)) / inner * (1 / inner + 1 / 64)


def factorised(call: Call) -> float:
    if linear(call) > MOST:
        return math.inf
    sides = [shape[-2:] for shape in _shapes(call) if len(shape) > 1]
    longest = max(map(max, sides), default=1)
    return linear(call) * (1 + longest / 4)


def indexed(call: Call) -> float:
    """The first argument by the last. Numbers and slices give one item, or a view."""
    whole, key = call.things[0], call.things[-1]
    if isinstance(whole, collections.defaultdict):  # which would call its factory
        return math.inf
    if isinstance(whole, str | bytes | list | tuple | dict):
        return linear(call) if isinstance(key, slice) else 0
    parts = [part for part in (key if isinstance(key, tuple) else (key,)) if not isinstance(part, str | slice)]
    picked = math.prod(map(Survey().size, parts))
    return 0 if picked <= 1 else linear(call) + picked * math.prod(getattr(whole, "shape", ())[1:])


def space(call: Call) -> float:
    return 4 * (linear(call) + _count(call.argument(2, "shape")))
