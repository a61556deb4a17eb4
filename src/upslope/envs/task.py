"""An environment as the user gave it, resolved into spaces, a backend and a way to make copies."""

from __future__ import annotations

import copy
import functools
import inspect
from typing import Any

import gymnasium
from gymnasium import wrappers

from upslope.envs import naming
from upslope.envs.native import classic
from upslope.envs.native.compiler import compile_block
from upslope.envs.native.env import NativeEnv
from upslope.envs.native.world import NativeEnvs
from upslope.envs.python import PythonEnvs
from upslope.errors import UsageError
from upslope.interfaces import Envs
from upslope.options import EnvOptions

_TRANSPARENT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class Task:
    """`env` is a name, a factory or an instance, and `limit` a time limit to replace its own."""

    def __init__(
        self, env: Any, options: EnvOptions, limit: int | None = None, backend: str = "gymnasium"
    ) -> None:
        self.name = env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)
        self.id = naming.registered_id(env) if isinstance(env, str) else None
        self._source = naming.lookup(env) if isinstance(env, str) and not self.id else env
        self._kwargs, self._limit = options.env_kwargs or {}, limit
        self._wrappers = [naming.lookup(w) if isinstance(w, str) else w for w in options.wrapper or ()]
        if not (self.id or callable(self._source) or hasattr(self._source, "step")):
            raise UsageError(f"expected an environment, its id, or a function that makes one, not {env!r}")
        if self._kwargs and not (self.id or callable(self._source)):
            raise UsageError("env_kwargs need an id or a factory: this environment is already made")

        self._given = not (self.id or callable(self._source) or isinstance(self._source, NativeEnv))
        self._first = self._spare = self._make()
        self.observation_space, self.action_space = self._first.observation_space, self._first.action_space
        self.fixed_count = 1 if self._given else None  # how many environments, where we cannot choose
        layers = list(_layers(self._first))
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, wrappers.TimeLimit)]
        limits += [layer.max_episode_steps for layer in layers if isinstance(layer, NativeEnv)]
        self.limit: int | None = min(filter(None, limits), default=None)

        self._native, self.reason = self._choose(backend, all(type(w) in _TRANSPARENT for w in layers[:-1]))
        self.backend = "native" if self._native else "gymnasium"
        if backend == "native" and not self._native:
            raise UsageError(
                f"{self.name} cannot use the native backend ({self.reason}). That takes a NativeEnv or one of"
                f" {', '.join(classic.IDS)}, with no arguments or wrappers."
            )

    @property
    def copyable(self) -> bool:
        """Whether more environments can be had than the one, or the batch, that the user passed."""
        return not self._given

    def is_same_instance(self, other: Task) -> bool:
        return self._first.unwrapped is other._first.unwrapped

    def open(self, count: int, first: int = 0) -> Envs:
        """`count` environments on the chosen backend; `first` is the run's index of the first."""
        if self._native:
            return NativeEnvs(self._native, self._compiled, self.limit, count, first)
        return self.open_real(count, first)

    def open_real(self, count: int, first: int = 0) -> Envs:
        """Environments through Gymnasium's own API, whatever the backend."""
        if self._given:
            return PythonEnvs([self._first], owned=False)
        envs = [self._spare or self._make()] + [self._make() for _ in range(count - 1)]
        self._spare = None
        if len({id(env.unwrapped) for env in envs}) < count:
            raise UsageError(f"{self.name} returns the same environment each time; it must make a new one")
        return PythonEnvs(envs, first)

    def close(self) -> None:
        if self._spare is not None and not self._given:
            self._spare.close()

    @functools.cached_property
    def _compiled(self) -> Any:
        assert self._native
        return compile_block(self._native, built_in=self._native is not self._first.unwrapped)

    def _choose(self, backend: str, bare: bool) -> tuple[NativeEnv | None, str]:
        core = self._first.unwrapped
        if backend == "gymnasium":
            return None, "as asked"
        if isinstance(core, NativeEnv) and bare and not self._given:
            return core, "a NativeEnv, compiled"
        if isinstance(core, NativeEnv) or self.id in classic.IDS:
            if bare and self.id and not self._wrappers and classic.is_unmodified(self.id, self._first):
                return classic.twin(self.id, self._first), "a compiled twin of Gymnasium's own"
            return None, "it is wrapped or modified"
        return None, "it has no native version"

    def _make(self) -> Any:
        if self.id:
            env = naming.make_registered(self.id, self._kwargs, self._limit)
        elif callable(self._source):
            self._check_arguments()
            env = self._source(**self._kwargs)
        else:
            env = self._source if self._given else copy.deepcopy(self._source)
        if not isinstance(env, gymnasium.Env):
            old = " It follows the old Gym API: subclass gymnasium.Env." if hasattr(env, "step") else ""
            raise UsageError(f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env.{old}")
        if self._limit is not None and not self.id:
            env = wrappers.TimeLimit(env, self._limit)
        for wrap in self._wrappers:
            try:
                inspect.signature(wrap).bind(env)
            except TypeError as error:
                raise UsageError(
                    f"a wrapper is called with the environment alone, but {wrap!r}: {error}"
                ) from None
            env = wrap(env)
        return env

    def _check_arguments(self) -> None:
        try:
            inspect.signature(self._source).bind(**self._kwargs)
        except TypeError as error:
            raise UsageError(
                f"cannot call {self.name} with env_kwargs {list(self._kwargs)}: {error}"
            ) from None


def _layers(env: Any) -> Any:
    """An environment's wrappers from the outside in, then the environment."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env
