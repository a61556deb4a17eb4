import os
from pathlib import Path

import pytest

SCRIPT = """
import numpy as np
from upslope.kernels.moments import all_finite
print(all_finite(np.ones(3)), all_finite(np.array([1, np.nan])), sum(all_finite.stats.cache_hits.values()))
"""


def zero_the_middle(data):
    return data[: len(data) // 2] + bytes(1024) + data[len(data) // 2 + 1024 :]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "damage"),
    [(".nbi", lambda data: b""), (".nbc", lambda data: data[:-1024]), (".nbc", zero_the_middle)],
    ids=["empty index", "cut code", "zeroed code"],
)
def test_a_damaged_cache_is_compiled_again_and_mended(python, suffix, damage):
    environ = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())}
    assert python(SCRIPT, env=environ) == "True False 0"
    (path,) = Path("cache").rglob(f"*all_finite*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [python(SCRIPT, env=environ) for _ in range(2)] == ["True False 0", "True False 1"]
