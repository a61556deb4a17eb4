"""Simulators to be named as `plants:NAME`, with wrappers, whose returns can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces
from toys import Toy, one


class Flat(Toy):
    """Pays `pay` at each of `length` steps, whatever is done."""

    def __init__(self, pay=1.0, length=5, db_url=None):
        self.pay, self.length = pay, length

    def advance(self, action):
        return one(), self.pay, False, self.t >= self.length, {}


class Guess(Toy):
    """Five steps, each of which pays 1 for the sign of what is shown, less `offset`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, offset=0.0, sense=1):
        self.offset, self.sense = offset, sense

    def start(self):
        self.sign = self.np_random.choice([-1, 1])
        return one(self.offset + self.sign)

    def advance(self, action):
        reward = float((2 * action - 1) == self.sense * self.sign)
        return self.start(), reward, False, self.t >= 5, {"cost": 2.5}


class Flip(gymnasium.ObservationWrapper):
    def observation(self, obs):
        return -obs


class Double(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Luck(Toy):
    """Every policy is worth exactly 0: the reward is a standard normal, drawn anew for each seed and action."""

    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def advance(self, action):
        rng = np.random.default_rng([self.np_random.integers(2**32), action.view(np.uint32).item()])
        return one(), rng.normal(), True, False, {}


if "Flat-v0" not in gymnasium.registry:
    gymnasium.register("Flat-v0", Flat)
