"""What there is to spend, in seconds or in the simulator's steps, and each job's part of it."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

from numba.core import event

from upslope.jit.clock import clock


class _CompileTimer(event.TimingListener):  # type: ignore[misc]
    """Unlike the clock of a run, it times only what is not in a cache, which a later `solve` will not pay for."""

    _duration = 0.0


_compiling = _CompileTimer()
for _kind in ("numba:compile", "upslope:compile"):
    event.register(_kind, _compiling)


def compile_seconds() -> float:
    """Of this process so far."""
    return float(_compiling.duration)


def now() -> float:
    """Seconds on a clock that stands still while code is compiled for the first time."""
    return time.monotonic() - compile_seconds()


class Allowance(NamedTuple):
    """One of the two is infinite."""

    steps: float = math.inf
    seconds: float = math.inf

    def __mul__(self, share: float) -> Allowance:  # type: ignore[override]
        return Allowance(*(part if math.isinf(part) else part * share for part in self))

    def buys(self, step_seconds: float) -> float:
        """Steps, if each takes this long."""
        return min(self.steps, self.seconds / max(step_seconds, 1e-8))


class Meter:
    """What is left of an allowance, from now on. Whoever steps the simulator adds to `steps`.

    Loading kernels does not count, so that a recipe is not handicapped by being the first to need them.
    """

    def __init__(self, allowance: Allowance) -> None:
        self.allowance, self.steps, self._began = allowance, 0, clock()

    @property
    def seconds(self) -> float:
        return clock() - self._began

    @property
    def left(self) -> Allowance:
        return Allowance(max(self.allowance.steps - self.steps, 0), max(self.allowance.seconds - self.seconds, 0))


class Budget:
    """The spending of one `solve`, over every resume. With steps, no share depends on the clock or on `width`."""

    def __init__(self, total: float, by_time: bool, began: float) -> None:
        """`began` is on the clock of `now`."""
        self.total, self.by_time, self._began = total, by_time, began
        self.width, self.steps = 1, 0  # the workers, and the steps that were taken
        self.earlier = self.compiled = 0.0  # seconds: before this process, and that a worker spent compiling

    @property
    def seconds(self) -> float:
        return self.earlier + now() - self._began - self.compiled

    @property
    def spent(self) -> float:
        return self.seconds if self.by_time else self.steps

    def each(self, amount: float, jobs: int) -> Allowance:
        """That of each of so many jobs, if together they are to take `amount`."""
        amount = max(amount, 0)
        return Allowance(seconds=amount / math.ceil(jobs / self.width)) if self.by_time else Allowance(amount / jobs)

    def pooled(self, amount: float) -> Allowance:
        """What `amount` comes to over all the workers."""
        return Allowance(seconds=amount * self.width) if self.by_time else Allowance(amount)

    def cost(self, steps: float, step_seconds: float, jobs: int) -> float:
        """Of so many jobs, if each takes `steps` steps."""
        return steps * step_seconds * math.ceil(jobs / self.width) if self.by_time else steps * jobs

    def filling(self, jobs: int) -> int:
        """At least so many jobs, and enough to leave no worker idle."""
        return math.ceil(jobs / self.width) * self.width if self.by_time else jobs
