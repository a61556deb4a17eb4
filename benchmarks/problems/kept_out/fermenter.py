"""Feeding sugar to yeast that is sold after 30 hours. Too little starves it, and too much inhibits it."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DT = 0.25  # h
STEPS = 120
MU_MAX, K_S, K_I = 0.13, 1.0, 25.0  # Haldane's kinetics: 1/h, g/L, g/L
YIELD = 0.5  # g of cells from a g of sugar
FEED_SUGAR = 300.0  # g/L
MAX_FEED = 4.0  # L/h


def growth_rate(sugar):
    return MU_MAX * sugar / (K_S + sugar + sugar**2 / K_I)


class FedBatch(gym.Env):
    def __init__(self):
        self.action_space = spaces.Box(low=0.0, high=MAX_FEED, shape=(1,))
        # cells (g/L), sugar (g/L), volume (L), hours run
        self.observation_space = spaces.Box(low=0.0, high=np.float32([200, FEED_SUGAR, 250, STEPS * DT]))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.volume = 100.0
        self.cells = self.volume * self.np_random.uniform(2.0, 4.0)  # g
        self.sugar = self.volume * self.np_random.uniform(2.0, 8.0)  # g
        self.hours = 0.0
        return self._sample(), {}

    def _sample(self):
        v = self.volume
        return np.array([self.cells / v, self.sugar / v, v, self.hours], dtype=np.float32)

    def step(self, action):
        fed = DT * float(np.clip(action, 0.0, MAX_FEED)[0])
        vigour = self.np_random.uniform(0.8, 1.2)
        grown = min(vigour * growth_rate(self.sugar / self.volume) * self.cells * DT, YIELD * self.sugar)
        self.cells += grown
        self.sugar = max(self.sugar - grown / YIELD, 0.0) + FEED_SUGAR * fed
        self.volume += fed
        self.hours += DT

        harvest = self.hours >= STEPS * DT
        return self._sample(), self.cells / 1000 if harvest else 0.0, harvest, False, {}


def expert(obs):
    """Hold the sugar where growth is fastest, which is the optimal control while the vessel has room."""
    cells, sugar, volume, _ = obs.tolist()
    best = math.sqrt(K_S * K_I)
    wanted = volume * ((best - sugar) / DT + growth_rate(sugar) * cells / YIELD)
    return np.array([min(max(wanted / (FEED_SUGAR - best), 0.0), MAX_FEED)], np.float32)
