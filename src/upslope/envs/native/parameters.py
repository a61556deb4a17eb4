"""A NativeEnv's `params`, read from memory at run time so that other values need no new compile."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils, errors
from numba.np.arrayobj import populate_array

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.jit.compiling import intrinsic


class Parameters:
    """Numbers and arrays of numbers are passed. Anything else, such as a tuple or a string, is built into the code."""

    def __init__(self, params: Any) -> None:
        self._params = params
        self._kept = [np.array(value, order="A") if _is_passed(value) else None for value in params]
        words = [word for own in self._kept if own is not None for word in (own.ctypes.data, *own.shape, *own.strides)]
        self._words = np.array(words, np.int64)
        self.address: int = self._words.ctypes.data
        for own in self._kept:
            if own is not None:
                own.flags.writeable = False

    def built_in(self) -> dict[str, Any]:
        """What the compiled code depends on."""
        parts = zip(self._params._fields, self._params, self._kept, strict=True)
        return {name: value if own is None else repr(_type(value, own)) for name, value, own in parts}

    def reader(self) -> Any:
        """For kernels, a function from `address` to the named tuple."""
        pairs = list(zip(self._params, self._kept, strict=True))
        try:
            kinds = [_type(value, own) for value, own in pairs]
        except (ValueError, errors.NumbaError) as error:
            raise UsageError(f"a NativeEnv's params must be numbers, arrays, strings or tuples: {error}") from error
        whole = types.BaseTuple.from_types(kinds, type(self._params))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            start, values = builder.inttoptr(args[0], cgutils.intp_t.as_pointer()), []
            words = (builder.load(builder.gep(start, [cgutils.intp_t(n)])) for n in range(len(self._words)))
            for (value, own), kind in zip(pairs, kinds, strict=True):
                if own is None:
                    values.append(context.get_constant_generic(builder, kind, value))
                    continue
                element = getattr(kind, "dtype", kind)
                data = builder.inttoptr(next(words), context.get_data_type(element).as_pointer())
                if not isinstance(kind, types.Array):
                    values.append(context.unpack_value(builder, kind, data))
                    continue
                shape, strides = ([next(words) for _ in own.shape] for _ in range(2))
                array = context.make_array(kind)(context, builder)
                values.append(populate_array(array, data, shape, strides, own.itemsize, meminfo=None)._getvalue())
            return context.make_tuple(builder, whole, values)

        def read(typing: Any, address: Any) -> Any:
            return whole(types.int64), generate

        return intrinsic(read)

    def overrider(self, names: list[str]) -> Any:
        """For kernels, a function of the named tuple and a row that ends with other values for `names`."""
        places = [self._params._fields.index(name) for name in names]

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            (kinds, array), params = signature.args, args[0]
            row = context.make_array(array)(context, builder, args[1])
            for back, place in enumerate(places, -len(places)):
                value = builder.load(builder.gep(row.data, [builder.add(row.nitems, cgutils.intp_t(back))]))
                params = builder.insert_value(params, context.cast(builder, value, array.dtype, kinds[place]), place)
            return params

        def override(typing: Any, params: Any, row: Any) -> Any:
            return params(params, row), generate

        return intrinsic(override)

    def explain(self, error: Exception) -> Exception:
        return error


def _is_passed(value: Any) -> bool:
    plain = type(value) in (bool, int, float) or isinstance(value, np.generic | np.ndarray)
    return plain and np.asarray(value).dtype.kind in "biufc"


def _type(value: Any, own: Array | None) -> Any:
    return numba.typeof(own if own is not None and isinstance(value, np.ndarray) else value)
