"""One RMSprop pass over many tensors, given their addresses: a call per tensor would cost more than its step."""

from __future__ import annotations

from typing import Any

import numba
from numba.np.arrayobj import populate_array

from upslope.interfaces import Array
from upslope.jit.compiling import intrinsic, kernel
from upslope.kernels.optimizers import Rule, rmsprop


@intrinsic
def _array_at(typing: Any, address: Any, size: Any, like: Any) -> Any:
    """As `numba.carray`, which needs the reference counting that kernels turn off."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, item = context.make_array(like)(context, builder), like.dtype.bitwidth // 8
        data = builder.inttoptr(args[0], array.data.type)
        populate_array(array, data, [args[1]], [args[1].type(item)], item, meminfo=None)
        return array._getvalue()

    return like(numba.int64, numba.int64, like), generate


@kernel
def rmsprop_scattered(table: Array, like: Array, first: int, last: int, rule: Rule, lr: float, gain: float) -> None:
    """Step elements `first` to `last` of the tensors laid end to end, whose type is that of `like`.

    A row of `table` is a size, then the addresses of p, grad, v, m and b.
    """
    start = 0
    for row in table:
        low, high = max(first - start, 0), min(last - start, row[0])
        start += row[0]
        if low < high:
            skip, size = low * like.itemsize, high - low
            rmsprop(
                _array_at(row[1] + skip, size, like),
                _array_at(row[2] + skip, size, like),
                _array_at(row[3] + skip, size, like),
                _array_at(row[4] + skip, size, like),
                _array_at(row[5] + skip, size, like),
                rule,
                lr,
                gain,
            )
