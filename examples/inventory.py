"""Inventory control, written twice: as a Gymnasium environment and as a NativeEnv.

    upslope train ppo examples/inventory.py:Inventory
    upslope train ppo examples/inventory.py:Inventory --env-backend native     # the same class, compiled
    upslope train ppo examples/inventory.py:native_inventory

A shop orders stock each day, which arrives three days later. Demand is random and peaks at weekends.
Sales earn money; buying, storing and turning customers away cost money.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope

LEAD_TIME, MAX_ORDER, CAPACITY, DAYS = 3, 15, 60, 100
PARAMS = {
    "demand": [4.0, 4.0, 5.0, 5.0, 7.0, 11.0, 9.0],  # the mean on each weekday
    "price": 5.0,
    "cost": 3.0,
    "holding": 0.1,
    "shortage": 1.0,
}
# The stock, the orders on their way, and the weekday, one-hot.
OBSERVATIONS = spaces.Box(0, CAPACITY, (1 + LEAD_TIME + 7,), np.float32)
ACTIONS = spaces.Discrete(MAX_ORDER + 1)


class Inventory(gymnasium.Env):
    observation_space, action_space = OBSERVATIONS, ACTIONS

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.pipeline, self.day = self.np_random.integers(5, 20), [0] * LEAD_TIME, 0
        return self.observe(), {}

    def step(self, order):
        self.stock = min(self.stock + self.pipeline.pop(0), CAPACITY)
        self.pipeline.append(order)
        demand = self.np_random.poisson(PARAMS["demand"][self.day % 7])
        sold = min(self.stock, demand)
        self.stock -= sold
        self.day += 1
        profit = PARAMS["price"] * sold - PARAMS["cost"] * order
        profit -= PARAMS["holding"] * self.stock + PARAMS["shortage"] * (demand - sold)
        return self.observe(), profit, False, self.day >= DAYS, {}

    def observe(self):
        weekday = [day == self.day % 7 for day in range(7)]
        return np.array([self.stock, *self.pipeline, *weekday], np.float32)


# The same task as three functions over one array: the stock, then the pipeline, then the day.
STOCK, DAY = 0, 1 + LEAD_TIME


def reset(state, params, rng):
    state[STOCK] = rng.integers(5, 20)


def step(state, order, params, rng):
    stock = min(state[STOCK] + state[1], CAPACITY)
    for i in range(1, LEAD_TIME):
        state[i] = state[i + 1]
    state[LEAD_TIME] = order
    demand = rng.poisson(params.demand[int(state[DAY]) % 7])
    sold = min(stock, demand)
    state[STOCK] = stock - sold
    state[DAY] += 1
    profit = params.price * sold - params.cost * order
    profit -= params.holding * state[STOCK] + params.shortage * (demand - sold)
    return profit, False


def observe(state, obs, params):
    for i in range(DAY):
        obs[i] = state[i]
    obs[DAY + int(state[DAY]) % 7] = 1


def native_inventory():
    return upslope.NativeEnv(
        reset,
        step,
        observe,
        state_size=DAY + 1,
        observation_space=OBSERVATIONS,
        action_space=ACTIONS,
        params=PARAMS,
        max_episode_steps=DAYS,
    )
