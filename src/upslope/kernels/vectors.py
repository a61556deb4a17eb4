"""One register of floats as a value, for loops too short for LLVM to vectorise well."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

from upslope.jit.compiling import intrinsic
from upslope.kernels.tiles import LANES as LANES

_INT32 = ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT32, LANES)


class _Vector(numba.types.Type):  # type: ignore[misc]
    pass


_VECTOR = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeated(builder: Any, kind: Any, scalar: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _INDICES([0] * LANES))


def _place(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """For (array, at, count): the address, and a mask of the first `count` lanes."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    count = _repeated(builder, _INDICES, builder.trunc(args[2], _INT32))
    mask = builder.icmp_signed("<", _INDICES(list(range(LANES))), count)
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer()), mask


def _call(builder: Any, name: str, returns: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{LANES}f32.p0"), operands)


@intrinsic
def load(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """Up to `count` floats from `at` on, and zeros after them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _place(context, builder, signature, args)
        return _call(builder, "llvm.masked.load", _FLOATS, address, _INT32(4), mask, _FLOATS(None))

    return _VECTOR(array, numba.int64, numba.int64), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _place(context, builder, signature, args)
        _call(builder, "llvm.masked.store", ir.VoidType(), args[3], address, _INT32(4), mask)

    return numba.void(array, numba.int64, numba.int64, _VECTOR), generate


@intrinsic
def splat(typing: Any, x: Any) -> Any:
    return _VECTOR(numba.float32), lambda context, builder, signature, args: _repeated(builder, _FLOATS, args[0])


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _VECTOR(a, b, then, otherwise), generate


def _by_lane(instruction: str) -> Callable[..., Any]:
    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        return _VECTOR(a, b), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    return operation


add, multiply = _by_lane("fadd"), _by_lane("fmul")
