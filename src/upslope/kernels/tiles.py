"""The pieces of a matrix product that live in registers, in LLVM IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen

from upslope.jit.compiling import intrinsic

_FEATURES = numba.config.CPU_FEATURES or codegen.get_host_cpu_features()
# Floats in a register, and registers across a tile: six rows of them must fit beside the operands.
LANES, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
PANEL = LANES * _VECTORS
_HAS_MASKS = "+avx" in _FEATURES  # elsewhere, as on Arm, a masked load becomes a branch for each lane
DEPTH = 4096 // PANEL  # rows of a panel that fill half of the nearest cache


def _tile(height: int, vectors: int) -> Callable[..., None]:
    """A routine that keeps `height` rows by `vectors` registers of the product in registers.

    `b` begins at the tile's first column. A tile one register wide serves the ragged last columns: with masks, or where
    there are none, lane by lane.
    """
    by_lane = vectors == 1 and not _HAS_MASKS
    int32, int64 = ir.IntType(32), ir.IntType(64)
    vector, indices = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(int32, LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        c, a, b, start, n, k, a_row, a_col, b_row, start_row = cgutils.unpack_tuple(builder, args[0])
        c, a, b, start = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[0], (c, a, b, start), strict=False)
        )
        top, left = args[1:]
        rows = [builder.add(top, int64(r)) for r in range(height)]
        columns = [builder.add(left, int64(v * LANES)) for v in range(vectors)]

        def call(name: str, returns: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(returns, [operand.type for operand in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

        def splat(kind: Any, scalar: Any) -> Any:
            first = builder.insert_element(kind(ir.Undefined), scalar, int32(0))
            return builder.shuffle_vector(first, first, indices([0] * LANES))

        def address(base: Any, row: Any, stride: Any, column: Any) -> Any:
            return builder.gep(base, [builder.add(builder.mul(row, stride), column)])

        inside = builder.trunc(builder.sub(n, left), int32) if vectors == 1 else int32(LANES)
        mask = builder.icmp_signed("<", indices(list(range(LANES))), splat(indices, inside))

        def lanes(pointer: Any) -> Iterator[tuple[Any, Any]]:
            """Each lane and its place. Those past the edge share the last place, whose own lane comes after them."""
            last = builder.sub(inside, int32(1))
            for lane in map(int32, reversed(range(LANES))):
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
            return call(f"llvm.masked.load.v{LANES}f32.p0", vector, pointer, int32(4), mask, vector(None))

        def store(pointer: Any, value: Any) -> None:
            if by_lane:
                for lane, place in lanes(pointer):
                    builder.store(builder.extract_element(value, lane), place)
                return
            pointer = builder.bitcast(pointer, vector.as_pointer())
            call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, pointer, int32(4), mask)

        def accumulate(first: Any, stop: Any, load_b: Callable[[Any], Any]) -> None:
            with cgutils.for_range(builder, stop, start=first) as loop:
                b_parts = [load_b(address(b, loop.index, b_row, int64(v * LANES))) for v in range(vectors)]
                for a_start, totals in zip(a_starts, sums, strict=True):
                    factor = splat(vector, builder.load(address(a_start, loop.index, a_col, int64(0))))
                    for part, total in zip(b_parts, totals, strict=True):
                        updated = call(f"llvm.fma.v{LANES}f32", vector, factor, part, builder.load(total))
                        builder.store(updated, total)

        def opaque(pointer: Any) -> Any:
            """LLVM would reach each row of `a` from the one before, in a chain of additions as slow as the products."""
            return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)

        a_starts = [opaque(address(a, row, a_row, int64(0))) for row in rows]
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
            last_rows = builder.sdiv(builder.add(left, int64(LANES - 1)), n)
            whole = call("llvm.smax.i64", int64, builder.sub(k, last_rows), int64(0))
            accumulate(int64(0), whole, load_whole)
        accumulate(whole, k, load)
        for row, column, total in cells:
            store(address(c, row, n, column), builder.load(total))

    @intrinsic
    def tile(typing: Any, operands: Any, top: Any, left: Any) -> Any:
        return numba.void(operands, numba.int64, numba.int64), generate

    return tile


wide6, wide4, wide1 = (_tile(height, _VECTORS) for height in (6, 4, 1))
narrow8, narrow4, narrow1 = (_tile(height, 1) for height in (8, 4, 1))


@intrinsic
def packed(typing: Any, b: Any, b_row: Any, depth: Any) -> Any:
    """A copy, on the caller's stack, of the first PANEL columns of up to DEPTH rows that lie `b_row` apart."""
    int64, row = ir.IntType(64), ir.VectorType(ir.FloatType(), PANEL)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel, room = context.make_array(b)(context, builder, args[0]), cgutils.alloca_once(builder, row, DEPTH)
        with cgutils.for_range(builder, args[2]) as loop:
            source = builder.gep(panel.data, [builder.mul(loop.index, args[1])])
            floats = builder.load(builder.bitcast(source, row.as_pointer()), align=4)
            builder.store(floats, builder.gep(room, [loop.index]))
        panel.data, panel.nitems = builder.bitcast(room, panel.data.type), int64(DEPTH * PANEL)
        panel.shape = cgutils.pack_array(builder, [panel.nitems])
        return panel._getvalue()

    return b(b, numba.int64, numba.int64), generate


SQUARE = 8


@intrinsic
def transpose_square(typing: Any, source: Any, source_row: Any, out: Any, out_row: Any) -> Any:
    """Transpose the first SQUARE numbers of SQUARE rows, by interleaving them three times."""
    row, indices = ir.VectorType(ir.FloatType(), SQUARE), ir.VectorType(ir.IntType(32), SQUARE)
    half = SQUARE // 2
    weaves = [indices([start + i // 2 + i % 2 * SQUARE for i in range(SQUARE)]) for start in (0, half)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def places(which: int) -> list[Any]:
            data, stride = context.make_array(source)(context, builder, args[which]).data, args[which + 1]
            starts = (builder.gep(data, [builder.mul(stride, stride.type(i))]) for i in range(SQUARE))
            return [builder.bitcast(start, row.as_pointer()) for start in starts]

        rows = [builder.load(place, align=4) for place in places(0)]
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], weave) for i in range(half) for weave in weaves]
        for values, place in zip(rows, places(2), strict=True):
            builder.store(values, place, align=4)

    return numba.void(source, numba.int64, source, numba.int64), generate
