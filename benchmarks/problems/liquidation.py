"""Selling a block of shares in twenty slices, with price impact and a short-lived forecast of the price.

Rewards are fractions of the block's value at arrival, so a basis point is 1e-4.
"""

import functools

import gymnasium as gym
import numpy as np

SLICES = 20
BLOCK = 250_000  # shares
IMPACT = 8e-3  # the price concession for selling the whole block in one slice
RISK_CHARGE = 2e-4  # a slice, for holding the whole block
ALPHA_DECAY, ALPHA_VOL = 0.7, 1e-4
PRICE_VOL = 2e-4


class Liquidation(gym.Env):
    """The action is the share of the original block to sell now. The last slice sells whatever is left."""

    def __init__(self):
        self.action_space = gym.spaces.Box(0.0, 1.0, (1,))
        self.observation_space = gym.spaces.Box(np.float32([0, -0.01, 0]), np.float32([BLOCK, 0.01, SLICES]))

    def _obs(self):
        return np.array([self.position * BLOCK, self.alpha, SLICES - len(self.fills)], dtype=np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 1.0
        self.alpha = self.np_random.normal(0, 1.4 * ALPHA_VOL)
        self.fills = []
        return self._obs(), {}

    def step(self, action):
        last = len(self.fills) == SLICES - 1
        qty = self.position if last else float(np.clip(action[0], 0.0, self.position))
        self.position = max(self.position - qty, 0.0)
        self.fills.append(qty)

        ret = self.alpha + PRICE_VOL * self.np_random.normal()
        pnl = self.position * ret - IMPACT * qty**2 - RISK_CHARGE * self.position**2
        self.alpha = ALPHA_DECAY * self.alpha + ALPHA_VOL * self.np_random.normal()
        return self._obs(), pnl, last, False, {"filled": qty * BLOCK}


@functools.cache
def _gains():
    """Riccati's recursion, for a cost to go of p * position**2 - c * position * alpha + terms in alpha alone."""
    p, c, gains = IMPACT, 0.0, {1: (0.0, 0.0)}
    for left in range(2, SLICES + 1):
        holding, drift = RISK_CHARGE + p, 1 + ALPHA_DECAY * c
        keep = IMPACT / (IMPACT + holding)
        gains[left] = keep, drift / (2 * (IMPACT + holding))
        p, c = holding * keep, drift * keep
    return gains


def expert(obs):
    shares, alpha, left = obs.tolist()
    keep, lean = _gains()[int(left)]
    return np.array([min(max((1 - keep) * shares / BLOCK - lean * alpha, 0.0), 1.0)], np.float32)
