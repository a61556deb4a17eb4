"""Random numbers that are Python's own, draw for draw.

The distributions are NumPy's C functions, which it exports for this use. They draw from a PCG64 (O'Neill, 2014) or a
Mersenne Twister whose state is an array in the environment.
"""

from __future__ import annotations

import numpy as np

from upslope.compiler.registry import primitive
from upslope.compiler.translate import arrays, numbers, state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Value
from upslope.compiler.types import number

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645

# A PCG64 is six words: its state and its increment, low word first, then whether half a draw is left, and that half.
ROUTINES = f"""
define internal i128 @pcg_wide(i64* %words) alwaysinline nounwind {{
  %low = load i64, i64* %words
  %second = getelementptr i64, i64* %words, i64 1
  %high = load i64, i64* %second
  %wide_low = zext i64 %low to i128
  %wide_high = zext i64 %high to i128
  %raised = shl i128 %wide_high, 64
  %both = or i128 %raised, %wide_low
  ret i128 %both
}}
define internal i64 @pcg_64(i64 %address) nounwind {{
  %words = inttoptr i64 %address to i64*
  %second = getelementptr i64, i64* %words, i64 1
  %third = getelementptr i64, i64* %words, i64 2
  %state = call i128 @pcg_wide(i64* %words)
  %increment = call i128 @pcg_wide(i64* %third)
  %product = mul i128 %state, {_MULTIPLIER}
  %next = add i128 %product, %increment
  %lowered = lshr i128 %next, 64
  %low = trunc i128 %next to i64
  %high = trunc i128 %lowered to i64
  store i64 %low, i64* %words
  store i64 %high, i64* %second
  %mixed = xor i64 %low, %high
  %turn = lshr i64 %high, 58
  %result = call i64 @llvm.fshr.i64(i64 %mixed, i64 %mixed, i64 %turn)
  ret i64 %result
}}
define internal i32 @pcg_32(i64 %address) nounwind {{
  %words = inttoptr i64 %address to i64*
  %flag = getelementptr i64, i64* %words, i64 4
  %half = getelementptr i64, i64* %words, i64 5
  %held = load i64, i64* %flag
  %other = xor i64 %held, 1
  store i64 %other, i64* %flag
  %some = trunc i64 %held to i1
  br i1 %some, label %kept, label %new
kept:
  %old = load i64, i64* %half
  %upper = trunc i64 %old to i32
  ret i32 %upper
new:
  %draw = call i64 @pcg_64(i64 %address)
  %rest = lshr i64 %draw, 32
  store i64 %rest, i64* %half
  %lower = trunc i64 %draw to i32
  ret i32 %lower
}}
define internal double @pcg_double(i64 %address) nounwind {{
  %draw = call i64 @pcg_64(i64 %address)
  %bits = lshr i64 %draw, 11
  %whole = sitofp i64 %bits to double
  %result = fmul double %whole, 0x3CA0000000000000
  ret double %result
}}
declare i64 @llvm.fshr.i64(i64, i64, i64)
declare i64 @upslope_twister_64(i64) nounwind
declare i32 @upslope_twister_32(i64) nounwind
declare double @upslope_twister_double(i64) nounwind
"""
# Room for NumPy's bitgen_t, and for what its binomial works out beforehand.
LOCALS = ["%room = alloca [32 x i64]", "%bitgen = ptrtoint [32 x i64]* %room to i64"]
_SOURCES = {"64": "i64", "32": "i32", "double": "double"}


def _source(c: Context, words: Value) -> tuple[str, str]:
    own = arrays.view(c, state.changeable(c, words))
    return "pcg" if own.kind is np.int64 else "upslope_twister", c.code.add(own.base, own.offset)


@primitive
def raw(c: Context, words: Value, form: Const) -> Value:
    """The next 64 bits, 32 bits or double."""
    name, address = _source(c, words)
    word = c.code.op(f"call {_SOURCES[form.value]} @{name}_{form.value}(i64 {address})")
    if form.value == "double":
        return Run(number(float), [word])
    return numbers.integer(word if form.value == "64" else c.code.op(f"zext i32 {word} to i64"))


@primitive
def draw(c: Context, words: Value, function: Const, signature: Const, *args: Value) -> Value:
    """Call NumPy's `random_NAME`. A signature is the result's letter and the arguments': f, i, or s for room."""
    code, (name, address) = c.code, _source(c, words)
    sources = [f"ptrtoint ({kind} (i64)* @{name}_{form} to i64)" for form, kind in _SOURCES.items()]
    for offset, word in enumerate([address, *sources, sources[0], "0"]):
        code.emit(f"store i64 {word}, i64* {code.pointer('%bitgen', 'i64', 8 * offset)}")
    given, typed = iter(args), [("i64", "%bitgen")]
    for letter in signature.value[1:]:
        if letter == "s":
            typed.append(("i64", code.add("%bitgen", 40)))
        elif letter == "f":
            typed.append(("double", numbers.real(c, numbers.as_number(c, next(given)))))
        else:
            typed.append(("i64", numbers.index(c, next(given))))
    real = signature.value[0] == "f"
    return Run(
        number(float if real else int), [code.call("double" if real else "i64", f"random_{function.value}", *typed)]
    )
