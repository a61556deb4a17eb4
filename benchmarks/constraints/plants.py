"""Plants with a limit that their reward pulls against."""

import math

import gymnasium as gym
import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.problems.heat_pump import House
from benchmarks.problems.inventory import InventoryEnv
from benchmarks.problems.maintenance import PressShop


class Reactor(gym.Env):
    """An exothermic CSTR, with the constants of Seborg et al., Process Dynamics and Control. It can run away."""

    def __init__(self):
        self.action_space = gym.spaces.Box(270.0, 320.0, (1,))  # the coolant, in K
        self.observation_space = gym.spaces.Box(np.float32([0, 250, 300]), np.float32([2, 700, 400]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(0.3, 0.5), self.np_random.uniform(340, 350)])
        self.feed, self.t = self.np_random.uniform(345, 355), 0
        return self.sense(), {}

    def sense(self):
        return np.array([self.state[0], self.state[1], self.feed], dtype=np.float32)

    def rates(self, t, y, coolant, feed):
        reaction = 7.2e10 * math.exp(-8750 / min(max(y[1], 250), 450)) * y[0]
        return [1 - y[0] - reaction, feed - y[1] + 209.2 * reaction + 2.092 * (coolant - y[1])]

    def step(self, action):
        coolant = min(max(float(action[0]), 270.0), 320.0)
        self.state = solve_ivp(self.rates, (0, 0.05), self.state, args=(coolant, self.feed)).y[:, -1]
        self.state[1] += self.np_random.normal(0, 0.5)
        self.feed += 0.1 * (350 - self.feed) + self.np_random.normal(0, 1.5)
        self.t += 1
        purity = -math.log(max(self.state[0], 1e-3))
        return self.sense(), purity, False, self.t >= 100, {"temperature": float(self.state[1])}


class Shop(InventoryEnv):
    """With its fill rate so far: the share of demand that was served."""

    def reset(self, *, seed=None, options=None):
        self.served, self.lost = 0, 0
        return super().reset(seed=seed)

    def step(self, action):
        before = self.on_hand
        obs, profit, terminated, truncated, info = super().step(action)
        sold = round((profit + 12.0 * (int(action) > 0) + 0.4 * before) / 5.4)
        self.served, self.lost = self.served + sold, self.lost + info["lost_sales"]
        fill_rate = self.served / max(self.served + self.lost, 1)
        return obs, profit, terminated, truncated, {"lost_sales": info["lost_sales"], "fill_rate": fill_rate}


class Presses(PressShop):
    """With the parts that are scrapped, which grow with wear."""

    def step(self, action):
        obs, earnings, terminated, truncated, _ = super().step(action)
        return obs, earnings, terminated, truncated, {"scrap": float(sum(wear * wear for wear in self.wear))}


class Home(House):
    """With the indoor temperature in Celsius, and the energy drawn at the evening peak."""

    def step(self, action):
        peak = 16 <= self.hour < 21
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated, truncated, {"indoor": self.indoor - 273.15, "peak_kwh": info["kwh"] * peak}
