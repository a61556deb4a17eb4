"""A rod of unit mass and length, to be swung upright by a weak motor."""

from __future__ import annotations

import math
from typing import Any

from numpy.random import Generator

from upslope.interfaces import Array
from upslope.kernels.elementary import cos, sin

STATE_SIZE = 3  # angle from upright, angular speed, and the angle's sine, which step and observe both need
GRAVITY, DT, MAX_SPEED, MAX_TORQUE = 10.0, 0.05, 8.0, 2.0


def reset(state: Array, params: Any, rng: Generator) -> None:
    state[0] = math.tau * rng.random() - math.pi
    state[1] = 2 * rng.random() - 1
    state[2] = sin(state[0])


def step(state: Array, action: Array, params: Any, rng: Generator) -> tuple[float, bool]:
    angle, speed, torque = state[0], state[1], min(max(action[0], -MAX_TORQUE), MAX_TORQUE)
    cost = angle * angle + 0.1 * speed * speed + 0.001 * torque * torque
    speed = min(max(speed + DT * (1.5 * GRAVITY * state[2] + 3 * torque), -MAX_SPEED), MAX_SPEED)
    angle += DT * speed
    angle += math.tau * ((angle < -math.pi) * 1.0 - (angle >= math.pi) * 1.0)
    state[0], state[1], state[2] = angle, speed, sin(angle)
    return -cost, False


def observe(state: Array, obs: Array, params: Any) -> None:
    obs[0], obs[1], obs[2] = cos(state[0]), state[2], state[1]
