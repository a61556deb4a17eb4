"""Plants whose best controllers are known, and rules for them. Stored races hold checksums of Track and `line`."""

import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from toys import Toy, one


class Track(Toy):
    """Shows x from -1 to 1, and charges the square of the action's distance from 2x + 1, for five steps."""

    action_space = spaces.Box(-4, 4, (1,), np.float32)

    def start(self):
        self.x = self.np_random.uniform(-1, 1)
        return one(self.x)

    def advance(self, action):
        miss = float(action[0]) - 2 * self.x - 1
        return self.start(), -(miss**2), False, self.t >= 5, {}


class Free(Track):
    """SAC, which is slow, does not take these actions."""

    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)


def line(obs, slope=0.5, offset=0.0):
    return slope * obs + offset


def exact(obs):
    return 2 * obs + 1


class Line:
    def __init__(self, slope=0.5, offset=0.0, steps: int = 3, mode="on"):
        assert type(steps) is int
        self.slope, self.offset, self.mode = slope, offset, mode

    def reset(self):
        self.ready = True

    def predict(self, obs):
        assert self.ready
        return (self.slope * obs + self.offset) * (self.mode == "on")


class Counted(Track):
    """Adds a byte to a file for each step, in whichever process."""

    def __init__(self, path):
        self.path = path

    def advance(self, action):
        with Path(self.path).open("ab") as file:
            file.write(b".")
        return super().advance(action)


class Slow(Track):
    def advance(self, action):
        time.sleep(0.002)
        return super().advance(action)


class Dials(Toy):
    """Pays most for the fourth option and an order of 12, whatever it shows."""

    action_space = spaces.Dict(option=spaces.Discrete(5), order=spaces.Box(0, 1000, (1,), np.float32))

    def advance(self, action):
        return one(), -abs(action["option"] - 3) - abs(float(action["order"][0]) - 12), True, False, {}
