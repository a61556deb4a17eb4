"""An inspection drone that holds its place in gusts for 50 seconds. Leaving the geofence ends the flight."""

import functools

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.problems.solvers import lqr_gain

PARAMS = {
    "dt": 0.1,  # s
    "mass": 1.5,  # kg
    "drag": 0.6,  # N per m/s of airspeed
    "max_force": 8.0,  # N on each axis
    "gust_memory": 0.97,
    "gust_noise": 0.6,  # m/s
    "geofence": 5.0,  # m
    "position_cost": 0.15,
    "force_cost": 0.03,
}


class StationKeeping(gym.Env):
    def __init__(self, **overrides):
        self.p = {**PARAMS, **overrides}
        self.action_space = spaces.Box(-self.p["max_force"], self.p["max_force"], (2,))
        self.observation_space = spaces.Box(-50.0, 50.0, (6,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pos = self.np_random.uniform(-2, 2, size=2).tolist()
        self.vel = [0.0, 0.0]
        self.wind = self.np_random.normal(0, 2, size=2).tolist()
        self.ticks = 0
        return np.array(self.pos + self.vel + self.wind, dtype=np.float32), {}

    def step(self, action):
        p = self.p
        reward = 1.0
        for axis in range(2):
            force = min(max(float(action[axis]), -p["max_force"]), p["max_force"])
            reward -= p["position_cost"] * self.pos[axis] ** 2 + p["force_cost"] * force**2
            self.pos[axis] += p["dt"] * self.vel[axis]
            self.vel[axis] += p["dt"] * (force + p["drag"] * (self.wind[axis] - self.vel[axis])) / p["mass"]
            self.wind[axis] = p["gust_memory"] * self.wind[axis] + p["gust_noise"] * self.np_random.normal()
        self.ticks += 1

        breached = self.pos[0] ** 2 + self.pos[1] ** 2 > p["geofence"] ** 2
        if breached:
            reward -= 50.0
        obs = np.array(self.pos + self.vel + self.wind, dtype=np.float32)
        return obs, reward, breached, self.ticks >= 500, {}


@functools.cache
def _gain():
    """The regulator of one axis's (position, velocity, wind)."""
    p = PARAMS
    push = p["dt"] / p["mass"]
    a = [[1, p["dt"], 0], [0, 1 - push * p["drag"], push * p["drag"]], [0, 0, p["gust_memory"]]]
    return lqr_gain(a, [[0], [push], [0]], np.diag([p["position_cost"], 0, 0]), p["force_cost"])[0].astype(np.float32)


def expert(obs):
    return (-_gain() @ obs.reshape(3, 2)).clip(-PARAMS["max_force"], PARAMS["max_force"])
