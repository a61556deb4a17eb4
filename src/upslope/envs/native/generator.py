"""The `rng` of compiled environments: NumPy's Generator, drawing from the episode's own keyed stream."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload_method, register_model
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel

from upslope.jit.compiling import intrinsic
from upslope.kernels import keys

_WORD = ir.IntType(64)
_DRAWS = {"next_uint64": _WORD, "next_uint32": ir.IntType(32), "next_double": ir.DoubleType()}


class _KeyedType(types.NumPyRandomGeneratorType):  # type: ignore[misc]
    """A type of our own, so that it can be given what Numba's Generator lacks."""


register_model(_KeyedType)(NumPyRandomGeneratorTypeModel)
_KEYED, _PLAIN = _KeyedType("rng"), numba.typeof(np.random.default_rng(0))
_KEYED.name = "Generator"


def _draw(module: Any, name: str) -> Any:
    """A C function that takes one SplitMix64 step on the word at the address it is given."""
    returns = _DRAWS[name]
    function = cgutils.get_or_insert_function(module, ir.FunctionType(returns, [_WORD]), f"upslope_{name}")
    if function.is_declaration:
        function.linkage = "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        state = builder.inttoptr(function.args[0], _WORD.as_pointer())
        z = builder.add(builder.load(state), _WORD(int(keys.GAMMA)))
        builder.store(z, state)
        for shift, factor in keys.MIXERS:
            z = builder.mul(builder.xor(z, builder.lshr(z, _WORD(shift))), _WORD(factor))
        if name == "next_double":
            z = builder.fmul(builder.uitofp(builder.lshr(z, _WORD(11)), returns), returns(2.0**-53))
        builder.ret(builder.trunc(z, returns) if name == "next_uint32" else z)
    return function


@intrinsic
def generator(typing: Any, streams: Any, row: Any) -> Any:
    """The Generator whose state is `streams[row]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = cgutils.create_struct_proxy(numba.typeof(np.random.PCG64(0)))(context, builder)
        first = context.make_array(streams)(context, builder, args[0]).data
        bits.state = builder.ptrtoint(builder.gep(first, [args[1]]), _WORD)
        for name in _DRAWS:
            setattr(bits, f"fnptr_{name}", builder.ptrtoint(_draw(builder.module, name), _WORD))
        rng = cgutils.create_struct_proxy(_KEYED)(context, builder)
        rng.bit_generator = bits._getvalue()
        return rng._getvalue()

    return _KEYED(streams, row), generate


@intrinsic
def _plain(typing: Any, rng: Any) -> Any:
    return _PLAIN(rng), lambda context, builder, signature, args: args[0]


@overload_method(_KeyedType, "integers")
def _integers(rng, low, high=None, size=None, endpoint=False):  # type: ignore[no-untyped-def]
    """Numba's own needs both bounds. It also compares signatures, which rules out annotations here."""
    if high is None or isinstance(high, types.NoneType | types.Omitted):
        return lambda rng, low, high=None, size=None, endpoint=False: _plain(rng).integers(
            0, low, size, np.int64, endpoint
        )
    return lambda rng, low, high=None, size=None, endpoint=False: _plain(rng).integers(
        low, high, size, np.int64, endpoint
    )
