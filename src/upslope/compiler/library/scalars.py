"""Functions and methods of single numbers."""

from __future__ import annotations

import enum
import math
import operator
import statistics
from typing import Any

import numpy as np

from upslope.compiler.registry import methods_of, replaces
from upslope.compiler.translate import arrays, functions, ufuncs
from upslope.compiler.types import KINDS


def _scalar(x: Any) -> Any:
    if isinstance(x, np.ndarray) and x.size != 1:
        raise TypeError("only an array of one element can be turned into a number")
    return x.item() if isinstance(x, np.ndarray) else x.value if isinstance(x, enum.Enum) else x


@replaces(int, math.trunc)
def _int(x: Any = 0) -> Any:
    return functions.cast(_scalar(x), int, True)


@replaces(float)
def _float(x: Any = 0.0) -> Any:
    return functions.cast(_scalar(x), float, True)


@replaces(bool)
def _bool(x: Any = False) -> Any:
    return not not x  # noqa: SIM208


def _constructor(kind: Any) -> Any:
    def convert(x: Any) -> Any:
        return functions.cast(x, kind, True) if functions.is_number(x) else np.asarray(x, kind)

    return convert


for _kind in KINDS[3:]:
    replaces(_kind)(_constructor(_kind))


@replaces(abs)
def _abs(x: Any) -> Any:
    return functions.absolute(x)


@replaces(pow)
def _pow(x: Any, y: Any) -> Any:
    return x**y


for _function, _written in {
    operator.add: lambda a, b: a + b,
    operator.sub: lambda a, b: a - b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.and_: lambda a, b: a & b,
    operator.or_: lambda a, b: a | b,
    operator.xor: lambda a, b: a ^ b,
    operator.eq: lambda a, b: a == b,
    operator.ne: lambda a, b: a != b,
    operator.lt: lambda a, b: a < b,
    operator.le: lambda a, b: a <= b,
    operator.gt: lambda a, b: a > b,
    operator.ge: lambda a, b: a >= b,
}.items():
    replaces(_function)(_written)


@replaces(divmod)
def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y


def _rounded(rounding: Any, x: Any) -> Any:
    return int(x) if isinstance(x, int) else int(rounding(float(x)))  # a float would round a large integer


@replaces(round)
def _round(x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounded(np.rint, x)
    if isinstance(x, np.generic):
        return np.round(x, ndigits)
    if ndigits < 0:
        functions.refuse("rounding to tens or more is not compiled", "Divide, round and multiply")
    if isinstance(x, int) or not abs(x) < 1e15:
        return x
    # Python rounds the exact value, so a product that only rounded to a tie is no tie.
    scale = 10.0**ndigits
    scaled = x * scale
    error = ufuncs.fma(x, scale, -scaled)
    if error and abs(scaled - np.trunc(scaled)) == 0.5:
        scaled += math.copysign(0.25, error)
    return float(np.rint(scaled)) / scale


@replaces(math.floor)
def _floor(x: Any) -> Any:
    return _rounded(np.floor, x)


@replaces(math.ceil)
def _ceil(x: Any) -> Any:
    return _rounded(np.ceil, x)


@replaces(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return ufuncs.plain_log(x) if base is None else ufuncs.plain_log(x) / ufuncs.plain_log(base)


@replaces(math.radians)
def _radians(x: Any) -> Any:
    return float(x) * (math.pi / 180)


@replaces(math.degrees)
def _degrees(x: Any) -> Any:
    return float(x) * (180 / math.pi)


@replaces(math.hypot)
def _hypot(*sides: Any) -> Any:
    if len(sides) == 2:
        return float(np.hypot(float(sides[0]), float(sides[1])))
    return math.sqrt(sum([float(side) * float(side) for side in sides]))


@replaces(math.dist)
def _dist(p: Any, q: Any) -> Any:
    return math.sqrt(sum([(float(a) - float(b)) ** 2 for a, b in zip(p, q, strict=True)]))


@replaces(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = abs(float(a) - float(b))
    return bool(a == b) or (math.isfinite(gap) and gap <= max(rel_tol * max(abs(float(a)), abs(float(b))), abs_tol))


@replaces(math.gcd)
def _gcd(a: Any, b: Any) -> Any:
    a, b = abs(_whole(a)), abs(_whole(b))
    while b:
        a, b = b, a % b
    return a


@replaces(operator.index)
def _whole(x: Any) -> Any:
    if not isinstance(x, (int, np.integer)):
        raise TypeError("this takes an integer")
    return int(x)


def _count(x: Any) -> Any:
    if _whole(x) < 0:
        raise ValueError("a count cannot be negative")
    return int(x)


@replaces(math.factorial)
def _factorial(n: Any) -> Any:
    return math.prod(range(2, _count(n) + 1))


@replaces(math.comb)
def _comb(n: Any, k: Any) -> Any:
    n, k, ways = _count(n), _count(k), 1
    for taken in range(1, min(k, n - k) + 1):
        common = math.gcd(ways, taken)
        ways = ways // common * ((n - taken + 1) // (taken // common))
    return ways if k <= n else 0


@replaces(math.isqrt)
def _isqrt(n: Any) -> Any:
    root = int(math.sqrt(_count(n))) + 1
    while root and root > int(n) // root:
        root -= 1
    return root


@methods_of(statistics.NormalDist)
class Normal:
    def cdf(self: Any, x: Any) -> Any:
        return 0.5 * (1.0 + math.erf((x - self.mean) / (self.stdev * math.sqrt(2.0))))

    def pdf(self: Any, x: Any) -> Any:
        return math.exp((x - self.mean) ** 2 / (-2.0 * self.variance)) / math.sqrt(math.tau * self.variance)


@methods_of(*KINDS)
class Scalar:
    shape, ndim, size = (), 0, 1

    @property
    def dtype(self) -> Any:
        return arrays.dtype_of(self)

    def item(self) -> Any:
        return ufuncs.weak(self)

    tolist = item

    def astype(self, dtype: Any) -> Any:
        return functions.cast(self, np.dtype(dtype), False)

    def copy(self) -> Any:
        return self

    squeeze = max = min = copy

    def sum(self: Any) -> Any:
        return np.sum(self)

    def mean(self: Any) -> Any:
        return self / 1

    def clip(self: Any, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def round(self: Any, decimals: Any = 0) -> Any:
        return np.round(self, decimals)

    def any(self) -> Any:
        return np.bool_(self)

    all = any

    def reshape(self: Any, *shape: Any) -> Any:
        return np.atleast_1d(self).reshape(*shape)

    def flatten(self: Any) -> Any:
        return np.atleast_1d(self)

    ravel = flatten

    def is_integer(self: Any) -> Any:
        return bool(self == np.floor(self))

    def bit_length(self: Any) -> Any:
        count, rest = 0, abs(self)
        while rest:
            count, rest = count + 1, rest >> 1
        return count
