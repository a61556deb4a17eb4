import os
import platform
import sys

import pytest

from upslope.kernels import tiles

# Every width of ragged edge, and panels packed in one piece or several. Each operand ends at a page that is fenced off.
PRODUCTS = """
import ctypes, hashlib, itertools, mmap, re
import numba
import numpy as np
from upslope.kernels.matmul import FROM_ZERO, matmul

def fenced():
    pages = np.frombuffer(mmap.mmap(-1, 2 * 2**20), np.float32)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + 2**20), ctypes.c_size_t(2**20), 0) == 0
    return pages[: len(pages) // 2]

product = numba.njit(lambda c, a, b, start, m, n, k, row: matmul(c, a, b, start, m, n, k, k, 1, row))
rng, digest, room = np.random.default_rng(0), hashlib.sha256(), [fenced() for _ in range(4)]
small = itertools.product([1, 5, 13], [*range(1, 35), 79], [1, 2, 7, 8, 20])
packed = [(35, 323, k) for k in (17, 256, 300)]
for (m, n, k), biased in itertools.product([*small, *packed], [False, True]):
    c, a, b, start = (part[-size:] for part, size in zip(room, (m * n, m * k, k * n, n)))
    for x in (c, a, b, start):
        x[:] = rng.normal(size=len(x))
    product(c, a, b, start, m, n, k, 0 if biased else FROM_ZERO)
    expected = a.reshape(m, k).astype(float) @ b.reshape(k, n) + biased * start
    np.testing.assert_allclose(c.reshape(m, n), expected, atol=1e-5 * max(k / 20, 1))
    digest.update(c.tobytes())
code = str(matmul.overloads[matmul.signatures[0]].library._get_module_for_linking())  # which the cache keeps too
print(digest.hexdigest(), "masked" if re.search(r"call .*llvm.masked", code) else "plain")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the fence is made with mprotect")
def test_without_masked_loads_the_tiles_use_none_and_give_the_same_bits(python, capsys):
    exec(PRODUCTS, {})
    bits, loads = capsys.readouterr().out.split()
    if platform.machine() == "x86_64":
        assert (loads == "masked") == ("+avx" in tiles._FEATURES)
        like_arm = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
        other_bits, loads = python(PRODUCTS, env=like_arm).split()
        assert other_bits == bits
    assert loads == "plain"
