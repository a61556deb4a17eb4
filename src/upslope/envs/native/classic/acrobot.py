"""Two hanging links with a motor between them (Sutton, 1996; equations as in Sutton and Barto's book).

Each link has unit mass, length and moment of inertia, and its centre of mass halfway along.
"""

from __future__ import annotations

import math
from typing import Any

from numpy.random import Generator

from upslope.interfaces import Array
from upslope.kernels.elementary import cos, sin

STATE_SIZE = 4  # the two angles, then their speeds
GRAVITY, DT = 9.8, 0.2


def reset(state: Array, params: Any, rng: Generator) -> None:
    for i in range(4):
        state[i] = 0.2 * rng.random() - 0.1


def accelerations(a: float, b: float, da: float, db: float, torque: float) -> tuple[float, float]:
    sine, cosine = sin(b), cos(b)
    d1, d2 = 3.5 + cosine, 1.25 + 0.5 * cosine
    phi2 = 0.5 * GRAVITY * sin(a + b)
    phi1 = 1.5 * GRAVITY * sin(a) - (0.5 * db + da) * db * sine + phi2
    ddb = (torque + d2 / d1 * phi1 - 0.5 * da * da * sine - phi2) / (1.25 - d2 * d2 / d1)
    return -(d2 * ddb + phi1) / d1, ddb


def step(state: Array, action: int, params: Any, rng: Generator) -> tuple[float, bool]:
    a, b, da, db = state[0], state[1], state[2], state[3]
    va = vb = aa = ab = 0.0
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):  # Runge-Kutta, order 4
        h = reach * DT
        pa, pb, va, vb = a + h * va, b + h * vb, da + h * aa, db + h * ab
        aa, ab = accelerations(pa, pb, va, vb, action - 1.0)
        state[0] += DT * weight * va
        state[1] += DT * weight * vb
        state[2] += DT * weight * aa
        state[3] += DT * weight * ab
    for i, top_speed in enumerate((4 * math.pi, 9 * math.pi)):
        state[i] -= math.tau * math.floor(state[i] / math.tau + 0.5)
        state[i + 2] = min(max(state[i + 2], -top_speed), top_speed)
    raised = -cos(state[0]) - cos(state[0] + state[1]) > 1
    return raised - 1.0, raised


def observe(state: Array, obs: Array, params: Any) -> None:
    for i in range(2):
        obs[2 * i], obs[2 * i + 1], obs[4 + i] = cos(state[i]), sin(state[i]), state[2 + i]
