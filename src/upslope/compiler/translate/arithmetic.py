"""Arithmetic that means what it does in Python and NumPy 2.

The class of a result is found by trying the operation on samples. That class decides how the result rounds or wraps,
and what is an error.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler.refusal import LimitError
from upslope.compiler.translate import numbers
from upslope.compiler.translate.code import Bit, double
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Value
from upslope.compiler.types import INTEGERS, TAGS, kind_of, number

_INVALID = 15


@functools.cache
def _sample(function: Callable[..., Any], kinds: tuple[type, ...]) -> Any:
    """A result of the type that Python gives. None where it raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*(kind(1) for kind in kinds))
    except TypeError:
        return None


class Result:
    """The kind of what `function` gives for some operands. Where theirs vary, so may this, by a table of nibbles."""

    def __init__(self, c: Context, function: Callable[..., Any], *operands: Run) -> None:
        self.c, code = c, c.code
        samples = {kinds: _sample(function, kinds) for kinds in itertools.product(*(x.type.kinds for x in operands))}
        table = {kinds: kind_of(sample) for kinds, sample in samples.items()}
        lacking = [type(sample) for sample in samples.values() if sample is not None and not kind_of(sample)]
        reason = f"{function.__name__} gives a {lacking[0].__name__} here, which is not compiled" if lacking else ""
        kinds = [kind for kind in table.values() if kind]
        if lacking and not kinds:
            c.refuse(reason, "Convert the operands with float() or astype(float) first")
        if not kinds:
            c.fail(TypeError, f"{function.__name__} cannot take these types of number")
        self.type, own = number(*kinds), str(TAGS[kinds[0]])
        if len(set(table.values())) > 1:
            rows: dict[tuple[type, ...], int] = {}
            for (*first, last), kind in table.items():
                nibble = (TAGS[kind] if kind else _INVALID) << 4 * TAGS[last]
                rows[tuple(first)] = rows.get(tuple(first), 0) | nibble
            row = str(next(iter(rows.values())))
            for before, nibbles in list(rows.items())[1:]:
                row = code.select(numbers.is_kind(c, operands[0], before), str(nibbles), row)
            own = code.op(f"and i64 {code.op(f'lshr i64 {row}, {code.mul(numbers.tag(operands[-1]), 4)}')}, 15")
            if None in table.values():
                error = LimitError if lacking else TypeError  # which no `except` can swallow
                c.check(
                    code.compare("eq", own, _INVALID), error, reason or f"{function.__name__} cannot take these types"
                )
        self._tagged = Run(self.type, ["", own][: len(self.type.words)])

    def among(self, *kinds: type) -> Bit:
        return numbers.is_kind(self.c, self._tagged, kinds)

    def operand(self, x: Run) -> str:
        """An operand as the operation sees it."""
        c = self.c
        for kind in self.type.kinds:
            if kind in INTEGERS[:-1] and int in x.type.kinds:
                beyond = c.code.compare("ne", numbers.narrow(c, numbers.whole(c, x), kind), numbers.whole(c, x))
                c.check(
                    c.code.both(self.among(kind), beyond),
                    OverflowError,
                    f"a Python integer does not fit {kind.__name__}",
                )
        if not self.type.real:
            return numbers.whole(c, x)
        word = numbers.real(c, x)
        if np.float32 not in self.type.kinds or x.type.kinds == (np.float32,):
            return word
        return c.code.select(self.among(np.float32), numbers.single(c, word), word, "double")

    def of(self, word: str) -> Run:
        """The result, rounded or wrapped as its kind demands."""
        c, form = self.c, "double" if self.type.real else "i64"
        for kind in self.type.kinds:
            if kind is np.float32:
                word = c.code.select(self.among(kind), numbers.single(c, word), word, form)
            elif kind is np.bool_ or kind in INTEGERS[:-1]:
                fixed = numbers.integer(numbers.narrow(c, numbers.whole(c, Run(self.type, [word])), kind))
                word = c.code.select(
                    self.among(kind), numbers.real(c, fixed) if self.type.real else fixed.words[0], word, form
                )
        return Run(self.type, [word, *self._tagged.words[1:]])


_PLAIN = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
COMPARISONS = {
    operator.eq: "eq",
    operator.ne: "ne",
    operator.lt: "lt",
    operator.le: "le",
    operator.gt: "gt",
    operator.ge: "ge",
}


