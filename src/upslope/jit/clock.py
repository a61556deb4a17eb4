"""Timing that leaves compilation out."""

from __future__ import annotations

import time

from numba.core import event


class _Stopwatch(event.TimingListener):  # type: ignore[misc]
    _duration = 0.0


_compiling = _Stopwatch()
event.register("numba:compiler_lock", _compiling)


def clock() -> float:
    """Seconds on a clock that stands still while Numba compiles or loads code."""
    return time.perf_counter() - _compiling.duration  # type: ignore[no-any-return]
