"""A company's current account over a year. Idle cash forgoes interest, overdrafts cost more, and transfers have a fee.

Money is in millions of dollars.
"""

import functools

import gymnasium as gym
import numpy as np

from benchmarks.problems.solvers import gaussian_moves, nearest

TRANSFERS = (-8.0, -4.0, -2.0, 0.0, 2.0, 4.0, 8.0)  # from the money-market fund into the account
WEEKDAY_FLOW = (1.2, 0.6, 0.3, 0.4, -2.5)  # payroll leaves on Fridays
FLOW_STD = 1.0
LIMITS = (-10.0, 20.0)  # the bank sweeps the account back inside these
RATES = {"fund": 1.8e-4, "overdraft": 1.2e-3}  # a day
FEE = 6e-4


def carrying_cost(balance):
    return RATES["fund"] * balance if balance >= 0 else -RATES["overdraft"] * balance


class CashDesk(gym.Env):
    def __init__(self, business_days=250):
        self.business_days = business_days
        self.action_space = gym.spaces.Discrete(len(TRANSFERS))
        self.observation_space = gym.spaces.Box(np.float32([LIMITS[0]] + [0] * 5), np.float32([LIMITS[1]] + [1] * 5))

    def _statement(self):
        obs = np.zeros(6, dtype=np.float32)
        obs[0] = self.balance
        obs[1 + self.day % 5] = 1.0
        return obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        self.balance = self.np_random.uniform(0.0, 6.0)
        return self._statement(), {}

    def step(self, action):
        transfer = TRANSFERS[action]
        flow = self.np_random.normal(WEEKDAY_FLOW[self.day % 5], FLOW_STD)
        self.balance = min(max(self.balance + transfer + flow, LIMITS[0]), LIMITS[1])
        cost = carrying_cost(self.balance) + (FEE if transfer else 0.0)
        self.day += 1
        return self._statement(), -cost, False, self.day >= self.business_days, {"overdrawn": self.balance < 0}


BALANCES = np.linspace(*LIMITS, 151)


@functools.cache
def _transfers():
    """Backward induction over (weekday, balance), for enough weeks that the end is forgotten."""
    transfers, carry = np.array(TRANSFERS), np.array([carrying_cost(balance) for balance in BALANCES])
    moves = [gaussian_moves(BALANCES, BALANCES[:, None] + transfers + flow, FLOW_STD) for flow in WEEKDAY_FLOW]
    to_go, best = np.zeros(len(BALANCES)), {}
    for weekday in [4, 3, 2, 1, 0] * 20:
        q = moves[weekday] @ (carry + to_go) + FEE * (transfers != 0)
        to_go, best[weekday] = q.min(1), q.argmin(1)
    return best


def expert(obs):
    return _transfers()[obs[1:].argmax()][nearest(BALANCES, obs[0])]
