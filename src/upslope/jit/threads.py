"""Running kernels side by side. Numba's own `prange` is not safe in a library that may be forked or threaded."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numba

from upslope import ram


def count() -> int:
    """The cores that this process's affinity and CPU quota allow, unless NUMBA_NUM_THREADS says otherwise."""
    return _within_quota(int(numba.config.NUMBA_NUM_THREADS))  # by default, Numba counts the affinity's


@functools.cache
def _within_quota(cores: int) -> int:
    return cores if "NUMBA_NUM_THREADS" in os.environ else math.ceil(min(cores, ram.cpu_quota()))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:  # one per process: a forked child inherits no threads
    return ThreadPoolExecutor(max(count() - 1, 1), thread_name_prefix="upslope")


def side_by_side(task: Callable[[int], object], parts: int) -> None:
    """Run `task(0)` here and the other parts on the pool, and wait for all."""
    others = []
    with contextlib.suppress(RuntimeError):  # the pool takes no work once the main thread has returned
        for part in range(1, parts):
            others.append(_pool(os.getpid()).submit(task, part))
    try:
        for part in (0, *range(1 + len(others), parts)):
            task(part)
    except BaseException:
        wait(others)
        raise
    for other in others:
        other.result()


def split(size: int, task: Callable[[slice], object], grain: int, most: int | None = None) -> None:
    """Run `task` on slices that cover `range(size)`: one per thread, cut at multiples of `grain`."""
    parts = max(min(count(), most or size, size // grain), 1)
    edges = [size // grain * part // parts * grain for part in range(parts)] + [size]
    side_by_side(lambda part: task(slice(edges[part], edges[part + 1])), parts)
