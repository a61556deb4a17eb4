"""Holding a plant's fuel-gas header at 8 bar. The supply valve is sized for start-up, far above the usual draw."""

import functools

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Box

from benchmarks.problems.solvers import lqr_gain


class GasHeader(Env):
    SETPOINT = 8.0e5  # Pa
    RELIEF = 1.2e6  # Pa
    PA_PER_KG = 8.0e3
    VALVE_MAX = 40.0  # kg/s
    VALVE_RESPONSE = 0.4  # the share of a change that the valve makes in a second
    USUAL_DRAW = 3.0  # kg/s at the setpoint
    DRAW_MEMORY = 0.95
    REVENUE = 500.0  # a second, whatever the controller does
    TOLERANCE = 2.0e4  # Pa
    MOVE_COST = 0.2

    def __init__(self):
        self.action_space = Box(low=0.0, high=self.VALVE_MAX, shape=(1,), dtype=np.float32)
        high = np.array([self.RELIEF, self.VALVE_MAX, 20.0], dtype=np.float32)
        self.observation_space = Box(low=np.zeros_like(high), high=high, dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pressure = self.SETPOINT + self.np_random.uniform(-3e4, 3e4)
        self.supply = self.USUAL_DRAW
        self.draw = self.USUAL_DRAW + self.np_random.uniform(-0.8, 0.8)
        self.seconds = 0
        return self._readings(), {}

    def step(self, action):
        move = min(max(float(action[0]), 0.0), self.VALVE_MAX) - self.supply
        error = (self.pressure - self.SETPOINT) / self.TOLERANCE
        reward = self.REVENUE - error**2 - self.MOVE_COST * move**2

        # The burners are choked, so they take gas in proportion to the pressure.
        self.pressure += self.PA_PER_KG * (self.supply - self.draw * self.pressure / self.SETPOINT)
        venting = self.pressure > self.RELIEF
        if venting:
            self.pressure = self.RELIEF
        self.supply += self.VALVE_RESPONSE * move
        swing = self.DRAW_MEMORY * (self.draw - self.USUAL_DRAW) + self.np_random.normal(0.0, 0.2)
        self.draw = max(self.USUAL_DRAW + swing, 0.0)
        self.seconds += 1
        return self._readings(), reward, False, self.seconds >= 200, {"venting": venting}

    def _readings(self):
        return np.array([self.pressure, self.supply, self.draw], dtype=np.float32)


@functools.cache
def _gain():
    """The regulator of (error, supply, draw) about the setpoint, whose control is the valve's move."""
    h = GasHeader
    fill = h.PA_PER_KG / h.TOLERANCE
    a = [[1 - h.PA_PER_KG * h.USUAL_DRAW / h.SETPOINT, fill, -fill], [0, 1, 0], [0, 0, h.DRAW_MEMORY]]
    return lqr_gain(a, [[0], [h.VALVE_RESPONSE], [0]], np.diag([1.0, 0, 0]), h.MOVE_COST)[0]


def expert(obs):
    h = GasHeader
    pressure, supply, draw = obs.tolist()
    move = -_gain() @ [(pressure - h.SETPOINT) / h.TOLERANCE, supply - h.USUAL_DRAW, draw - h.USUAL_DRAW]
    return np.array([min(max(supply + move, 0.0), h.VALVE_MAX)], np.float32)
