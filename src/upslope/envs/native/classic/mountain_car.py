"""A car too weak to climb straight out of a valley (Moore, 1990)."""

from __future__ import annotations

from typing import Any

from numpy.random import Generator

from upslope.interfaces import Array
from upslope.kernels.elementary import cos

STATE_SIZE = 2  # position, speed
LEFT, RIGHT, MAX_SPEED, GRAVITY = -1.2, 0.6, 0.07, 0.0025


def reset(state: Array, params: Any, rng: Generator) -> None:
    state[0] = 0.2 * rng.random() - 0.6


def drive(state: Array, thrust: float, goal: float) -> bool:
    """Move the car, and say whether it has arrived."""
    speed = min(max(state[1] + thrust - GRAVITY * cos(3 * state[0]), -MAX_SPEED), MAX_SPEED)
    state[0] = min(max(state[0] + speed, LEFT), RIGHT)
    state[1] = max(speed, 0.0) if state[0] == LEFT else speed
    return bool(state[0] >= goal and state[1] >= 0)


def step(state: Array, action: int, params: Any, rng: Generator) -> tuple[float, bool]:
    return -1.0, drive(state, 0.001 * (action - 1), 0.5)


def observe(state: Array, obs: Array, params: Any) -> None:
    obs[0], obs[1] = state[0], state[1]
