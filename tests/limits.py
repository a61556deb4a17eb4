"""Plants with limits, whose best policy within them can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Throttle(gymnasium.Env):
    """Pays its action for ten steps. The heat is that action plus noise, in `unit`s, and `total` adds it up."""

    def __init__(self, noise=0.05, unit=1.0):
        self.noise, self.unit = noise, unit
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.total = 0, 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        heat = self.unit * (float(action[0]) + self.noise * self.np_random.normal())
        self.t, self.total = self.t + 1, self.total + heat
        info = {"heat": heat, "total": self.total, "note": "text"}
        return np.array([self.t / 10], np.float32), float(action[0]), False, self.t >= 10, info


class Offers(gymnasium.Env):
    """Ten offers, each worth from 0 to 1. Taking three in ten pays 2.55 at best: those above 0.7."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.worth = 0, self.np_random.random()
        return np.array([self.worth], np.float32), {}

    def step(self, action):
        taken = int(action)
        reward, self.worth, self.t = taken * self.worth, self.np_random.random(), self.t + 1
        return np.array([self.worth], np.float32), reward, self.t >= 10, False, {"taken": taken}


def steady(obs, level=0.5):
    return [level]
