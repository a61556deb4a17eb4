"""The three problems that the preset was chosen on, each with a rule of thumb."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Tour(gymnasium.Env):
    """A van leaves its depot for 20 stops in a square of 50 km, and comes back."""

    observation_space = spaces.Box(-np.inf, np.inf, (20, 4), np.float32)
    action_space = spaces.Discrete(20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stops, self.left = self.np_random.uniform(0, 50, (20, 2)), np.ones(20, bool)
        self.depot = self.np_random.uniform(0, 50, 2)
        self.here = self.depot.copy()
        return self.observe(), {}

    def step(self, action):
        distance = np.linalg.norm(self.stops[action] - self.here)
        self.here, self.left[action] = self.stops[action].copy(), False
        over = not self.left.any()
        return self.observe(), -float(distance + over * np.linalg.norm(self.here - self.depot)), over, False, {}

    def action_masks(self):
        return self.left

    def observe(self):
        rows = np.zeros((20, 4), np.float32)
        for stop in range(20):
            if self.left[stop]:
                x, y = self.stops[stop, 0], self.stops[stop, 1]
                rows[stop, 0], rows[stop, 1] = x - self.here[0], y - self.here[1]
                rows[stop, 2] = np.hypot(x - self.here[0], y - self.here[1])
                rows[stop, 3] = np.hypot(x - self.depot[0], y - self.depot[1])
        return rows

    @staticmethod
    def rule(obs, mask):
        """The nearest stop."""
        return int(np.argmin(np.where(mask, obs[:, 2], np.inf)))


class Servers(gymnasium.Env):
    """Each of 100 requests goes to one of 12 servers, or is turned away. Some pay well, and all hold room a while."""

    observation_space = spaces.Dict(
        request=spaces.Box(0, np.inf, (3,), np.float32), servers=spaces.Box(0, np.inf, (12, 3), np.float32)
    )
    action_space = spaces.Discrete(13)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.capacity, self.age = self.np_random.integers(8, 17, 12).astype(float), 0
        self.free, self.released = self.capacity.copy(), np.zeros((140, 12))
        self.price = self.np_random.uniform(0.2, 1, 12)
        return self.observe(), {}

    def step(self, action):
        (size, stay, pay), reward = self.request, 0.0
        if action < 12:
            self.free[action] -= size
            self.released[self.age + int(stay), action] += size
            reward = float(size * stay * (pay - self.price[action]))
        self.age += 1
        self.free += self.released[self.age]
        return self.observe(), reward, False, self.age == 100, {}

    def action_masks(self):
        return np.append(self.free >= self.request[0], True)

    def observe(self):
        random, rows = self.np_random, np.zeros((12, 3), np.float32)
        self.request = np.array([random.integers(2, 13), random.integers(15, 40), random.uniform(0.5, 2.5)])
        rows[:, 0], rows[:, 1], rows[:, 2] = self.free, self.capacity, self.price
        return {"request": self.request.astype(np.float32), "servers": rows}

    @staticmethod
    def rule(obs, mask):
        """The tightest fit, for a request that pays at least 1.3."""
        fits = np.where(mask[:12], obs["servers"][:, 0], np.inf)
        return int(fits.argmin()) if mask[:12].any() and obs["request"][2] >= 1.3 else 12


class Litter(gymnasium.Env):
    """A robot steers to collect ten pieces of litter in 60 steps. No action points at one."""

    observation_space = spaces.Box(-np.inf, np.inf, (10, 3), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pieces, self.left, self.age = self.np_random.uniform(-10, 10, (10, 2)), np.ones(10, bool), 0
        return self.observe(), {}

    def step(self, action):
        self.pieces -= action
        reached = self.left & (np.hypot(self.pieces[:, 0], self.pieces[:, 1]) < 1.5)
        self.left, self.age = self.left & ~reached, self.age + 1
        return self.observe(), float(reached.sum()), not self.left.any(), self.age == 60, {}

    def observe(self):
        rows = np.zeros((10, 3), np.float32)
        for piece in range(10):
            if self.left[piece]:
                x, y = self.pieces[piece, 0], self.pieces[piece, 1]
                rows[piece, 0], rows[piece, 1], rows[piece, 2] = x, y, np.hypot(x, y)
        return rows

    @staticmethod
    def rule(obs):
        """Head for the nearest."""
        return obs[np.argmin(np.where(obs[:, 2] > 0, obs[:, 2], np.inf)), :2].clip(-1, 1)
