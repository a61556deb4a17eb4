"""Heating a house for three days on a time-of-use tariff. SI units throughout, and 15-minute steps."""

import functools
import math

import gymnasium as gym
import numpy as np

from benchmarks.problems.solvers import gaussian_moves, nearest

DT = 900.0  # s
STEPS_PER_DAY = 96
HEAT_CAPACITY = 9e6  # J/K
LOSS = 220.0  # W/K
COP = 3.0
MAX_POWER = 4000.0  # W, electrical
COMFORT = 294.15  # K
WEATHER_MEMORY, WEATHER_NOISE = 0.99, 0.35


def tariff(hour):
    """Dollars a kWh."""
    if 16 <= hour < 21:
        return 0.45
    return 0.10 if hour < 6 else 0.22


def usual_outdoor(hour):
    return 278.15 - 4.0 * math.cos(2 * math.pi * (hour - 4) / 24)


def advance(indoor, outdoor, power, hour):
    """The next indoor temperature, and the step's bill plus discomfort in dollars."""
    indoor = indoor + DT * (COP * power - LOSS * (indoor - outdoor)) / HEAT_CAPACITY
    at_home = 6 <= hour < 9 or 16 <= hour < 23
    discomfort = (0.06 if at_home else 0.004) * (indoor - COMFORT) ** 2
    return indoor, tariff(hour) * power * DT / 3.6e6 + discomfort


class House(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Box(0.0, MAX_POWER, shape=(1,))
        # indoor, outdoor, hour, tariff
        self.observation_space = gym.spaces.Box(np.float32([230, 230, 0, 0]), np.float32([350, 330, 24, 1]))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.k = 0
        self.indoor = COMFORT + self.np_random.uniform(-2, 1)
        self.anomaly = self.np_random.normal(0, 2.5)
        return self.sense(), {}

    def sense(self):
        self.hour = self.k % STEPS_PER_DAY / 4
        self.outdoor = usual_outdoor(self.hour) + self.anomaly
        return np.array([self.indoor, self.outdoor, self.hour, tariff(self.hour)], dtype=np.float32)

    def step(self, action):
        power = min(max(float(action[0]), 0.0), MAX_POWER)
        self.indoor, cost = advance(self.indoor, self.outdoor, power, self.hour)
        self.anomaly = WEATHER_MEMORY * self.anomaly + WEATHER_NOISE * self.np_random.standard_normal()
        self.k += 1
        return self.sense(), -cost, False, self.k >= 3 * STEPS_PER_DAY, {"kwh": power * DT / 3.6e6}


INDOOR = np.linspace(COMFORT - 8, COMFORT + 5, 66)
ANOMALY = np.linspace(-8, 8, 33)
POWERS = np.linspace(0, MAX_POWER, 17, dtype=np.float32)


@functools.cache
def _powers():
    """Backward induction over (time of day, anomaly, indoor temperature)."""
    moves = gaussian_moves(ANOMALY, WEATHER_MEMORY * ANOMALY, WEATHER_NOISE)
    to_go, best = np.zeros((len(ANOMALY), len(INDOOR))), {}
    for k in list(reversed(range(STEPS_PER_DAY))) * 2:
        outdoor = usual_outdoor(k / 4) + ANOMALY[:, None, None]
        indoor, cost = advance(INDOOR[:, None], outdoor, POWERS, k / 4)
        q = cost + [np.interp(after, INDOOR, row) for after, row in zip(indoor, moves @ to_go, strict=True)]
        to_go, best[k] = q.min(-1), POWERS[q.argmin(-1), None]
    return best


def expert(obs):
    indoor, outdoor, hour, _ = obs.tolist()
    return _powers()[round(4 * hour)][nearest(ANOMALY, outdoor - usual_outdoor(hour)), nearest(INDOOR, indoor)]
