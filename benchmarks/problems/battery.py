"""A grid battery that trades hourly for a week, on a price with a daily shape and lasting departures from it."""

import functools
import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.problems.solvers import gaussian_moves, nearest

# $/MWh by hour of day
PROFILE = [42, 38, 35, 34, 35, 41, 55, 72, 78, 66, 52, 43, 37, 35, 38, 47, 63, 86, 102, 96, 80, 65, 54, 46]
PERSISTENCE, VOLATILITY = 0.85, 8.0
CAPACITY_MWH = 8
POWER_MW = [-2, -1, 0, 1, 2]  # positive is charging
EFFICIENCY = 0.93  # each way
WEAR_COST = 2.0  # $ per MW squared


def cash_flow(power, price):
    metered = power / EFFICIENCY if power > 0 else power * EFFICIENCY
    return -metered * price - WEAR_COST * power**2


class BatteryArbitrageEnv(gym.Env):
    """Observes charge, price and time of day. Moves that would overfill or overdraw it are masked."""

    def __init__(self, hours: int = 168):
        super().__init__()
        self.hours = hours
        self.action_space = spaces.Discrete(len(POWER_MW))
        self.observation_space = spaces.Dict(
            {
                "charge": spaces.Box(0, CAPACITY_MWH, (1,)),
                "price": spaces.Box(-500, 500, (1,)),
                "clock": spaces.Box(-1, 1, (2,)),
            }
        )

    @property
    def price(self) -> float:
        return PROFILE[self.t % 24] + self.departure

    def _observe(self) -> dict:
        angle = 2 * math.pi * self.t / 24
        return {
            "charge": np.array([self.charge], dtype=np.float32),
            "price": np.array([self.price], dtype=np.float32),
            "clock": np.array([math.sin(angle), math.cos(angle)], dtype=np.float32),
        }

    def _info(self) -> dict:
        return {"action_mask": np.array([0 <= self.charge + p <= CAPACITY_MWH for p in POWER_MW], dtype=np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.charge = 0
        self.departure = self.np_random.normal(0, 15)
        return self._observe(), self._info()

    def step(self, action):
        power = min(max(POWER_MW[action], -self.charge), CAPACITY_MWH - self.charge)
        reward = cash_flow(power, self.price)
        self.charge += power
        self.departure = PERSISTENCE * self.departure + self.np_random.normal(0, VOLATILITY)
        self.t += 1
        return self._observe(), reward, False, self.t >= self.hours, self._info()


DEPARTURES = np.linspace(-60, 60, 61)


@functools.cache
def _schedule():
    """Backward induction over (hour, charge, departure), for enough days that the end is forgotten."""
    moves = gaussian_moves(DEPARTURES, PERSISTENCE * DEPARTURES, VOLATILITY)
    value, best = np.zeros((CAPACITY_MWH + 1, len(DEPARTURES))), {}
    for hour in list(reversed(range(24))) * 4:
        ahead = np.pad(value @ moves.T, ((2, 2), (0, 0)), constant_values=-np.inf)
        q = np.array([cash_flow(p, PROFILE[hour] + DEPARTURES) + ahead[2 + p :][: len(value)] for p in POWER_MW])
        value, best[hour] = q.max(0), q.argmax(0)
    return best


def expert(obs, mask):
    hour = round(math.atan2(*obs["clock"]) * 24 / (2 * math.pi)) % 24
    return _schedule()[hour][int(obs["charge"][0]), nearest(DEPARTURES, obs["price"][0] - PROFILE[hour])]