def binary(c: Context, function: Any, left: Value, right: Value) -> Run:
    a, b = numbers.as_number(c, left), numbers.as_number(c, right)
    if function in COMPARISONS:
        return Result(c, function, a, b).of(c.code.op(f"zext i1 {compare(c, COMPARISONS[function], a, b)} to i64"))
    if function is operator.pow:
        return _power(c, a, b, right)
    result = Result(c, function, a, b)
    x, y = result.operand(a), result.operand(b)
    return result.of((_real if result.type.real else _whole)(c, function, result, x, y))


def compare(c: Context, how: str, a: Run, b: Run) -> str:
    if not (a.type.real or b.type.real):
        return c.code.op(f"icmp {how if how in ('eq', 'ne') else 's' + how} i64 {a.words[0]}, {b.words[0]}")
    x, y = numbers.real(c, a), numbers.real(c, b)
    if np.float32 in a.type.kinds + b.type.kinds:
        rounded = Result(c, operator.truediv, a, b).among(np.float32)
        x, y = (c.code.select(rounded, numbers.single(c, word), word, "double") for word in (x, y))
    return c.code.op(f"fcmp {'une' if how == 'ne' else 'o' + how} double {x}, {y}")


def _whole(c: Context, function: Any, result: Result, x: str, y: str) -> str:
    code, exact = c.code, result.among(int)
    if function in _BITWISE or (function in _PLAIN and exact is False):
        return code.op(f"{(_BITWISE | _PLAIN)[function]} i64 {x}, {y}")
    if function in _PLAIN:
        pair = code.call("{i64, i1}", f"llvm.s{_PLAIN[function]}.with.overflow.i64", ("i64", x), ("i64", y))
        c.check(code.both(exact, code.op(f"extractvalue {{i64, i1}} {pair}, 1")), LimitError, numbers.TOO_LARGE)
        return code.op(f"extractvalue {{i64, i1}} {pair}, 0")
    if function in (operator.lshift, operator.rshift):
        c.check(code.both(exact, code.compare("slt", y, 0)), ValueError, "negative shift count")
        far = code.compare("ugt", y, 63)
        count = code.select(far, "63", y)
        if function is operator.rshift:
            return code.op(f"ashr i64 {x}, {count}")
        shifted = code.select(far, "0", code.op(f"shl i64 {x}, {count}"))
        c.check(
            code.both(exact, code.compare("ne", code.op(f"ashr i64 {shifted}, {count}"), x)),
            LimitError,
            numbers.TOO_LARGE,
        )
        return shifted
    zero, minus_one = code.compare("eq", y, 0), code.compare("eq", y, -1)  # the processor traps on both
    c.check(code.both(exact, zero), ZeroDivisionError, "integer division or modulo by zero")
    y = code.select(code.either(zero, minus_one), "1", y)
    rest = code.op(f"srem i64 {x}, {y}")
    down = code.both(code.compare("ne", rest, 0), code.compare("slt", code.op(f"xor i64 {rest}, {y}"), 0))
    if function is operator.mod:
        return code.add(rest, code.select(down, y, "0"))
    quotient = code.sub(code.op(f"sdiv i64 {x}, {y}"), code.select(down, "1", "0"))
    return code.select(zero, "0", code.select(minus_one, code.sub("0", x), quotient))


def _real(c: Context, function: Any, result: Result, x: str, y: str) -> str:
    code = c.code
    if function in _PLAIN:
        word = code.op(f"f{_PLAIN[function]} double {x}, {y}")
        return _exact(c, result.among(int, np.int64), word) if function is operator.mul else word
    zero = code.op(f"fcmp oeq double {y}, 0.0")
    c.check(code.both(result.among(*numbers.PYTHON), zero), ZeroDivisionError, "division by zero")
    if function is operator.truediv:
        return code.op(f"fdiv double {x}, {y}")
    rest = code.op(f"frem double {x}, {y}")
    signs = code.op(f"xor i1 {code.op(f'fcmp olt double {y}, 0.0')}, {code.op(f'fcmp olt double {rest}, 0.0')}")
    down = code.both(code.op(f"fcmp one double {rest}, 0.0"), signs)
    if function is operator.mod:
        word = code.select(down, code.op(f"fadd double {rest}, {y}"), rest, "double")
        word = code.math("llvm.copysign.f64", word, y)
    else:
        near = code.op(f"fdiv double {code.op(f'fsub double {x}, {rest}')}, {y}")
        word = code.math("llvm.rint.f64", code.op(f"fsub double {near}, {code.select(down, '1.0', '0.0', 'double')}"))
        word = code.select(zero, code.op(f"fdiv double {x}, {y}"), word, "double")
    return code.select(code.both(zero, result.among(*INTEGERS)), "0.0", word, "double")


