"""Small problems over sets of rows, and policies with random weights for them."""

import gymnasium
import numpy as np
from gymnasium import spaces

from upslope.policy.core import PolicyCore
from upslope.spaces import entities
from upslope.spaces.actions import Actions
from upslope.spaces.tree import leaves


class Shelf(gymnasium.Env):
    """Take three of the items, each a row of (price, cost) in unlike units. An item earns price / 1000 - cost."""

    def __init__(self, items=8):
        self.items = items
        self.observation_space = spaces.Dict(
            items=spaces.Box(0, np.inf, (items, 2), np.float32), left=spaces.Box(0, 3, (1,), np.float32)
        )
        self.action_space = spaces.Discrete(items)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows, self.left = np.zeros((self.items, 2), np.float32), 3
        self.rows[:, 0] = self.np_random.uniform(1000, 2000, self.items)
        self.rows[:, 1] = self.np_random.uniform(0.1, 1, self.items)
        return self.observe(), {}

    def step(self, action):
        price, cost = float(self.rows[action, 0]), float(self.rows[action, 1])
        self.rows[action], self.left = 0, self.left - 1
        return self.observe(), price / 1000 - cost, self.left == 0, False, {"cost": cost}

    def observe(self):
        return {"items": self.rows.copy(), "left": np.array([self.left], np.float32)}


class GuardedShelf(Shelf):
    """An item that costs under 0.3 is forbidden, unless it is the first that is left."""

    def action_masks(self):
        allowed = self.rows[:, 1] >= 0.3
        allowed[np.argmax(self.rows[:, 1] > 0)] = True
        return allowed

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class ListedShelf(Shelf):
    """The same, with the items that are left as a Sequence. If `strict`, an option past its end is an error."""

    def __init__(self, items=8, strict=False):
        super().__init__(items)
        self.strict = strict
        self.observation_space = spaces.Sequence(spaces.Box(0, np.inf, (2,), np.float32))

    def step(self, action):
        return super().step(np.flatnonzero(self.rows[:, 0]).take(action, mode="raise" if self.strict else "clip"))

    def observe(self):
        return tuple(self.rows[self.rows[:, 0] > 0])


def best_item(obs):
    rows = obs["items"] if isinstance(obs, dict) else np.array(obs)
    return int(np.argmax(rows[:, 0] / 1000 - rows[:, 1]))


class Crowd(gymnasium.Env):
    """One step: guess the mean of up to six numbers."""

    observation_space = spaces.Box(-1, 1, (6, 2), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows, count = np.zeros((6, 2), np.float32), self.np_random.integers(1, 7)
        self.rows[:count, 0], self.rows[:count, 1] = self.np_random.uniform(-1, 1, count), 1
        self.mean = float(self.rows[:count, 0].mean())
        return self.rows, {}

    def step(self, action):
        return self.rows, -abs(float(action[0]) - self.mean), True, False, {}


def table(rows):
    return spaces.Box(-9, 9, (rows, 3), np.float32)


def shapes(name, rows):
    """The two spaces of one way in which rows and actions go together."""
    others, real = spaces.Box(-9, 9, (2,), np.float32), spaces.Box(-1, 1, (2,), np.float32)
    return {
        "pointer": (table(rows), spaces.Discrete(rows)),
        "wait": (spaces.Dict(a=others, jobs=table(rows), z=spaces.Discrete(3)), spaces.Discrete(rows + 2, start=1)),
        "own mask": (
            spaces.Dict(action_mask=spaces.MultiBinary(rows + 1), jobs=table(rows)),
            spaces.Discrete(rows + 1),
        ),
        "depot": (spaces.Dict(action_mask=spaces.MultiBinary(rows - 1), jobs=table(rows)), spaces.Discrete(rows - 1)),
        "nested": (table(rows), spaces.Tuple([real, spaces.MultiDiscrete([2, rows + 1, 3])])),
        "pooled": (spaces.Tuple([others, table(rows)]), spaces.Tuple([spaces.Discrete(3), real])),
    }[name]


SHAPES = ("pointer", "wait", "own mask", "depot", "nested", "pooled")


def observations(policy, count, seed=0):
    """Flat ones, from no rows to all of them."""
    rng, rows = np.random.default_rng(seed), np.zeros((count, policy.observations.size), np.float32)
    policy.observation_space.seed(seed)
    for row, share in zip(rows, np.linspace(0, 1.1, count), strict=True):
        policy.observations.write(policy.observation_space.sample(), row)
        own = row[policy.entities.span].reshape(-1, 3)
        own[rng.random(len(own)) >= share] = 0
    return rows


def random_policy(name, rows=11, hidden=(20, 9), activation="relu"):
    observed, acted = shapes(name, rows)
    choice = entities.pointing_choice(acted, rows)
    pointed = 0 if choice is None else min(rows, int(Actions(acted).sizes[choice]))
    named = {"leaf": leaves(observed).index(entities.find(observed, True)), "choice": choice, "pointed": pointed}
    named["lead"] = int(name == "nested")
    policy = PolicyCore(
        observed, acted, {"hidden": hidden, "activation": activation, "critic": True, "entities": named}
    )
    policy.weights[:] = np.random.default_rng(0).normal(0, 0.2, policy.weights.size)
    policy.normalizer.see_rows(observations(policy, 50, 1), np.arange(50))
    return policy
