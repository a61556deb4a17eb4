"""A second thread for a gradient kernel, woken only when the work repays it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from upslope.jit import handoff, threads
from upslope.kernels.mlp import aligned

SHARED_WORK = 3e5  # rows times weights that repay a second thread, if calls come in a burst


class GradientThread:
    """Calls less than `burst` seconds apart find it awake. Others wake it only for a size over `waking`."""

    def __init__(self, waking: float, burst: float) -> None:
        self._waking, self._burst = waking, burst
        self._possible = handoff.AVAILABLE and threads.count() > 1
        self.desk = aligned(16).view(np.int64)  # a cache line to itself
        self._thread = ThreadPoolExecutor(1, "upslope-partner")  # it could hold the shared pool for a whole run
        self._job: Future[None] | None = None
        self._ended = 0.0

    def run(self, gradient: Callable[[bool], None], size: int) -> None:
        """`gradient(as_partner)` offers a share of its work at the desk. The first call may compile."""
        worth = size > (SHARED_WORK if time.perf_counter() - self._ended < self._burst else self._waking)
        if worth and self._possible and self._ended and (self._job is None or self._job.done()):
            with contextlib.suppress(RuntimeError):  # no thread starts once the main one has returned
                self._job = self._thread.submit(gradient, True)
        gradient(False)
        self._ended = time.perf_counter()
