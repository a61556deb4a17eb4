"""Matrix products whose bits do not depend on the batch.

Every output is one chain of fused multiply-adds in the order of k, whichever tile computes it. BLAS gives
no such promise, and at the usual sizes spends much of its time packing operands.
"""

from __future__ import annotations

from upslope.interfaces import Array
from upslope.jit.compiling import CHECKED, subroutine
from upslope.kernels.tiles import DEPTH, LANES, PANEL, narrow1, narrow4, narrow8, packed, wide1, wide4, wide6

FROM_ZERO = -1


@subroutine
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
    # Rows of `b` that lie far apart evict each other from the cache, so a panel that is read often is copied together.
    packing = m >= 32 and n > 4 * PANEL and k > 16
    wide, stride = n - n % PANEL, DEPTH if packing else k + 1
    for left in range(0, wide, PANEL):
        for first in range(0, k or 1, stride):
            panel, b_row, depth = b[first * n + left :], n, min(stride, k - first)
            if packing:
                panel, b_row = packed(panel, n, depth), PANEL
            so_far, so_far_row = (c, n) if first else (start, start_row)
            operands, top = (c, a[first * a_col :], panel, so_far, n, depth, a_row, a_col, b_row, so_far_row), 0
            while m - top >= 6 and m - top != 8:  # eight rows go faster as two fours than as a six and two ones
                wide6(operands, top, left)
                top += 6
            while m - top >= 4:
                wide4(operands, top, left)
                top += 4
            while top < m:
                wide1(operands, top, left)
                top += 1
    for left in range(wide, n, LANES):
        operands, top = (c, a, b[left:], start, n, k, a_row, a_col, n, start_row), 0
        while m - top >= 8:
            narrow8(operands, top, left)
            top += 8
        while m - top >= 4:
            narrow4(operands, top, left)
            top += 4
        while top < m:
            narrow1(operands, top, left)
            top += 1
