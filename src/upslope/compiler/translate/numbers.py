"""Numbers. Each is carried as an i64 or a double, with the exact class that Python would give it."""

from __future__ import annotations

import enum
from collections.abc import Container, Sequence

import numpy as np

from upslope.compiler import hooks
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import LIBRARY, original
from upslope.compiler.translate.code import Bit, double
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Unknown, Value, class_of, is_const
from upslope.compiler.types import CONTINUOUS, KINDS, MISSING, TAGS, Number, kind_of, number

WHOLE = tuple(kind for kind in KINDS if kind not in CONTINUOUS)
PYTHON = (bool, int, float)
EXACT = 2**53  # doubles hold every integer up to this
TOO_LARGE = "this integer has outgrown what compiled code holds exactly; keep it smaller, or make it a float"


def is_number(value: Value) -> bool:
    if isinstance(value, Const):
        return kind_of(value.value) is not None or _is_whole_member(value.value)
    return isinstance(value, Run) and isinstance(value.type, Number)


def _is_whole_member(thing: object) -> bool:
    """A member of an IntEnum, whose operators are those of an int."""
    if not (isinstance(thing, enum.Enum) and isinstance(thing, int)):
        return False
    return not any(hooks.is_special(name) for name in hooks.hooks_of(type(thing)) - hooks.OF_TEXT)


def is_boxed(value: Value) -> bool:
    """Whether a number may be an array of no dimensions in Python."""
    if isinstance(value, Const):
        return isinstance(value.value, np.ndarray) and not value.value.ndim
    return isinstance(value, Run) and any(isinstance(option, Number) and option.boxed for option in value.type.options)


def refuse_if_boxed(c: Context, value: Value, what: str) -> None:
    if c.users and is_boxed(value):
        reason = f"this {what} what may be an array of no dimensions, which compiled code holds as a number"
        c.refuse(reason, "Put float(...) around it where it is made, or give it one element, as in np.array([1.0])")


def as_number(c: Context, value: Value) -> Run:
    if isinstance(value, Unknown):
        raise value.refusal
    if not is_number(value):
        cls = class_of(value)
        convertible = any(hooks.lookup(cls, name) is not MISSING for name in ("__index__", "__float__"))
        if convertible or cls is str or cls.__module__.startswith(LIBRARY):  # Python or NumPy may take it
            reason = f"compiled code needs a number here, not a {original(cls).__name__}"
            by_accident = cls in (np.ndarray, str) or issubclass(cls, tuple)  # it may be here only as a wider type
            (c.gap if by_accident and not c.catches(TypeError) else c.refuse)(
                reason, "Convert it first, in __init__ or with .item()"
            )
        c.mismatch(TypeError, f"a number is needed, not a {cls.__name__}", cls)
    if isinstance(value, Const) and isinstance(value.value, enum.Enum):
        value = Const(value.value.value)
    return realise(c, value)


def integer(operand: str, kind: type = int) -> Run:
    return Run(number(kind), [operand])


def boolean(c: Context, truth: Bit, kind: type = bool) -> Value:
    return Const(kind(truth)) if isinstance(truth, bool) else integer(c.code.op(f"zext i1 {truth} to i64"), kind)


def tag(x: Run) -> str:
    return x.words[1] if len(x.words) > 1 else str(TAGS[x.type.kinds[0]])


def is_kind(c: Context, x: Run, kinds: Container[type]) -> Bit:
    matching = [kind for kind in x.type.kinds if kind in kinds]
    if len(matching) in (0, len(x.type.kinds)):
        return bool(matching)
    flags = c.code.op(f"lshr i64 {sum(1 << TAGS[kind] for kind in matching)}, {x.words[1]}")
    return c.code.op(f"trunc i64 {flags} to i1")


def real(c: Context, x: Run) -> str:
    word = x.words[0]
    return word if x.type.real else c.code.op(f"sitofp i64 {word} to double") if word[0] == "%" else double(int(word))


def whole(c: Context, x: Run) -> str:
    return c.code.call("i64", "llvm.fptosi.sat.i64.f64", ("double", x.words[0])) if x.type.real else x.words[0]


def index(c: Context, value: Value, error: type[Exception] = TypeError) -> str:
    """A number that must be an integer."""
    x = as_number(c, value)
    if is_kind(c, x, CONTINUOUS) is True:
        c.mismatch(error, "an integer is needed", float)
    c.check(is_kind(c, x, CONTINUOUS), error, "an integer is needed, not a float")
    return whole(c, x)


