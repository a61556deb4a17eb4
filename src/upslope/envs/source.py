"""Making copies of the environment that the user named or passed."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from upslope.envs import lookup
from upslope.envs.adapters import atari
from upslope.envs.native.env import NativeEnv
from upslope.errors import UsageError
from upslope.settings.options import EnvOptions


def _check_call(function: Any, what: str, *args: Any, **kwargs: Any) -> None:
    """Tell a call that cannot be made, which is bad usage, from one that fails inside the user's code."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"cannot call {what}: {error}") from None


def _takes_render_mode(factory: Any) -> bool:
    parameters = inspect.signature(factory).parameters
    return "render_mode" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


class Source:
    """`env` is a name, a factory or an instance, and `limit` a time limit to replace its own."""

    def __init__(self, env: Any, options: EnvOptions, limit: int | None, render: bool = False) -> None:
        self.name: str = env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)
        self.id = lookup.registered_id(env) if isinstance(env, str) else None
        self.kwargs, self.limit = options.env_kwargs or {}, limit
        self.wrappers = [lookup.resolved(wrap) for wrap in options.wrapper or ()]
        self._env = lookup.find(env) if isinstance(env, str) and not self.id else env
        made = not (self.id or callable(self._env))
        if made and not hasattr(self._env, "step"):
            raise UsageError(f"expected an environment, its id, or a function that makes one, not {env!r}")
        if made and self.kwargs:
            raise UsageError("env_kwargs need an id or a factory: this environment is already made")
        # An instance is never rebuilt from its spec, which would lose whatever was done to it since.
        self.copyable = not made or isinstance(self._env, NativeEnv)
        # Wrappers and observation types are for the single environment, so with them it is made as any other.
        self.atari = atari.is_atari(self.id) and not self.wrappers and "obs_type" not in self.kwargs
        self._last: Any = None
        if render and not (made or self.atari) and (self.id or _takes_render_mode(self._env)):
            self.kwargs = self.kwargs | {"render_mode": "rgb_array"}

    def make(self, count: int = 1) -> Any:
        """One environment, or for Atari a vector of `count`."""
        if self.id and self.atari:
            return atari.make(self.id, count, self.kwargs, self.limit)
        if self.id:
            env = lookup.make_registered(self.id, self.kwargs, self.limit)
        elif callable(self._env):
            _check_call(self._env, f"{self.name} with the env_kwargs {list(self.kwargs)}", **self.kwargs)
            env = self._env(**self.kwargs)
        else:
            env = copy.deepcopy(self._env) if self.copyable else self._env
        if not isinstance(env, gymnasium.Env | VectorEnv):
            old = " It follows the old Gym API: subclass gymnasium.Env." if hasattr(env, "step") else ""
            raise UsageError(f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env.{old}")
        if self.copyable and env.unwrapped is self._last:
            raise UsageError(f"{self.name} returns the same environment each time; it must make a new one")
        self._last = env.unwrapped
        if self.limit is not None and not self.id:
            env = self._limited(env, self.limit)
        for wrap in self.wrappers:
            _check_call(wrap, f"the wrapper {getattr(wrap, '__name__', wrap)} with only an environment", env)
            env = wrap(env)
            if not isinstance(env, gymnasium.Env | VectorEnv):
                raise UsageError(f"the wrapper {getattr(wrap, '__name__', wrap)} must return an environment")
        return env

    def _limited(self, env: Any, limit: int) -> Any:
        if isinstance(env, VectorEnv):
            raise UsageError("max_episode_steps cannot reach inside a vector environment: give it a time limit")
        if self.copyable:  # a longer limit must replace the environment's own, not stand behind it
            for layer in layers(env):
                if isinstance(layer, gymnasium.wrappers.TimeLimit):
                    layer._max_episode_steps = limit
                elif isinstance(layer, NativeEnv):
                    layer.max_episode_steps = limit
        return gymnasium.wrappers.TimeLimit(env, limit)


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, then the environment."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def time_limit(env: Any) -> int | None:
    """The time limit that an environment states, if any."""
    if isinstance(env, VectorEnv):
        return getattr(env.spec, "max_episode_steps", None)
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    own = env.unwrapped.max_episode_steps if isinstance(env.unwrapped, NativeEnv) else None
    return min(filter(None, [*limits, own]), default=None)
