"""Checks on the integer operations that Numba answers otherwise than Python: `2 ** -1` and `1 // 0` are 0 there."""

from __future__ import annotations

import operator
from typing import Any

from numba import types
from numba.core import compiler, compiler_machinery, ir, untyped_passes
from numba.extending import overload

from upslope.errors import RunError

_POWERS = (operator.pow, operator.ipow)
_DIVISIONS = (operator.floordiv, operator.ifloordiv, operator.mod, operator.imod)


def _power(base: Any, exponent: Any, message: str) -> None:
    """Exists only compiled."""


def _division(dividend: Any, divisor: Any, message: str) -> None:
    """Exists only compiled."""


def _are_integers(*kinds: Any) -> bool:
    return all(isinstance(kind, types.Integer | types.Boolean) for kind in kinds)


@overload(_power, prefer_literal=True, strict=False, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _compiled_power(base: Any, exponent: Any, message: Any) -> Any:
    text = message.literal_value

    def check(base: Any, exponent: Any, message: Any) -> None:
        if exponent < 0:
            raise RunError(text)

    return check if _are_integers(base, exponent) else lambda base, exponent, message: None


@overload(_division, prefer_literal=True, strict=False, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _compiled_division(dividend: Any, divisor: Any, message: Any) -> Any:
    text = message.literal_value

    def check(dividend: Any, divisor: Any, message: Any) -> None:
        if divisor == 0:
            raise ZeroDivisionError(text)

    return check if _are_integers(dividend, divisor) else lambda dividend, divisor, message: None


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Guard(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "upslope_guard_integers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = [part for statement in block.body for part in (*_checks(block.scope, statement), statement)]
        return True


def _checks(scope: Any, statement: Any) -> list[Any]:
    """What to run before a statement."""
    value, loc = getattr(statement, "value", None), statement.loc
    if not (isinstance(value, ir.Expr) and value.op in ("binop", "inplace_binop") and value.fn in _POWERS + _DIVISIONS):
        return []
    where = f"{loc.filename}, line {loc.line}"
    check: Any
    check, message = _division, f"integer division or modulo by zero, in {where}"
    if value.fn in _POWERS:
        check, message = _power, f"an integer's negative power is 0 once compiled, in {where}; make the base a float"
    function, text, result = (scope.redefine(f"$guard_{name}", loc) for name in ("function", "text", "result"))
    return [
        ir.Assign(ir.Global(check.__name__, check, loc), function, loc),
        ir.Assign(ir.Const(message, loc), text, loc),
        ir.Assign(ir.Expr.call(function, [value.lhs, value.rhs, text], (), loc), result, loc),
    ]


class Guarded(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's pipeline, with the checks."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_Guard, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]
