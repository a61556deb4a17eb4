"""A pole hinged on a cart (Barto, Sutton and Anderson, 1983; equations as corrected by Florian, 2007)."""

from __future__ import annotations

import math
from typing import Any

from numpy.random import Generator

from upslope.interfaces import Array
from upslope.kernels.elementary import cos, sin

STATE_SIZE = 4  # position, speed, angle, angular speed
GRAVITY, POLE_MASS, TOTAL_MASS, HALF_LENGTH, PUSH, DT = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
TRACK, TILT = 2.4, math.radians(12)


def reset(state: Array, params: Any, rng: Generator) -> None:
    for i in range(4):
        state[i] = 0.1 * rng.random() - 0.05


def step(state: Array, action: int, params: Any, rng: Generator) -> tuple[float, bool]:
    x, speed, angle, spin = state[0], state[1], state[2], state[3]
    sine, cosine = sin(angle), cos(angle)
    drive = (PUSH * (2 * action - 1) + POLE_MASS * HALF_LENGTH * spin * spin * sine) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cosine * cosine)
    angular = (GRAVITY * sine - cosine * drive) / inertia
    linear = drive - POLE_MASS * HALF_LENGTH / TOTAL_MASS * angular * cosine
    state[0], state[1] = x + DT * speed, speed + DT * linear
    state[2], state[3] = angle + DT * spin, spin + DT * angular
    return 1.0, abs(state[0]) > TRACK or abs(state[2]) > TILT


def observe(state: Array, obs: Array, params: Any) -> None:
    for i in range(4):
        obs[i] = state[i]
