"""Tiny environments whose right answers can be worked out by hand."""

import copy

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope

UNIT = spaces.Box(-1, 1, (1,), np.float32)


def train(env, algorithm="ppo", **options):
    return upslope.train(env, algorithm, **{"progress": False, "eval_episodes": 0, **options})


def one(x=0.0):
    return np.array([x], np.float32)


class Toy(gymnasium.Env):
    observation_space, action_space = UNIT, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.start(), {}

    def step(self, action):
        self.t += 1
        return self.advance(action)

    def start(self):
        return one()


class Constant(Toy):
    """Pays `reward` each step. After `length` steps it raises the given flags."""

    def __init__(self, length=3, terminated=False, truncated=True, reward=1.0):
        self.length, self.flags, self.reward = length, (terminated, truncated), reward

    def advance(self, action):
        return one(), self.reward, *(flag and self.t >= self.length for flag in self.flags), {}


class Endless(Constant):
    def __init__(self):
        super().__init__(truncated=False)


class Delayed(Toy):
    """Shows -1 then 1, and pays 1 on the second step."""

    def start(self):
        return one(-1)

    def advance(self, action):
        return one(1), float(self.t == 2), self.t == 2, False, {}


class Sign(Toy):
    """One step: pays 1 for naming the sign of what is shown, which is `offset` plus or minus `scale`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, scale=1.0, offset=0.0, reward=1.0):
        self.scale, self.offset, self.reward = scale, offset, reward

    def start(self):
        self.answer = int(self.np_random.integers(2))
        return one(self.offset + self.scale * (2 * self.answer - 1))

    def advance(self, action):
        right = action == self.answer
        return one(self.offset), self.reward * right, True, False, {"is_success": right, "note": "text"}


class Aim(Toy):
    """One step: pays for coming close to `target` in a Box."""

    def __init__(self, low=0.0, high=5.0, target=4.0):
        self.action_space, self.target = spaces.Box(low, high, (1,), np.float32), target

    def advance(self, action):
        assert self.action_space.contains(action)
        return one(), -(float(action[0] - self.target) ** 2), True, False, {}


class Walk(Toy):
    """A random walk of uneven length that ends either way, and hands out one buffer that reset zeroes."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self):
        self.buffer = np.zeros(2, np.float32)

    def start(self):
        self.buffer[:] = 0
        return self.buffer

    def advance(self, action):
        self.buffer += self.np_random.normal() + action - 0.5, 1
        return self.buffer, float(self.buffer[0]), bool(abs(self.buffer[0]) > 2), self.t >= 6, {"t": self.t}


class Gates(Toy):
    """Shows what each of three gates pays, and shuts one of them."""

    observation_space, action_space = spaces.Box(-1, 1, (3,), np.float32), spaces.Discrete(3)

    def start(self):
        self.pay, self.shut = self.np_random.uniform(-1, 1, 3).astype(np.float32), self.np_random.integers(3)
        return self.pay

    def advance(self, action):
        assert action != self.shut
        reward = float(self.pay[action])
        return self.start(), reward, False, self.t >= 9, {}

    def action_masks(self):
        return np.arange(3) != self.shut


class Faulty(Sign):
    """Misbehaves on its `at`-th step."""

    def __init__(self, fault="raise", at=100):
        super().__init__()
        self.fault, self.left = fault, at

    def advance(self, action):
        obs, reward, *rest = super().advance(action)
        self.left -= 1
        if self.left == 0 and self.fault == "raise":
            raise ZeroDivisionError("the simulator broke")
        if self.left == 0:
            obs, reward = (one(np.nan), reward) if self.fault == "obs" else (obs, np.inf)
        return obs, reward, *rest


# Small runs that use every part whose state matters: normalisers, schedules, plateau and episodes in progress.
_PARTS = {"learning_rate": "linear:0.01", "plateau_patience": 0, "plateau_factor": 0.7, "hidden": [16]}
_RUN = {"steps": 3000, "seed": 5, "eval_every": 500, "eval_episodes": 2, "no_preset": True, **_PARTS}
SMALL_RUNS = {
    "a2c": {**_RUN, "n_steps": 7},
    "ppo": {**_RUN, "n_steps": 21, "n_epochs": 2},
    "es": {**_RUN, "population": 10, "sigma": "linear:0.5:0.1", "max_episode_steps": 30},
}


def small(env, algorithm, **options):
    return train(env, algorithm, **SMALL_RUNS[algorithm] | options)


def bits(run):
    return {name: tensor.tobytes() for name, tensor in run.policy.tensors().items()}


def untimed(rows):
    return [{name: value for name, value in row.items() if "second" not in name} for row in rows]


class Anything(Toy):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self.observation_space.seed(0)

    def start(self):
        return self.observation_space.sample()

    def advance(self, action):
        assert self.action_space.contains(action), action
        return self.start(), self.np_random.normal(), self.t == 3, False, {}
