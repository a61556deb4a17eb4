"""`NativeEnv`: an environment written as three plain functions."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.settings.fields import integer, optional, read_as
from upslope.spaces.actions import Actions
from upslope.spaces.masks import KEYS
from upslope.spaces.observations import Observations
from upslope.spaces.tree import has_sequence

_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
_METHODS = ("reset", "step", "_observe")


class NativeEnv(gymnasium.Env[Any, Any]):
    """An environment that upslope compiles, and that also runs as ordinary Python through Gymnasium's API::

        reset(state, params, rng)                  fills `state`, a float64 array that starts as zeros
        step(state, action, params, rng)           changes `state`; returns (reward, terminated)
        observe(state, obs, params)                fills `obs`, a float32 array that starts as zeros
        mask(state, allowed, params)               optional: clears flags in `allowed`, which starts all true
        info[name](state, params)                  optional: returns a number for an episode's last info

    `obs` has a Box's shape. For any other space it is flat, as `gymnasium.spaces.flatten` lays it out.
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
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        params: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
        mask: Callable[..., object] | None = None,
        info: Mapping[str, Callable[..., float]] | None = None,
    ) -> None:
        boxed, size = isinstance(observation_space, spaces.Box), Observations(observation_space).size
        if has_sequence(observation_space):
            raise UsageError("a NativeEnv cannot observe a Sequence: pad it with zeros into a Box")
        if boxed and observation_space.dtype != np.float32:
            raise UsageError(f"a NativeEnv's Box of observations must be float32, not {observation_space}")
        if not isinstance(action_space, (spaces.Discrete, *_ARRAYS)):
            raise UsageError(f"a NativeEnv takes Discrete, Box, MultiDiscrete or MultiBinary, not {action_space}")
        self.functions = reset, step, observe
        self.mask_function, self.info_functions = mask, dict(info or {})
        self.obs_shape = observation_space.shape or () if boxed else (size,)
        self.mask_size = Actions(action_space).n_logits if mask else 0
        if mask and not self.mask_size:
            raise UsageError(f"a mask needs choices to forbid, and {action_space} has none")
        self.observation_space, self.action_space = observation_space, action_space
        self.max_episode_steps = read_as("max_episode_steps", optional(integer(1)), max_episode_steps)
        self.state = np.zeros(read_as("state_size", integer(1), state_size))
        values = {name: _constant(value) for name, value in (params or {}).items()}
        self.params = collections.namedtuple("Params", values)(**values)
        self._age = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state[:], self._age = 0, 0
        _check_filled("reset", "state", self.state, 0, self.functions[0](self.state, self.params, self.np_random))
        return self._observe(), _info(self, False)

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
        return self._observe(), float(reward), bool(terminated), truncated, _info(self, True)

    def _observe(self) -> Any:
        space, obs = self.observation_space, np.zeros(self.obs_shape, np.float32)
        _check_filled("observe", "obs", obs, 0, self.functions[2](self.state, obs, self.params))
        if isinstance(space, spaces.Box):
            return obs
        with contextlib.suppress(ValueError):
            if np.allclose(spaces.flatten(space, member := spaces.unflatten(space, obs)), obs, 0, 0, True):  # type: ignore[arg-type]
                return member
        raise UsageError(f"a NativeEnv's observe must lay out a member of {space}, with categories one-hot, not {obs}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for value in self.params:  # a copy of an array is writable again
            if isinstance(value, np.ndarray):
                value.flags.writeable = False


def _check_filled(function: str, name: str, array: Array, blank: int, returned: Any) -> None:
    """Refuse a function that gave its answer as a result, and left `array` blank."""
    if returned is None or (array != blank).any():
        return
    parts = returned.values() if isinstance(returned, Mapping) else returned if type(returned) is tuple else [returned]
    if any(np.any(np.asarray(part) != blank) for part in parts):
        raise UsageError(
            f"a NativeEnv's {function} must fill `{name}`, as in {name}[:] = ...; what it returns is ignored"
        )


def _info(env: NativeEnv, stepped: bool) -> dict[str, Any]:
    info: dict[str, Any] = {
        name: number(env.state, env.params) for name, number in env.info_functions.items() if stepped
    }
    if env.mask_function:
        info["action_mask"] = allowed = np.ones(env.mask_size, bool)
        _check_filled("mask", "allowed", allowed, 1, env.mask_function(env.state, allowed, env.params))
    return info


def is_plain(env: NativeEnv) -> bool:
    """Whether its three functions are the whole story: a subclass may have overridden what they do, or added masks."""
    kept = (getattr(getattr(env, name), "__func__", None) is getattr(NativeEnv, name) for name in _METHODS)
    return all(kept) and not any(hasattr(type(env), name) or name in vars(env) for name in KEYS)


def action_type(space: spaces.Space[Any]) -> Any:
    return np.float64 if space.dtype is not None and space.dtype.kind == "f" else np.int64


def _constant(value: Any) -> Any:
    """Lists and arrays become read-only arrays, as they are once compiled."""
    if isinstance(value, list | np.ndarray):
        value = np.array(value)
        value.flags.writeable = False
    return value
