"""The places where a compiled class finds its action mask."""

import collections

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram


class Turns(gymnasium.Env):
    """Only the action `t % 3` is allowed."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(3)

    def __init__(self, key="action_mask", first=0):
        self.key, self.first = key, first

    def mask(self):
        return np.arange(3) == self.t % 3

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {} if self.first else self.info()

    def step(self, action):
        self.t += 1
        return self.observe(), 0.0, False, self.t == 4, self.info()

    def observe(self):
        return np.zeros(1, np.float32)

    def info(self):
        return {self.key: self.mask()}


class Observed(Turns):
    observation_space = spaces.Dict({"action_mask": spaces.MultiBinary(3), "x": spaces.Box(0, 9, (1,))})

    def observe(self):
        return {"action_mask": self.mask().astype(np.int8), "x": np.zeros(1, np.float32)}


class Hashed(Turns):
    def info(self):
        return collections.defaultdict(list) | {"flags": np.ones(3, bool), self.key: self.mask()}


class PastTheEnd(Turns):
    def action_masks(self):
        return np.arange(3) == [0, 1, 2, 0][self.t]


class Assigned(Turns):
    def observe(self):
        self.action_mask = self.mask()
        return np.zeros(1, np.float32)


class Computed(Turns):
    @property
    def action_masks(self):
        return self.mask()


class Nested(Turns):
    observation_space = spaces.Tuple([Observed.observation_space])

    def observe(self):
        return (Observed.observe(self),)


def _masks(env):
    envs = NativeEnvs(ClassProgram(env), None, 1)
    envs.reset([0])
    seen = [np.flatnonzero(envs.masks[0]).tolist()]
    for _ in range(4):
        envs.step(np.zeros((1, 1)), np.zeros(1), np.zeros(1, np.int8))
        seen.append(np.flatnonzero(envs.masks[0]).tolist())
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        Turns(),
        Turns("action_masks"),
        Hashed("action_masks"),
        *(cls("other") for cls in (Observed, Assigned, Computed, Nested)),
    ],
)
def test_a_mask_is_read_wherever_it_is_offered_and_at_the_time_limit(env):
    assert _masks(env) == [[0], [1], [2], [0], [1]]


def test_a_mask_may_come_from_step_alone():
    assert _masks(Turns(first=1)) == [[0, 1, 2], [1], [2], [0], [1]]


def test_a_method_that_fails_past_the_end_leaves_the_mask_before():
    assert _masks(PastTheEnd("other")) == [[0], [1], [2], [0], [0]]


@pytest.mark.parametrize("env", [Turns("other"), Hashed("other")])
def test_other_keys_are_no_mask(env):
    assert ClassProgram(env).mask_size == 0


class Part:
    def __init__(self, env):
        self.env = env


class PointedBackAt(Turns):
    def __init__(self):
        self.key, self.first, self.t, self.parts = "other", 0, 0, [Part(self), Part(self)]

    def observe(self):
        return np.full(1, self.parts[self.t % 2].env.t, np.float32)

    def action_masks(self):
        return self.mask()


def test_the_method_of_a_wrapped_class_whose_parts_point_back_at_it_sees_its_state():
    assert _masks(gymnasium.Wrapper(PointedBackAt())) == [[0], [1], [2], [0], [1]]
