"""Price 30 seats over 80 days. At most one sells each day, by chance, so returns are noisy."""

import functools

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SEATS, DAYS = 30, 80
PRICES = np.linspace(50, 400, 8)


def chance_of_sale(price, days):
    return 0.95 / (1 + np.exp((price - 300 + 2.5 * days) / 30))


class Seats(gym.Env):
    def __init__(self):
        self.observation_space = spaces.Box(0, DAYS, (2,), np.float32)
        self.action_space = spaces.Discrete(len(PRICES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seats, self.days = SEATS, DAYS
        return np.array([self.seats, self.days], dtype=np.float32), {}

    def step(self, action):
        sold = self.np_random.random() < chance_of_sale(PRICES[action], self.days)
        self.seats -= int(sold)
        self.days -= 1
        done = self.seats == 0 or self.days == 0
        return np.array([self.seats, self.days], dtype=np.float32), PRICES[action] * sold, done, False, {}


@functools.cache
def best_prices():
    """By days and seats left. Exact, by dynamic programming."""
    value, best = np.zeros(SEATS + 1), np.zeros((DAYS + 1, SEATS + 1), int)
    for days in range(1, DAYS + 1):
        chance = chance_of_sale(PRICES, days)
        worth = chance * (PRICES + value[:-1, None]) + (1 - chance) * value[1:, None]
        best[days, 1:], value[1:] = worth.argmax(1), worth.max(1)
    return best


def expert(obs):
    return best_prices()[int(obs[1]), int(obs[0])]
