"""Hedging a sold call daily until it expires. The desk is judged once, on how far its book ends from flat."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import gymnasium as gym
import numpy as np
from gymnasium import spaces

cdf = NormalDist().cdf


@dataclass(frozen=True)
class Contract:
    strike: float = 100.0
    days: int = 90
    daily_vol: float = 0.015
    shares: float = 0.5  # millions, so that money is in millions of dollars

    def delta(self, spot: float, days_left: float) -> float:
        return cdf(self._d1(spot, days_left))

    def value(self, spot: float, days_left: float) -> float:
        """Black and Scholes's price of one option, with no interest."""
        if days_left == 0:
            return max(spot - self.strike, 0.0)
        d1 = self._d1(spot, days_left)
        return spot * cdf(d1) - self.strike * cdf(d1 - self.daily_vol * math.sqrt(days_left))

    def _d1(self, spot: float, days_left: float) -> float:
        spread = self.daily_vol * math.sqrt(days_left)
        return math.log(spot / self.strike) / spread + spread / 2


CALL = Contract()


class ShortCallHedge(gym.Env):
    """Action: the hedge ratio. Observation: spot, days left, and the book marked to market."""

    def __init__(self, contract: Contract = CALL):
        self.contract = contract
        self.action_space = spaces.Box(0.0, 1.0, shape=(1,))
        self.observation_space = spaces.Box(np.float32([0, 0, -500]), np.float32([1000, contract.days, 500]))

    def reset(self, *, seed: int | None = None, options: dict | None = None):
        super().reset(seed=seed)
        self.spot = self.contract.strike * self.np_random.uniform(0.95, 1.05)
        self.days_left = self.contract.days
        self.cash = self.contract.value(self.spot, self.days_left)
        return np.array([self.spot, self.days_left, 0.0], dtype=np.float32), {}

    def step(self, action: np.ndarray):
        ratio = max(0.0, min(1.0, float(action[0])))
        vol = self.contract.daily_vol
        move = self.spot * math.expm1(vol * self.np_random.standard_normal() - vol**2 / 2)
        self.spot += move
        self.cash += ratio * move
        self.days_left -= 1

        book = self.contract.shares * (self.cash - self.contract.value(self.spot, self.days_left))
        expired = self.days_left == 0
        reward = -abs(book) if expired else 0.0
        return np.array([self.spot, self.days_left, book], dtype=np.float32), reward, expired, False, {"book": book}


def expert(obs):
    """The Black-Scholes delta."""
    spot, days_left, _ = obs.tolist()
    return np.array([CALL.delta(spot, days_left)], np.float32)
