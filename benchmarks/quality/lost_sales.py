"""The lost-sales inventory problem, from Zipkin, "Old and new methods for lost-sales inventory systems" (2008).

Demand is Poisson(5), and an order arrives after four periods. A unit left over costs 1, and a lost sale 9.
"""

import functools

import gymnasium
import numpy as np
from gymnasium import spaces

from benchmarks.quality.optima import least_average_cost

DEMAND, HOLDING, PENALTY = 5.0, 1.0, 9.0
LARGEST_ORDER, PERIODS = 10, 1000
_STATES = (50, *[LARGEST_ORDER + 1] * 3)  # no sound policy holds 50 units


class LostSales(gymnasium.Env):
    """It observes the stock on hand, and the orders due in one, two and three periods."""

    def __init__(self):
        self.observation_space = spaces.Box(0, np.inf, (4,), np.float32)
        self.action_space = spaces.Discrete(LARGEST_ORDER + 1)

    def _obs(self):
        return np.array([self.stock, self.first, self.second, self.third], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.first, self.second, self.third, self.period = 0, 0, 0, 0, 0
        return self._obs(), {}

    def step(self, action):
        left = self.stock - int(self.np_random.poisson(DEMAND))
        cost = HOLDING * max(left, 0) + PENALTY * max(-left, 0)
        self.stock = max(left, 0) + self.first
        self.first, self.second, self.third = self.second, self.third, int(action)
        self.period += 1
        return self._obs(), -cost, False, self.period >= PERIODS, {}


def _model():
    """The expected cost at each stock, and the chances of the next stock by stock and arrival."""
    stock, orders, demand = np.arange(_STATES[0]), np.arange(LARGEST_ORDER + 1), np.arange(40)
    chances = np.exp(-DEMAND) * np.cumprod([1, *DEMAND / demand[1:]])
    left = stock[:, None] - demand
    cost = (HOLDING * np.maximum(left, 0) + PENALTY * np.maximum(-left, 0)) @ chances
    next_stock = np.minimum(np.maximum(left, 0)[:, None] + orders[:, None], stock[-1])
    return cost[:, None, None, None], np.einsum("sadn,d->san", next_stock[..., None] == stock, chances)


@functools.cache
def optimum():
    """The least long-run cost a period, and the policy that has it."""
    cost, moves = _model()
    least, best = least_average_cost(lambda values: cost[..., None] + np.tensordot(moves, values, 1), _STATES)
    return least, lambda obs, mask: best[tuple(obs.astype(int))]


def expected_cost(act):
    """The cost a period of `act(obs, mask)` in the long run, without the noise of sampled demand."""
    (cost, moves), values = _model(), np.zeros(_STATES)
    orders = np.reshape([act(np.float32(state), None) for state in np.ndindex(_STATES)], (*_STATES, 1))
    totals = []
    for _ in range(400):
        values = cost + np.take_along_axis(np.tensordot(moves, values, 1), orders, -1)[..., 0]
        totals.append(values[0, 0, 0, 0])
    return float(totals[-1] - totals[-301]) / 300  # the first hundred periods are the warm-up
