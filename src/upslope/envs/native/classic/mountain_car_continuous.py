"""The mountain car with a throttle: fuel costs, and arriving pays."""

from __future__ import annotations

from typing import Any

from numpy.random import Generator

from upslope.envs.native.classic.mountain_car import STATE_SIZE, drive, observe, reset
from upslope.interfaces import Array

__all__ = ["STATE_SIZE", "observe", "reset", "step"]


def step(state: Array, action: Array, params: Any, rng: Generator) -> tuple[float, bool]:
    arrived = drive(state, 0.0015 * min(max(action[0], -1.0), 1.0), 0.45)
    return 100.0 * arrived - 0.1 * action[0] * action[0], arrived
