"""One regulator under wide bounds and huge penalties, with nothing set: `python -m benchmarks.regulator`.

A cell is the cost of an episode without its penalties: the median of the seeds, and the worst.
"""

import argparse
import statistics
from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope

STEPS = {"ppo": 100_000, "sac": 10_000, "dqn": 20_000}
CASES = {
    "bounds of 1, a penalty of 100": {},
    "bounds of 10,000": {"bound": 1e4},
    "a penalty of 1e6": {"penalty": 1e6},
    "both": {"bound": 1e4, "penalty": 1e6},
    "a penalty of 100 that strikes at random": {"chance": 1e-3},
    "a penalty of 1e6 that strikes at random": {"chance": 1e-3, "penalty": 1e6},
}


class Cart(gymnasium.Env):
    """Hold a mass at zero for 100 steps. The penalty ends an episode beyond 3, or has a `chance` in each step."""

    def __init__(self, bound=1.0, penalty=100.0, chance=0.0, discrete=False):
        self.penalty, self.chance, self.discrete = penalty, chance, discrete
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Discrete(5) if discrete else spaces.Box(-bound, bound, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.t = self.np_random.uniform(-1, 1), 0.0, 0
        return np.array([self.x, self.v], dtype=np.float32), {}

    def step(self, action):
        force = (int(action) - 2) / 2 if self.discrete else float(action[0])
        self.v = 0.9 * self.v + 0.1 * force + 0.02 * self.np_random.normal()
        self.x, self.t = self.x + 0.3 * self.v, self.t + 1
        left, struck = abs(self.x) > 3 and not self.chance, self.np_random.random() < self.chance
        reward = -(self.x**2) - 0.1 * force**2 - (self.penalty if left or struck else 0.0)
        return np.array([self.x, self.v], dtype=np.float32), reward, left, self.t == 100, {}


def cell(learner, case, seeds):
    if learner == "dqn" and "bound" in case:
        return ""
    make = partial(Cart, discrete=learner == "dqn", **case)
    runs = (upslope.train(make, learner, steps=STEPS[learner], seed=seed, progress=False) for seed in range(seeds))
    unpenalised = partial(make, penalty=0.0, chance=1.0)  # and never cut short
    costs = [-upslope.evaluate(run.policy, unpenalised, 100).mean_return for run in runs]
    return f"{statistics.median(costs):.3g} ({max(costs):.3g})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    for name, case in CASES.items():
        print(f"| {' | '.join([name, *(cell(learner, case, seeds) for learner in STEPS)])} |", flush=True)
