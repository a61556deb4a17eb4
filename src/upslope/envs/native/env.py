"""`NativeEnv`: an environment written as three plain functions."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.settings.fields import integer, optional, read_as

_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


class NativeEnv(gymnasium.Env[Any, Any]):
    """An environment that upslope compiles, and that also runs as ordinary Python through Gymnasium's API.

        reset(state, params, rng)                  fills `state`, a float64 array that starts as zeros
        step(state, action, params, rng)           changes `state`; returns (reward, terminated)
        observe(state, obs, params)                fills `obs`, a float32 array of the space's shape

    `action` is an int for a Discrete space and otherwise an array. `params` has an attribute for each entry
    given here. `rng` is a NumPy Generator whose stream belongs to the episode.
    """

    def __init__(
        self,
        reset: Callable[..., object],
        step: Callable[..., tuple[float, bool]],
        observe: Callable[..., object],
        *,
        state_size: int,
        observation_space: spaces.Box,
        action_space: spaces.Space[Any],
        params: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if not isinstance(observation_space, spaces.Box) or observation_space.dtype != np.float32:
            raise UsageError(f"a NativeEnv observes a float32 Box, not {observation_space}")
        if not isinstance(action_space, (spaces.Discrete, *_ARRAYS)):
            raise UsageError(f"a NativeEnv takes Discrete, Box, MultiDiscrete or MultiBinary, not {action_space}")
        self.functions = reset, step, observe
        self.observation_space, self.action_space = observation_space, action_space
        self.max_episode_steps = read_as("max_episode_steps", optional(integer(1)), max_episode_steps)
        self.state = np.zeros(read_as("state_size", integer(1), state_size))
        values = {name: _constant(value) for name, value in (params or {}).items()}
        self.params = collections.namedtuple("Params", values)(**values)
        self._age = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state[:], self._age = 0, 0
        self.functions[0](self.state, self.params, self.np_random)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, spaces.Discrete):
            action = int(action)
        else:
            action = np.array(action, action_type(self.action_space)).reshape(self.action_space.shape or 1)
        result = self.functions[1](self.state, action, self.params, self.np_random)
        if not isinstance(result, tuple) or len(result) != 2:
            raise UsageError(f"a NativeEnv's step must return (reward, terminated), not {result!r}")
        reward, terminated = result
        self._age += 1
        truncated = self._age >= (self.max_episode_steps or math.inf)
        return self._observe(), float(reward), bool(terminated), truncated, {}

    def _observe(self) -> Array:
        obs = np.zeros(self.observation_space.shape or (), np.float32)
        self.functions[2](self.state, obs, self.params)
        return obs


def is_plain(env: NativeEnv) -> bool:
    """Whether its three functions are the whole story: a subclass may have overridden what they do."""
    return type(env).step is NativeEnv.step and type(env).reset is NativeEnv.reset


def action_type(space: spaces.Space[Any]) -> Any:
    return np.float64 if space.dtype is not None and space.dtype.kind == "f" else np.int64


def _constant(value: Any) -> Any:
    """Lists and arrays become read-only arrays, as they are once compiled."""
    if isinstance(value, list | np.ndarray):
        value = np.array(value)
        value.flags.writeable = False
    return value
