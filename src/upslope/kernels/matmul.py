"""Matrix products whose bits do not depend on the batch.

Every output is one chain of fused multiply-adds in the order of k, whichever tile computes it. BLAS gives
no such promise, and at these sizes spends much of its time packing operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen

from upslope.interfaces import Array
from upslope.jit.compiling import CHECKED, helper, intrinsic

_FEATURES = numba.config.CPU_FEATURES or codegen.get_host_cpu_features()
# Floats in a register, and registers across a tile: six rows of them must fit beside the operands.
_LANES, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
_PANEL = _LANES * _VECTORS
_HAS_MASKS = "+avx" in _FEATURES  # elsewhere, as on Arm, a masked load becomes a branch for each lane
FROM_ZERO = -1


def _tile(height: int, vectors: int) -> Callable[..., None]:
    """A routine that keeps `height` rows by `vectors` registers of the product in registers.

    A tile one register wide serves the ragged last columns: with masks, or where there are none, lane by lane.
    """
    by_lane = vectors == 1 and not _HAS_MASKS
    int32, int64 = ir.IntType(32), ir.IntType(64)
    vector, indices = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(int32, _LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        c, a, b, start, n, k, a_row, a_col, start_row = cgutils.unpack_tuple(builder, args[0])
        c, a, b, start = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[0], (c, a, b, start), strict=False)
        )
        top, left = args[1:]
        rows = [builder.add(top, int64(r)) for r in range(height)]
        columns = [builder.add(left, int64(v * _LANES)) for v in range(vectors)]

        def call(name: str, returns: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(returns, [operand.type for operand in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

        def splat(kind: Any, scalar: Any) -> Any:
            first = builder.insert_element(kind(ir.Undefined), scalar, int32(0))
            return builder.shuffle_vector(first, first, indices([0] * _LANES))

        def address(base: Any, row: Any, stride: Any, column: Any) -> Any:
            return builder.gep(base, [builder.add(builder.mul(row, stride), column)])

        inside = builder.trunc(builder.sub(n, left), int32) if vectors == 1 else int32(_LANES)
        mask = builder.icmp_signed("<", indices(list(range(_LANES))), splat(indices, inside))

        def lanes(pointer: Any) -> Iterator[tuple[Any, Any]]:
            """Each lane and its place. Those past the edge share the last place, whose own lane comes after them."""
            last = builder.sub(inside, int32(1))
            for lane in map(int32, reversed(range(_LANES))):
                yield lane, builder.gep(pointer, [call("llvm.smin.i32", int32, lane, last)])

        def load_whole(pointer: Any) -> Any:
            return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)

        def load(pointer: Any) -> Any:
            if by_lane:
                value = vector(None)
                for lane, place in lanes(pointer):
                    value = builder.insert_element(value, builder.load(place), lane)
                return value
            pointer = builder.bitcast(pointer, vector.as_pointer())
            return call(f"llvm.masked.load.v{_LANES}f32.p0", vector, pointer, int32(4), mask, vector(None))

        def store(pointer: Any, value: Any) -> None:
            if by_lane:
                for lane, place in lanes(pointer):
                    builder.store(builder.extract_element(value, lane), place)
                return
            pointer = builder.bitcast(pointer, vector.as_pointer())
            call(f"llvm.masked.store.v{_LANES}f32.p0", ir.VoidType(), value, pointer, int32(4), mask)

        def accumulate(first: Any, stop: Any, load_b: Callable[[Any], Any]) -> None:
            with cgutils.for_range(builder, stop, start=first) as loop:
                b_parts = [load_b(address(b, loop.index, n, column)) for column in columns]
                for row, totals in zip(rows, sums, strict=True):
                    factor = splat(vector, builder.load(address(a, row, a_row, builder.mul(loop.index, a_col))))
                    for part, total in zip(b_parts, totals, strict=True):
                        updated = call(f"llvm.fma.v{_LANES}f32", vector, factor, part, builder.load(total))
                        builder.store(updated, total)

        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows]
        cells = [
            (row, column, total)
            for row, totals in zip(rows, sums, strict=True)
            for column, total in zip(columns, totals, strict=True)
        ]
        with builder.if_then(builder.icmp_signed(">=", start_row, int64(0))):
            for row, column, total in cells:
                builder.store(load(address(start, row, start_row, column)), total)
        whole = int64(0)
        if by_lane:  # a whole load may run on into b's next rows, since the lanes past the edge are dropped
            last_rows = builder.sdiv(builder.add(left, int64(_LANES - 1)), n)
            whole = call("llvm.smax.i64", int64, builder.sub(k, last_rows), int64(0))
            accumulate(int64(0), whole, load_whole)
        accumulate(whole, k, load)
        for row, column, total in cells:
            store(address(c, row, n, column), builder.load(total))

    @intrinsic
    def tile(typing: Any, operands: Any, top: Any, left: Any) -> Any:
        return numba.void(operands, numba.int64, numba.int64), generate

    return tile


_wide6, _wide4, _wide1 = (_tile(height, _VECTORS) for height in (6, 4, 1))
_narrow8, _narrow4, _narrow1 = (_tile(height, 1) for height in (8, 4, 1))


@helper
def matmul(
    c: Array, a: Array, b: Array, start: Array, m: int, n: int, k: int, a_row: int, a_col: int, start_row: int
) -> None:
    """c[i, j] = start[i * start_row + j] + sum_p a[i * a_row + p * a_col] * b[p, j], on flat float32 arrays.

    `c` is (m, n) and `b` is (k, n). With FROM_ZERO as `start_row`, `start` is not read.
    """
    if CHECKED and m and n:  # the tiles use bare pointers
        assert len(c) >= m * n
        assert len(b) >= k * n
        assert k == 0 or len(a) > (m - 1) * a_row + (k - 1) * a_col
        assert start_row == FROM_ZERO or len(start) >= (m - 1) * start_row + n
    operands = (c, a, b, start, n, k, a_row, a_col, start_row)
    wide = n - n % _PANEL
    for left in range(0, wide, _PANEL):
        top = 0
        while m - top >= 6 and m - top != 8:  # eight rows go faster as two fours than as a six and two ones
            _wide6(operands, top, left)
            top += 6
        while m - top >= 4:
            _wide4(operands, top, left)
            top += 4
        while top < m:
            _wide1(operands, top, left)
            top += 1
    for left in range(wide, n, _LANES):
        top = 0
        while m - top >= 8:
            _narrow8(operands, top, left)
            top += 8
        while m - top >= 4:
            _narrow4(operands, top, left)
            top += 4
        while top < m:
            _narrow1(operands, top, left)
            top += 1
