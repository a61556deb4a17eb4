"""Small simulators, for the ways in which a learner fails to learn, and for the scoring of that."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Regulator(gymnasium.Env):
    """x' = x + 0.2 u + noise, at a cost of x^2 + 0.1 u^2, for 50 steps. A discrete u is -1, -0.5, 0, 0.5 or 1.

    The `penalty` ends an episode that leaves [-3, 3] or, with a `chance`, strikes at random instead.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, bound=1.0, penalty=100.0, chance=0.0, discrete=False):
        self.penalty, self.chance, self.discrete = penalty, chance, discrete
        self.action_space = spaces.Discrete(5) if discrete else spaces.Box(-bound, bound, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-2, 2), 0
        return np.array([self.x], np.float32), {}

    def step(self, action):
        u = (int(action) - 2) / 2 if self.discrete else float(action[0])
        self.x, self.t = self.x + 0.2 * u + 0.05 * self.np_random.normal(), self.t + 1
        left, struck = abs(self.x) > 3 and not self.chance, self.np_random.random() < self.chance
        reward = -(self.x**2) - 0.1 * u**2 - self.penalty * (struck or left)
        return np.array([self.x], np.float32), reward, left, self.t == 50, {}


def proportional(obs):
    """Nearly the best rule for `Regulator` within [-1, 1]: the Riccati equation gives a gain of 2.3."""
    return np.clip(-2.3 * obs, -1, 1)


class Furnace(Regulator):
    """The hotter, the less each step costs. But above 1 it may trip, and that costs a million."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x], np.float32), {}

    def step(self, action):
        self.x, self.t = min(max(self.x + 0.2 * float(action[0]), -2), 2), self.t + 1
        trips = self.np_random.random() < 0.02 * (self.x - 1)
        return np.array([self.x], np.float32), -1e6 if trips else self.x - 2.01, trips, self.t == 100, {"x": self.x}


class Lock(gymnasium.Env):
    """Pays `prize` if all of its digits are right. Each right one has a `cost`, and a wrong one starts it over."""

    action_space = spaces.Discrete(2)

    def __init__(self, digits=18, cost=0.0, prize=1.0):
        self.code, self.cost, self.prize = np.random.default_rng(1).integers(2, size=digits), cost, prize
        self.observation_space = spaces.Discrete(digits + 1)

    def reset(self, *, seed=None, options=None):
        self.right = self.t = 0
        return 0, {}

    def step(self, action):
        self.right, self.t = self.right + 1 if action == self.code[self.right] else 0, self.t + 1
        reward = self.prize if self.right == len(self.code) else -self.cost * bool(self.right)
        return self.right, reward, self.t == len(self.code), False, {}


class Bits(gymnasium.Env):
    """Flip bits until they are the goal's (Andrychowicz et al., 2017). Each step that misses it costs 1."""

    def __init__(self, size=14):
        self.size, self.action_space = size, spaces.Discrete(size + 1)
        self.observation_space = spaces.Dict(
            {key: spaces.MultiBinary(size) for key in ("achieved_goal", "desired_goal")}
        )

    def observe(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.bits, self.goal), self.t = self.np_random.integers(2, size=(2, self.size), dtype=np.int8), 0
        return self.observe(), {}

    def step(self, action):
        self.bits[action : action + 1] ^= 1
        self.t += 1
        reward = float(Bits.compute_reward(self, self.bits, self.goal, {}))
        return self.observe(), reward, False, self.t == self.size + 2, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(achieved_goal != desired_goal).any(-1).astype(float)


class TwoShots(gymnasium.Env):
    """Two shots, at 2 and then at 4. Each loses its squared miss, so the best constant is 3 and loses 2 in all."""

    action_space = spaces.Box(0, 16, (1,))
    observation_space = spaces.Box(0, 6, (1,))

    def reset(self, seed=None, options=None):
        self.target = 2
        return np.float32([self.target]), {}

    def step(self, action):
        miss, self.target = action[0] - self.target, self.target + 2
        return np.float32([self.target]), -(miss**2), False, self.target == 6, {}
