"""Tiny environments whose right answers can be worked out by hand."""

import contextlib
import copy
import time
from functools import partial

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces

import upslope
from upslope.envs.task import EnvSpec
from upslope.training.request import read_request
from upslope.training.resolve import resolve

UNIT = spaces.Box(-1, 1, (1,), np.float32)


def train(env, algorithm="ppo", **options):
    """Quietly. A test that passes a settings object means those very settings, so it gets no preset."""
    exact = {} if isinstance(algorithm, str) else {"no_preset": True}
    return upslope.train(env, algorithm, **{"progress": False, "eval_episodes": 0, **exact, **options})


def resolved(env, algorithm, flags, like=None):
    """The config that a run would have, on an environment with the spaces of `like`, or else of `Aim`."""
    like = like or Aim()
    return resolve(read_request(env, algorithm, flags), EnvSpec(like.observation_space, like.action_space))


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


class Cue(Toy):
    """Shows one of three doors, then nothing for `wait` steps, and pays for opening it. Waiting is the only option."""

    observation_space, action_space = spaces.Box(0, 1, (4,), np.float32), spaces.Discrete(4)

    def __init__(self, wait=30):
        self.wait = wait

    def start(self):
        self.door = self.np_random.integers(3)
        return np.eye(4, dtype=np.float32)[self.door]

    def advance(self, action):
        assert self.action_masks_at(self.t - 1)[action]
        return np.float32([0, 0, 0, self.t == self.wait]), float(action == self.door), self.t > self.wait, False, {}

    def action_masks(self):
        return self.action_masks_at(self.t)

    def action_masks_at(self, t):
        return (np.arange(4) < 3) == (t == self.wait)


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

MEMORIES = {
    "gru": {"recurrent": 5},
    "stack": {"frame_stack": 3},
    "all": {"recurrent": 5, "frame_stack": 2, "observe_action": True},
}


def small(env, algorithm, **options):
    return train(env, algorithm, **SMALL_RUNS[algorithm] | options)


def bits(run):
    return {name: tensor.tobytes() for name, tensor in run.policy._core.tensors().items()}


def workers(parent=None):
    return [
        p for p in psutil.Process(parent).children() if "upslope.workers.connections.child" in " ".join(p.cmdline())
    ]


def survivors(processes):
    """Those that still run ten seconds on. A dying process closes its files before it counts as dead."""

    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 10
    while (processes := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return processes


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


NESTED = spaces.Dict(
    goal=spaces.Box(-3, 9, (2,)), action=spaces.Tuple([spaces.Discrete(4, start=2), spaces.MultiBinary(2)])
)
KINDS = {
    "box": spaces.Box(np.array([0, 2, -np.inf]), np.array([5, np.inf, np.inf]), dtype=np.float64),
    "scalar": spaces.Box(-2, 2, ()),
    "grid": spaces.Box(0, 9, (2, 3), np.uint8),
    "discrete": spaces.Discrete(5, start=-2),
    "multi-discrete": spaces.MultiDiscrete([[2], [4]], start=[[1], [-1]]),
    "multi-binary": spaces.MultiBinary([3, 2]),
    "nested": NESTED,
}


def lively(observation_space, action_space, **options):
    """A policy with statistics, whose action depends on what it sees."""
    policy = train(partial(Anything, observation_space, action_space), "a2c", steps=200, **options).policy
    policy.weights[:] += np.random.default_rng(0).normal(
        0, 0.02 if policy.weights.size > 1e5 else 0.15, policy.weights.size
    )
    return policy
