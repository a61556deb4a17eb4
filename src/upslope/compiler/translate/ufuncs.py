"""The functions of one or two numbers in `math` and NumPy."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler.registry import primitive, replaces
from upslope.compiler.translate import (
    arithmetic,
    arrays,
    broadcasting,
    numbers,
)
from upslope.compiler.translate.code import double
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import NONE, Items, Run, Value, is_const
from upslope.compiler.types import number

_C_NAMES = {
    name: name
    for name in [
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "cbrt",
        "hypot",
        "fmod",
    ]
}
_C_NAMES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_EXACT = {name: f"llvm.{name}.f64" for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign")}
_OPERATORS = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv,
    np.floor_divide: operator.floordiv, np.mod: operator.mod, np.power: operator.pow,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
    np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge,
    np.negative: operator.neg, np.abs: operator.abs, np.invert: operator.invert,
}  # fmt: skip


def _of_math(name: str, c: Context, *args: Value) -> Run:
    """A function of `math`, which raises where C gives a NaN or an infinity."""
    code, words = c.code, [numbers.real(c, numbers.as_number(c, arg)) for arg in args]
    word = code.math(name, *words)
    lost = functools.reduce(
        code.both, [numbers.is_finite(c, x) for x in words], code.negate(numbers.is_finite(c, word))
    )
    overflows = name in ("exp", "exp2", "expm1", "sinh", "cosh")
    c.check(lost, OverflowError if overflows else ValueError, f"math {'range' if overflows else 'domain'} error")
    return Run(number(float), [word])


def _of_c(ufunc: np.ufunc, name: str, c: Context, *args: Run) -> Run:
    result = arithmetic.Result(c, ufunc, *args)
    words = [result.operand(x) for x in args]
    c.rough |= np.float32 in result.type.kinds and not name.startswith("llvm")
    return result.of(c.code.math(name, *words) if result.type.real else words[0])


def _of_operator(function: Any, c: Context, *args: Run) -> Any:
    if not any(issubclass(kind, np.generic) for x in args for kind in x.type.kinds):
        args = (strong(c, args[0]), *args[1:])
    return strong(c, arithmetic.binary(c, function, *args) if args[1:] else arithmetic.unary(c, function, *args))


def _extreme(how: str, c: Context, a: Run, b: Run) -> Run:
    code, result = c.code, arithmetic.Result(c, np.maximum, a, b)
    x, y = result.operand(a), result.operand(b)
    if not result.type.real:
        return result.of(code.select(code.compare("s" + how, x, y), x, y))
    first = code.either(code.op(f"fcmp o{how} double {x}, {y}"), code.op(f"fcmp uno double {x}, 0.0"))
    return result.of(code.select(first, x, y, "double"))


def _scaled(ufunc: np.ufunc, factor: float, c: Context, x: Run) -> Run:
    result = arithmetic.Result(c, ufunc, x)
    c.rough |= np.float32 in result.type.kinds
    return result.of(c.code.op(f"fmul double {result.operand(x)}, {double(factor)}"))


def _sign(c: Context, x: Run) -> Run:
    code, result, word = c.code, arithmetic.Result(c, np.sign, x), numbers.real(c, x)
    below = code.select(code.op(f"fcmp olt double {word}, 0.0"), "-1.0", code.op(f"fadd double {word}, 0.0"), "double")
    sign = code.select(code.op(f"fcmp ogt double {word}, 0.0"), "1.0", below, "double")
    return result.of(sign if result.type.real else code.op(f"fptosi double {sign} to i64"))


def _test(how: str, kind: type, c: Context, x: Value) -> Value:
    size = c.code.math("llvm.fabs.f64", numbers.real(c, numbers.as_number(c, x)))
    return numbers.boolean(c, c.code.op(f"fcmp {how} double {size}, {double(math.inf)}"), kind)


def _logical(how: str, c: Context, a: Run, b: Run | None = None) -> Value:
    bits = [numbers.truth(c, x) if x else True for x in (a, b)]
    return numbers.boolean(c, c.code.op(f"{how} i1 {str(bits[0]).lower()}, {str(bits[1]).lower()}"), np.bool_)


def _ufunc(scalar: Callable[..., Value], count: int) -> Any:
    def call(c: Context, *given: Value, out: Value = NONE, where: Value | None = None) -> Value:
        operands, out = given[:count], given[count] if given[count:] else out
        out = out.items[0] if isinstance(out, Items) and out.cls is tuple else out
        if where and is_const(out, None):
            c.refuse("without out=, a ufunc leaves undefined what `where` skips", "Pass out=np.zeros(...)")
        result = broadcasting.elementwise(
            c, lambda *parts: scalar(c, *(numbers.as_number(c, x) for x in parts)), operands
        )
        if where:
            result = c.invoke(np.where, where, result, out)
        return result if is_const(out, None) else c.invoke(broadcasting.overwrite, out, result)

    return primitive(call)


def _register() -> None:
    partial = functools.partial
    scalars: dict[Any, Callable[..., Value]] = {
        ufunc: partial(_of_operator, function) for ufunc, function in _OPERATORS.items()
    }
    for name, symbol in (_C_NAMES | _EXACT).items():
        scalars[getattr(np, name)] = partial(_of_c, getattr(np, name), symbol)
        if name not in ("floor", "ceil", "trunc", "rint", "hypot"):
            replaces(getattr(math, name.replace("arc", "a")))(primitive(partial(_of_math, symbol)))
    for name in ("erf", "erfc", "pow"):
        replaces(getattr(math, name))(primitive(partial(_of_math, name)))
    for name, how in {"isnan": "uno", "isinf": "oeq", "isfinite": "one"}.items():
        scalars[getattr(np, name)] = partial(_test, how, np.bool_)
        replaces(getattr(math, name))(primitive(partial(_test, how, bool)))
    for name, how in {"and": "and", "or": "or", "xor": "xor", "not": "xor"}.items():
        scalars[getattr(np, f"logical_{name}")] = partial(_logical, how)
    for factor, ufuncs in {math.pi / 180: (np.deg2rad, np.radians), 180 / math.pi: (np.rad2deg, np.degrees)}.items():
        scalars |= {ufunc: partial(_scaled, ufunc, factor) for ufunc in ufuncs}
    scalars |= {np.maximum: partial(_extreme, "ge"), np.minimum: partial(_extreme, "le"), np.sign: _sign}
    scalars[np.square] = lambda c, x: _of_operator(operator.mul, c, x, x)
    for ufunc, scalar in scalars.items():
        replaces(ufunc)(_ufunc(scalar, ufunc.nin))


_register()
plain_log = primitive(functools.partial(_of_math, "log"))


def _as_numpy(sample: Any) -> Any:
    return np.asarray(sample)[()]


@primitive
def strong(c: Context, value: Value) -> Value:
    """A Python number as NumPy's."""
    x = numbers.as_number(c, value)
    return (
        x
        if all(issubclass(kind, np.generic) for kind in x.type.kinds)
        else arithmetic.Result(c, _as_numpy, x).of(x.words[0])
    )


