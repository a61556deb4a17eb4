"""Ordering for a shop with a two-day lead time, lost sales, and demand that is either slow or busy."""

import functools
import math
from collections import deque

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DEMAND = (3.0, 11.0)  # mean units a day, when slow and when busy
SWITCH_PROB = 0.08
MARGIN = 5.0
HOLDING_COST = 0.4
DELIVERY_FEE = 12.0
MAX_ORDER = 30
SHELF_SPACE = 60


class InventoryEnv(gym.Env):
    def __init__(self, days=100):
        self.days = days
        self.action_space = spaces.Discrete(MAX_ORDER + 1)
        self.observation_space = spaces.Box(0, np.array([SHELF_SPACE, MAX_ORDER, 1], dtype=np.float32))

    def _get_obs(self):
        return np.array([self.on_hand, self.pipeline[0], self.busy], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        self.on_hand = int(self.np_random.integers(5, 25))
        self.pipeline = deque([0])
        self.busy = int(self.np_random.random() < 0.5)
        return self._get_obs(), {}

    def step(self, action):
        order = int(action)
        self.pipeline.append(order)

        demand = int(self.np_random.poisson(DEMAND[self.busy]))
        sold = min(demand, self.on_hand)
        self.on_hand -= sold
        profit = MARGIN * sold - HOLDING_COST * self.on_hand
        if order > 0:
            profit -= DELIVERY_FEE

        self.on_hand = min(self.on_hand + self.pipeline.popleft(), SHELF_SPACE)
        if self.np_random.random() < SWITCH_PROB:
            self.busy = 1 - self.busy
        self.day += 1
        return self._get_obs(), profit, False, self.day >= self.days, {"lost_sales": demand - sold}


@functools.cache
def _orders():
    """Value iteration over (busy, on hand, arriving tomorrow)."""
    stock, orders = np.arange(SHELF_SPACE + 1), np.arange(MAX_ORDER + 1)
    left = np.zeros((2, len(stock), len(stock)))
    for busy, mean in enumerate(DEMAND):
        for demand in range(60):
            left[busy, stock, np.maximum(stock - demand, 0)] += math.exp(-mean) * mean**demand / math.factorial(demand)
    profit = MARGIN * stock - (MARGIN + HOLDING_COST) * (left @ stock)
    restocked = np.minimum(stock[:, None] + orders, SHELF_SPACE)
    value = np.zeros((2, len(stock), len(orders)))
    for _ in range(60):
        ahead = ((1 - SWITCH_PROB) * value + SWITCH_PROB * value[::-1])[:, restocked]
        q = (left @ ahead.reshape(2, len(stock), -1)).reshape(ahead.shape) - DELIVERY_FEE * (orders > 0)
        value = profit[..., None] + q.max(-1)
    return q.argmax(-1)


def expert(obs):
    on_hand, arriving, busy = map(int, obs)
    return _orders()[busy, on_hand, arriving]
