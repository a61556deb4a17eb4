"""A house with solar panels and a 10 kWh battery, hour by hour for a week. The reward is the saving on the bill.

Small corrections pay and large actions are costly, so acting at random loses money and doing nothing is a trap.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

HOURS = 365 * 24
CAPACITY, EFFICIENCY = 10, 0.95
EXPORT_PRICE, WEAR = 0.04, 0.01  # for each kWh


class HomeBattery(gym.Env):
    def __init__(self):
        rng, hour = np.random.default_rng(0), np.arange(HOURS) % 24
        level = np.repeat(np.exp(rng.normal(0, 0.2, 365)), 24)
        shape = 0.18 + 0.14 * np.exp(-((hour - 18.5) ** 2) / 5) - 0.08 * np.exp(-((hour - 3) ** 2) / 8)
        self.price = level * shape + rng.normal(0, 0.015, HOURS)
        sun = np.clip(np.sin((hour - 6) / 12 * np.pi), 0, None) * 2 * np.repeat(rng.uniform(0.2, 1, 365), 24)
        self.load = 0.4 + 1.3 * np.exp(-((hour - 19) ** 2) / 6) + rng.gamma(2, 0.1, HOURS) - sun
        self.observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float32)
        self.action_space = spaces.Box(-5.0, 5.0, (1,), np.float32)  # kW into the battery

    def _obs(self):
        angle = self.t % 24 / 24 * 2 * np.pi
        recent = self.price[self.t - 24 : self.t].mean()
        readings = [self.charge, self.price[self.t], self.load[self.t], np.sin(angle), np.cos(angle), recent]
        return np.array(readings, dtype=np.float32)

    def _bill(self, net):
        return net * self.price[self.t] if net > 0 else net * EXPORT_PRICE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = int(self.np_random.integers(24, 8500))
        self.end, self.charge = self.t + 168, 0.0
        return self._obs(), {}

    def step(self, action):
        power = min(max(float(action[0]), -self.charge * EFFICIENCY), (CAPACITY - self.charge) / EFFICIENCY)
        self.charge += power * EFFICIENCY if power > 0 else power / EFFICIENCY
        saved = self._bill(self.load[self.t]) - self._bill(self.load[self.t] + power) - WEAR * abs(power)
        self.t += 1
        return self._obs(), saved, False, self.t >= self.end, {"charge": self.charge}


def expert(obs):
    """Store spare sun, cover the load when power is dear, and top up at night. It is a rule, so it can be beaten."""
    charge, price, load, sin, cos, recent = obs
    if load < 0 or price > 1.05 * recent:
        return np.array([-load], np.float32)
    hour = np.arctan2(sin, cos) / (2 * np.pi) * 24
    return np.array([2.0 if 1.5 < hour < 4.5 and charge < 5 else 0.0], np.float32)