def _as_python(sample: Any) -> Any:
    return np.asarray(sample).item()


@primitive
def weak(c: Context, value: Value) -> Value:
    """A NumPy number as Python's."""
    x = numbers.as_number(c, value)
    return arithmetic.Result(c, _as_python, x).of(x.words[0])


@primitive
def fma(c: Context, *args: Value) -> Value:
    return Run(number(float), [c.code.math("llvm.fma.f64", *(numbers.real(c, numbers.as_number(c, x)) for x in args))])


@primitive
def pairwise(c: Context, value: Value) -> Value:
    """The sum of a row of floats."""
    row = arrays.view(c, value)
    words = [c.code.add(row.base, row.offset), row.shape[0], row.strides[0], str(int(row.kind is np.float32))]
    return Run(number(row.kind), [c.code.op(f"call double @pairwise({', '.join(f'i64 {word}' for word in words)})")])


PAIRWISE = """
declare i32 @upslope_pairwise(double*, i8**, i64, i64, i64, i64) nounwind
define internal double @pairwise(i64 %address, i64 %count, i64 %stride, i64 %single) noinline nounwind {
  %result = alloca double
  %error = alloca i8*
  call i32 @upslope_pairwise(double* %result, i8** %error, i64 %address, i64 %count, i64 %stride, i64 %single)
  %sum = load double, double* %result
  ret double %sum
}
"""