def truth(c: Context, x: Run) -> Bit:
    return c.code.op(f"fcmp une double {x.words[0]}, 0.0") if x.type.real else c.code.compare("ne", x.words[0], 0)


def widen(c: Context, x: Run, kind: Number) -> Sequence[str]:
    if kind.real and not x.type.real and {int, np.int64} & set(x.type.kinds):
        word = x.words[0]
        large = c.code.compare("ugt", c.code.add(word, EXACT), 2 * EXACT) if word[0] == "%" else abs(int(word)) > EXACT
        c.check("true" if large is True else large, LimitError, TOO_LARGE)  # this may be one arm of a merge
    return [real(c, x) if kind.real else x.words[0], tag(x)][: len(kind.words)]


def narrow(c: Context, word: str, kind: type) -> str:
    """An i64 wrapped into the range of a NumPy integer."""
    dtype = np.dtype(kind)
    if kind is np.bool_:
        return c.code.op(f"zext i1 {c.code.op(f'icmp ne i64 {word}, 0')} to i64")
    if dtype.itemsize == 8:
        return word
    bits = f"i{8 * dtype.itemsize}"
    return c.code.op(
        f"{'sext' if dtype.kind == 'i' else 'zext'} {bits} {c.code.op(f'trunc i64 {word} to {bits}')} to i64"
    )


def single(c: Context, word: str) -> str:
    return c.code.op(f"fpext float {c.code.op(f'fptrunc double {word} to float')} to double")


def is_finite(c: Context, word: str) -> str:
    return c.code.op(f"fcmp one double {c.code.math('llvm.fabs.f64', word)}, {double(np.inf)}")


def cast(c: Context, value: Value, kind: type, strict: bool = True) -> Run:
    """`kind(value)`. Unless `strict`, it is NumPy's `astype`, which raises nothing."""
    if is_const(value, None) and kind in (np.float32, np.float64, np.bool_):
        value = Const(False if kind is np.bool_ else np.nan)
    code, x = c.code, as_number(c, value)
    if x.type.kinds == (kind,):
        return x
    if kind in (bool, np.bool_):
        return realise(c, boolean(c, truth(c, x), kind))
    if kind in CONTINUOUS:
        return Run(number(kind), [single(c, real(c, x)) if kind is np.float32 else real(c, x)])
    if x.type.real:
        if strict:
            c.check(code.op(f"fcmp uno double {x.words[0]}, 0.0"), ValueError, "cannot convert NaN to an integer")
            c.check(code.negate(is_finite(c, x.words[0])), OverflowError, "cannot convert infinity to an integer")
        large = code.op(f"fcmp uge double {code.math('llvm.fabs.f64', x.words[0])}, {double(2.0**63)}")
        c.check(large, LimitError, "this float is too large for a 64-bit integer, or is NaN")
    word = whole(c, x)
    wrapped = word if kind is int else narrow(c, word, kind)
    if wrapped != word:
        beyond = code.compare("ne", wrapped, word)
        if strict:
            c.check(code.both(is_kind(c, x, PYTHON), beyond), OverflowError, f"the number does not fit {kind.__name__}")
    return integer(wrapped, kind)


def select(c: Context, condition: Bit, a: Run, b: Run) -> Run:
    kind = number(*a.type.kinds, *b.type.kinds, boxed=a.type.boxed or b.type.boxed)
    forms = ("double" if kind.real else "i64", "i64")
    pairs = zip(widen(c, a, kind), widen(c, b, kind), forms, strict=False)
    return Run(kind, [c.code.select(condition, x, y, form) for x, y, form in pairs])


def realise(c: Context, value: Value) -> Run:
    """A number in its run-time form."""
    if not isinstance(value, Const):
        return value  # type: ignore[return-value]
    kind = number(kind_of(value.value), boxed=is_boxed(value))  # type: ignore[arg-type]
    if not kind.real and not -(2**63) <= int(value.value) < 2**63:
        c.refuse(f"the integer {value.value} needs more than 64 bits", "Write it as a float")
    if value.literal:
        return Run(kind, [double(float(value.value)) if kind.real else str(int(value.value))])
    return Run(kind, c.constant(value.value, kind))
