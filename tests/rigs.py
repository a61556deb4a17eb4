"""Plants whose parameters, delays and noise can be read straight from what they return."""

import dataclasses
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces


class Echo(gymnasium.Env):
    """Observes its step, the action that reached it, and its gain. It pays that action times the gain."""

    def __init__(self):
        self.gain = 1
        self.observation_space, self.action_space = spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(0.5, 9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.array([0, 0, self.gain], np.float32), {}

    def step(self, action):
        self.t += 1
        obs = np.array([self.t, action[0], self.gain], np.float32)
        return obs, float(action[0]) * self.gain, False, self.t >= 8, {}


class Spring(NamedTuple):
    rate: float = 0.0


@dataclasses.dataclass(frozen=True)
class Brake:
    drag: float = 0.5


class Cart(gymnasium.Env):
    """A mass to be pushed to zero. Its numbers are held in several ways."""

    def __init__(self):
        self.mass, self.spring, self.brake = 1.0, Spring(), Brake()
        self.motor, self.slopes = {"gain": 10.0}, np.zeros((2, 2))
        self.observation_space, self.action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.t = self.np_random.uniform(-1, 1), 0.0, 0
        return np.array([self.x, self.v], np.float32), {}

    def step(self, action):
        force = self.motor["gain"] * float(action[0]) - self.brake.drag * self.v - self.spring.rate * self.x
        self.v += 0.05 * (force / self.mass + float(self.slopes[1, 0]))
        self.x += 0.05 * self.v
        self.t += 1
        return np.array([self.x, self.v], np.float32), -abs(self.x), False, self.t >= 37, {"speed": abs(self.v)}


class Derived(Cart):
    """Only its constructor reads the load."""

    def __init__(self, load=0.0):
        super().__init__()
        self.load, self.mass = load, 1 + load


def calm(obs):
    return [np.clip(-0.5 * obs[0] - 0.35 * obs[1], -1, 1)]


def sharp(obs):
    return [np.clip(-9 * obs[0] - 2 * obs[1], -1, 1)]