def _exact(c: Context, integral: Bit, word: str) -> str:
    """Check a double that may stand for an integer. This also turns its -0.0 into 0."""
    if integral is False:
        return word
    large = c.code.op(f"fcmp ogt double {c.code.math('llvm.fabs.f64', word)}, {double(numbers.EXACT)}")
    c.check(c.code.both(integral, large), LimitError, numbers.TOO_LARGE)
    return c.code.select(integral, c.code.op(f"fadd double {word}, 0.0"), word, "double")


def _power(c: Context, a: Run, b: Run, exponent: Value) -> Run:
    code, result = c.code, Result(c, operator.pow, a, b)
    known = exponent.value if isinstance(exponent, Const) else None
    squared = type(known) is int and known == 2 and exponent.literal  # type: ignore[attr-defined]
    if squared and not result.type.real:
        return result.of(_whole(c, operator.mul, result, result.operand(a), result.operand(a)))
    x, y = (result.operand(one) if result.type.real else numbers.real(c, one) for one in (a, b))
    word = code.op(f"fmul double {x}, {x}") if squared else code.math("pow", x, y)
    c.rough |= np.float32 in result.type.kinds  # even a square goes through powf, if it is a scalar's
    negative: Bit = bool(known < 0) if known is not None else code.op(f"fcmp olt double {y}, 0.0")
    c.check(code.both(result.among(*INTEGERS), negative), ValueError, "NumPy's integers have no negative powers")
    python = result.among(*numbers.PYTHON)
    if python is not False:
        zero = code.both(negative, code.op(f"fcmp oeq double {x}, 0.0"))
        c.check(code.both(python, zero), ZeroDivisionError, "zero cannot be raised to a negative power")
        lost = code.both(
            code.both(numbers.is_finite(c, x), numbers.is_finite(c, y)), code.negate(numbers.is_finite(c, word))
        )
        lost = code.both(lost, result.among(float))
        c.check(code.both(lost, code.op(f"fcmp uno double {word}, 0.0")), LimitError, "this power is a complex number")
        c.check(lost, OverflowError, "the power is too large for a float")
    word = _exact(c, result.among(*numbers.WHOLE), word)
    fraction = code.both(result.among(int), negative)  # in Python, 2 ** -1 is the float 0.5
    if fraction is False:
        return result.of(word if result.type.real else code.op(f"fptosi double {word} to i64"))
    if not result.type.real and len(result.type.kinds) == 1 and fraction is True:
        return Run(number(float), [word])
    own = result.of(word if result.type.real else code.op(f"fptosi double {word} to i64"))
    words = [
        code.select(fraction, word, numbers.real(c, own), "double"),
        code.select(fraction, str(TAGS[float]), numbers.tag(own)),
    ]
    return Run(number(*own.type.kinds, float), words)


def unary(c: Context, function: Any, value: Value) -> Run:
    """-x, +x, ~x or abs(x)."""
    code, x = c.code, numbers.as_number(c, value)
    result = Result(c, function, x)
    word = result.operand(x)
    if function is operator.invert:
        return result.of(code.op(f"xor i64 {word}, {code.select(result.among(np.bool_), '1', '-1')}"))
    if function is operator.pos:
        return result.of(word)
    if not result.type.real:
        negative = code.sub("0", word) if word != "0" else word
        return result.of(
            negative if function is operator.neg else code.select(code.compare("slt", word, 0), negative, word)
        )
    if function is not operator.neg:
        return result.of(code.math("llvm.fabs.f64", word))
    return result.of(
        code.op(f"fsub double {code.select(result.among(*numbers.WHOLE), '0.0', '-0.0', 'double')}, {word}")
    )
