"""A stirred tank with an exothermic reaction, solved by SciPy's `solve_ivp`. Its class compiles as it is.

    upslope eval examples/reactor.py:PI --env examples/reactor.py:Reactor
    upslope train ppo examples/reactor.py:Reactor

The coolant must hold the tank at a temperature at which it is unstable, while the feed's temperature drifts. The
constants are those of the tank in Henson and Seborg, Nonlinear Process Control (1997). Needs SciPy.
"""

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.integrate import solve_ivp

TARGET, MINUTES, STEPS = 350.0, 0.05, 200  # kelvin; the length of a step; of an episode


def rates(t, y, coolant, feed):
    concentration, temperature = y
    reaction = 7.2e10 * np.exp(-8750 / temperature) * concentration
    return [1 - concentration - reaction, feed - temperature + 209.2 * reaction + 2.092 * (coolant - temperature)]


class Reactor(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # concentration and temperature, about their targets
    action_space = spaces.Box(-1, 1, (1,))  # the coolant, from 270 K to 330 K

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform([0.45, 345], [0.55, 353])
        self.feed, self.steps = 350.0, 0
        return self.observe(), {}

    def step(self, action):
        coolant = 300 + 30 * float(action[0])
        self.feed += 0.05 * (350 - self.feed) + self.np_random.normal(0, 1.5)
        self.state = solve_ivp(rates, (0, MINUTES), self.state, args=(coolant, self.feed)).y[:, -1]
        self.steps += 1
        temperature = self.state[1]
        reward = -min(abs(temperature - TARGET), 20) / 10
        return self.observe(), reward, False, self.steps >= STEPS, {"temperature": temperature}

    def observe(self):
        return ((self.state - [0.5, TARGET]) / [0.1, 10]).astype(np.float32)


class PI:
    """Cools in proportion to the error in temperature and to its sum."""

    def __init__(self, gain=2.5, integral_gain=0.1):
        self.gain, self.integral_gain = gain, integral_gain
        self.reset()

    def reset(self):
        self.total = 0.0

    def predict(self, obs):
        self.total = np.clip(self.total + self.integral_gain * obs[1], -1, 1)
        return np.clip([-self.gain * obs[1] - self.total], -1, 1)
