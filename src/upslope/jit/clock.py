"""Timing that leaves compilation out."""

from __future__ import annotations

import time

from numba.core import event


class _CompileTimer(event.TimingListener):  # type: ignore[misc]
    _duration = 0.0


_compiling = _CompileTimer()
event.register("numba:compiler_lock", _compiling)


class Stopwatch:
    """Adds up the time between each start and stop, on `clock`."""

    def __init__(self) -> None:
        self.earlier = 0.0
        self._began: float | None = None

    @property
    def seconds(self) -> float:
        return self.earlier + (0.0 if self._began is None else clock() - self._began)

    def start(self) -> None:
        self._began = clock()

    def stop(self) -> None:
        self.earlier, self._began = self.seconds, None


def clock() -> float:
    """Seconds on a clock that stands still while Numba compiles or loads code."""
    return time.perf_counter() - _compiling.duration  # type: ignore[no-any-return]
