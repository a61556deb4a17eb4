"""Calling a kernel again and again on the same arrays, without passing them each time."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, unbox
from numba.np.arrayobj import populate_array

from upslope.jit.compiling import intrinsic, keep_loops_plain, kernel


class _Binding(types.Type):  # type: ignore[misc]
    """The address of the `_words` of a function's first arguments."""

    def __init__(self, module: str, function: str, arguments: Any) -> None:
        self.module, self.function, self.arguments = module, function, arguments
        super().__init__(f"{module}.{function}{arguments}")


@register_model(_Binding)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, manager.lookup(types.int64).get_value_type())


@unbox(_Binding)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_longlong(value))


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        yield from itertools.chain.from_iterable(map(_words, value))
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape, *value.strides)
    elif value is not None:
        yield np.float64(value).view(np.int64).item() if isinstance(value, float | np.floating) else int(value)


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The value that `_words` wrote."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, part, words) for part in kind])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(next(words), array.data.type)
        shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
        populate_array(array, data, shape, strides, context.get_abi_sizeof(context.get_data_type(kind.dtype)), None)
        return array._getvalue()
    if kind is types.none:
        return context.get_dummy_value()
    wide = types.float64 if isinstance(kind, types.Float) else types.int64
    return context.cast(builder, builder.bitcast(next(words), context.get_value_type(wide)), wide, kind)


@intrinsic
def _apply(typing: Any, binding: Any, rest: Any) -> Any:
    function = numba.typeof(getattr(importlib.import_module(binding.module), binding.function))
    call = typing.resolve_function_type(function, (*binding.arguments, *rest), {})

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.inttoptr(args[0], args[0].type.as_pointer())
        words = (builder.load(builder.gep(first, [args[0].type(i)])) for i in itertools.count())
        values = [_read(context, builder, kind, words) for kind in binding.arguments]
        values += [builder.extract_value(args[1], i) for i in range(len(rest))]
        return context.get_function(function, call)(builder, values)

    return call.return_type(binding, rest), generate


@kernel
def _call(binding: Any, rest: Any) -> Any:
    keep_loops_plain()
    return _apply(binding, rest)


def bound(function: Any, *fixed: Any) -> Callable[..., Any]:
    """Like `functools.partial`, for a compiled function whose other arguments are integers."""
    plain, words = function.py_func, np.fromiter(_words(fixed), np.int64)
    binding = _Binding(plain.__module__, plain.__name__, numba.typeof(fixed))
    signature = binding, types.UniTuple(types.int64, plain.__code__.co_argcount - len(fixed))
    dispatcher: Any = _call
    entry, address = dispatcher.compile(signature), words.ctypes.data

    def call(*rest: int) -> Any:
        return entry(address, rest)

    vars(call)["held"] = fixed, words
    return call
