"""A reactor that must stay under 375 K: `python examples/hot_reactor.py`. Needs SciPy, pandas and matplotlib.

The hotter it runs, the purer its product, and the nearer it is to a runaway. This trains within the limit, tests the
policy and a hand-set rule against it, and draws reactor.png.
"""

import math

import gymnasium as gym
import numpy as np
from scipy.integrate import solve_ivp

import upslope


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


def rule(obs):
    concentration, temperature, _ = obs
    return [min(max(300 - 3 * (temperature - 365) - 60 * concentration, 270), 320)]


def main(steps=300_000, requirement="max(temperature) <= 375 in 99%"):
    import matplotlib.pyplot as plt
    import pandas as pd

    run = upslope.train(Reactor, "ppo", steps=steps, require=requirement, against=rule)

    upslope.evaluate(run.policy, Reactor, episodes=20, seed=1, against=[rule], record="reactor.csv")
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(8, 2.8), layout="constrained")
    for axes, (name, rows) in zip(panels, pd.read_csv("reactor.csv").groupby("controller"), strict=True):
        axes.plot(rows.pivot(index="step", columns="episode", values="info.temperature"), color="C0", alpha=0.3)
        axes.axhline(375, color="C3", linestyle="dashed")
        axes.set(title=name, xlabel="step")
    panels[0].set_ylabel("temperature (K)")
    figure.savefig("reactor.png")
    return run.evaluation


if __name__ == "__main__":
    main()
