"""Online bin packing, from the tutorial of DynaPlex (Akkerman et al.).

Each item goes into one of three bins that hold 100. A full bin empties, and its overflow is the cost.
"""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.quality.optima import least_average_cost

BINS, CAPACITY, ITEMS = 3, 100, 1000
WEIGHTS = np.array([10, 20, 30, 40, 50])
CHANCES = np.array([0.2, 0.3, 0.25, 0.15, 0.1])
_CUMULATIVE = np.cumsum(CHANCES)[:-1]


class ThreeBins(gymnasium.Env):
    """It observes the weight in each bin, and that of the item to place."""

    def __init__(self):
        self.observation_space = spaces.Box(0, CAPACITY, (BINS + 1,), np.float32)
        self.action_space = spaces.Discrete(BINS)

    def _next_item(self):
        self.item = int(WEIGHTS[np.searchsorted(_CUMULATIVE, self.np_random.random())])
        return np.array([self.bins[0], self.bins[1], self.bins[2], self.item], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bins, self.placed = np.zeros(BINS, np.int64), 0
        return self._next_item(), {}

    def step(self, action):
        weight = int(self.bins[action]) + self.item
        self.bins[action] = weight if weight < CAPACITY else 0
        self.placed += 1
        return self._next_item(), -float(max(weight - CAPACITY, 0)), False, self.placed >= ITEMS, {}


@functools.cache
def optimum():
    """The least long-run cost an item, and the policy that has it."""
    unit = 10  # every weight is a multiple of it
    shape = (*[CAPACITY // unit] * BINS, len(WEIGHTS))
    *levels, item = np.indices(shape)

    def action_costs(values):
        expected, costs = values @ CHANCES, []
        for chosen, level in enumerate(levels):
            weight = unit * level + WEIGHTS[item]
            after = (*levels[:chosen], np.where(weight < CAPACITY, weight // unit, 0), *levels[chosen + 1 :])
            costs.append(np.maximum(weight - CAPACITY, 0) + expected[after])
        return np.stack(costs, -1)

    least, best = least_average_cost(action_costs, shape)
    return least, lambda obs, mask: best[(*(obs[:BINS] // unit).astype(int), np.searchsorted(WEIGHTS, obs[BINS]))]
