"""Making copies of the environment that the user named or passed."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from upslope.envs import lookup, variation
from upslope.envs.adapters import atari
from upslope.envs.adapters.foreign import ForeignEnv
from upslope.envs.adapters.remade import Remade
from upslope.envs.adapters.sb3 import VecEnvAdapter, is_vec_env
from upslope.envs.checks import faults, findings
from upslope.envs.checks.same_spaces import check_same_spaces
from upslope.envs.env_schedule import EnvSchedule, Varied
from upslope.envs.generators import Generators
from upslope.envs.multi_agent.game import MultiAgentEnv, is_game
from upslope.envs.multi_agent.turns import SequentialEnv
from upslope.envs.native.env import NativeEnv
from upslope.errors import UsageError
from upslope.gym_wrappers import layers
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


def _is_env(thing: Any) -> bool:
    return isinstance(thing, gymnasium.Env | VectorEnv) or is_game(thing) or is_vec_env(thing)


def core(env: Any) -> Any:
    """The user's own object, inside every wrapper and adapter."""
    inner = env.game.env if isinstance(env, SequentialEnv) else env.theirs if isinstance(env, VecEnvAdapter) else env
    return inner.unwrapped


def _route(thing: Any) -> str:
    """How to bring in an environment of another library."""
    packages = {kind.__module__.partition(".")[0] for kind in type(thing).__mro__}
    if hasattr(thing, "possible_agents"):
        return " For several agents, subclass pettingzoo.ParallelEnv."
    if "gym" in packages:
        return " It follows the old Gym API: subclass gymnasium.Env, or wrap it with shimmy."
    if hasattr(thing, "observation_spec"):
        return " It is a dm_env environment: wrap it with shimmy."
    return " Subclass gymnasium.Env." if hasattr(thing, "step") else ""


def _spaces(env: Any) -> tuple[Any, Any]:
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    try:
        return getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space")
    except AttributeError as error:
        raise UsageError(f"an environment must set {prefix}observation_space and {prefix}action_space") from error


class Source:
    """`env` is a name, a factory or an instance, and `limit` a time limit to replace its own."""

    def __init__(self, env: Any, options: EnvOptions, limit: int | None, render: bool = False) -> None:
        self.name: str = env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)
        self.skipped = tuple(options.skip_check or ())
        self.generators = Generators(enabled="randomness" not in self.skipped)
        self.id = self.generators.make(lambda: lookup.registered_id(env), -1) if isinstance(env, str) else None
        self.kwargs, self.limit = options.env_kwargs or {}, limit
        self.wrappers = [lookup.wrapper(wrap) for wrap in options.wrapper or ()]
        self._env = self.generators.make(lambda: lookup.find(env), -1) if isinstance(env, str) and not self.id else env
        made = not (self.id or callable(self._env))
        if made and not hasattr(self._env, "step"):
            raise UsageError(f"expected an environment, its id, or a function that makes one, not {env!r}")
        if made and self.kwargs:
            raise UsageError("env_kwargs need an id or a factory: this environment is already made")
        # An instance is never rebuilt from its spec, which would lose whatever was done to it since.
        self.copyable = not made or isinstance(self._env, NativeEnv)
        # Wrappers and observation types are for the single environment, so with them it is made as any other.
        self.atari = atari.is_atari(self.id) and not self.wrappers and "obs_type" not in self.kwargs
        self.schedule, self.require, self.vary = options.env_schedule, options.require, options.vary
        self.sensor_noise, self.delay = options.sensor_noise, options.delay
        self.setter = (
            "vary" if self.vary else "env_schedule" if self.schedule else None
        )  # an option that sets attributes
        self.varied: list[Varied] = []
        self.env_schedule: EnvSchedule | None = None  # known once an environment is made
        self.last: Any = None  # the core of the newest copy
        self._instance: Any = None  # the user's own, if its attributes are set
        self._unused: tuple[int, Any] | None = None
        self._spaces: tuple[Any, Any] | None = None  # of the first copy
        if render and not (made or self.atari) and (self.id or _takes_render_mode(self._env)):
            self.kwargs = self.kwargs | {"render_mode": "rgb_array"}
        if self.vary:
            with findings.skipping(self.skipped):
                self.varied = variation.plan(self)

    def recipe(self) -> tuple[Any, EnvOptions, int | None]:
        """What another process needs to make the same environments, with every file already read."""
        options = EnvOptions(
            env_kwargs=self.kwargs,
            wrapper=tuple(self.wrappers),
            env_schedule=self.schedule,
            vary=self.vary,
            sensor_noise=self.sensor_noise,
            delay=self.delay,
            require=self.require,
            skip_check=self.skipped or None,
        )
        return self._env, options, self.limit

    @property
    def makers(self) -> list[Any]:
        """What is called to make a copy, and its arguments."""
        entry_point = gymnasium.spec(self.id).entry_point if self.id else self._env
        return [entry_point if callable(entry_point) else None, *self.wrappers, *self.kwargs.values()]

    def make(self, count: int = 1, index: int = 0) -> Any:
        """One environment, or for Atari a vector of `count`. `index` is its place in the run."""
        if self._unused and (index == self._unused[0] or self.generators.making_draws <= {"random"}):
            (_, env), self._unused = self._unused, None
            return env
        with findings.skipping(self.skipped):
            return self.generators.make(lambda: self._make(count, index), index)

    def take_back(self, env: Any, index: int) -> None:
        """Give out again a copy that was only looked at, since a factory may deal each its own data in turn."""
        self._unused = index, env

    def close(self) -> None:
        if self._unused:
            (_, env), self._unused = self._unused, None
            env.close()
        if self._instance is not None and self.env_schedule:  # the user's own is left with the values that it had
            for attribute, each in zip(self.env_schedule.attributes[::-1], self.varied[::-1], strict=False):
                attribute.write(self._instance, each.nominal)

    @property
    def remakes(self) -> bool:
        """Whether each episode has a new environment."""
        return any(each.by_constructor for each in self.varied)

    def constructor_defaults(self) -> dict[str, Any]:
        """Each argument that the constructor names, with the value that it is to have."""
        spec = gymnasium.spec(self.id) if self.id else None
        maker = spec.entry_point if spec else self._env
        maker = load_env_creator(maker) if isinstance(maker, str) else maker
        named = inspect.signature(maker).parameters.values() if callable(maker) else ()
        defaults = {
            each.name: each.default for each in named if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }
        return defaults | (spec.kwargs if spec else {}) | self.kwargs

    @contextlib.contextmanager
    def borrowed(self, arguments: dict[str, Any] | None = None) -> Iterator[Any]:
        """A copy with none of its attributes set, or the one instance."""
        if self.atari:
            self._check_reachable(None)
        env = self._with_arguments(0, arguments or {})
        with contextlib.closing(env) if self.copyable else contextlib.nullcontext():
            self._check_reachable(env)
            yield env

    def _with_arguments(self, index: int, arguments: dict[str, Any]) -> Any:
        with findings.skipping(self.skipped):
            env = self.generators.make(lambda: self._wrapped(self._bare(self.kwargs | arguments)), index)
        if self._spaces:
            check_same_spaces(self._spaces, _spaces(env), f"{self.name}, given {arguments},")
        return env

    def _check_reachable(self, env: Any) -> None:
        if self.setter and (self.atari or isinstance(env, VectorEnv)):
            raise UsageError(
                f"{self.setter} cannot reach inside a vector environment, which resets itself: pass a single one"
            )
        if self.setter and isinstance(env, SequentialEnv):
            raise UsageError(f"{self.setter} does not reach a PettingZoo environment")

    def _make(self, count: int, index: int) -> Any:
        if self.id and self.atari:
            self._check_reachable(None)
            return atari.make(self.id, count, self.kwargs, self.limit)
        with contextlib.ExitStack() as unless_made:
            if arguments := {each.name: each.kind(each.low) for each in self.varied if each.by_constructor}:
                env: Any = Remade(functools.partial(self._with_arguments, index), arguments)
            else:
                env = self._bare(self.kwargs) if self._spaces is None else self._another()
            if self.copyable:
                unless_made.callback(env.close)
            env = env if arguments else self._wrapped(env)
            if self.require and isinstance(env, SequentialEnv):
                raise UsageError("require is for one agent's episodes, and does not take a PettingZoo environment")
            if self.setter:
                self._check_reachable(env)
                self.env_schedule = self.env_schedule or EnvSchedule(self.schedule or (), env, self.varied)
                self._instance = None if self.copyable else env
                self.env_schedule.write(env, self.env_schedule.end)
            self._spaces = self._spaces or _spaces(env)
            check_same_spaces(self._spaces, _spaces(env), self.name)
            unless_made.pop_all()
        return env

    def _another(self) -> Any:
        try:
            return self._bare(self.kwargs)
        except Exception as error:
            if not isinstance(error, UsageError):
                error.add_note(faults.WHY_COPIES)
            raise

    def _bare(self, kwargs: dict[str, Any]) -> Any:
        if self.id:
            env = lookup.make_registered(self.id, kwargs, self.limit)
        elif callable(self._env):
            _check_call(self._env, f"{self.name} with the env_kwargs {list(kwargs)}", **kwargs)
            env = self._env(**kwargs)
        else:
            env = copy.deepcopy(self._env) if self.copyable else self._env
        if not _is_env(env):
            raise UsageError(f"{self.name} gave a {type(env).__name__}, not a gymnasium.Env.{_route(env)}")
        if self.copyable and core(env) is self.last:
            raise UsageError(f"{self.name} returns the same environment each time; it must make a new one")
        self.last = core(env)
        return env

    def _wrapped(self, env: Any) -> Any:
        if self.limit is not None and not self.id and not is_game(env):
            env = self._limited(env, self.limit)
        for wrap in self.wrappers:
            _check_call(wrap, f"the wrapper {getattr(wrap, '__name__', wrap)} with only an environment", env)
            env = wrap(env)
            if not _is_env(env):
                raise UsageError(
                    f"the wrapper {getattr(wrap, '__name__', wrap)} must return an environment.{_route(env)}"
                )
        return (
            SequentialEnv(MultiAgentEnv(env, self.limit))
            if is_game(env)
            else VecEnvAdapter(env)
            if is_vec_env(env)
            else env
        )

    def _limited(self, env: Any, limit: int) -> Any:
        if isinstance(env, VectorEnv) or is_vec_env(env):
            raise UsageError("max_episode_steps cannot reach inside a vector environment: give it a time limit")
        if self.copyable:  # a longer limit must replace the environment's own, not stand behind it
            for layer in layers(env):
                if isinstance(layer, gymnasium.wrappers.TimeLimit):
                    layer._max_episode_steps = limit
                elif isinstance(layer, NativeEnv | ForeignEnv):
                    layer.max_episode_steps = limit
        return gymnasium.wrappers.TimeLimit(env, limit)


def time_limit(env: Any) -> int | None:
    """The time limit that an environment states, if any."""
    if isinstance(env, VectorEnv):
        return getattr(env.spec, "max_episode_steps", None)
    if isinstance(env, SequentialEnv):
        return env.game.limit
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    own = env.unwrapped.max_episode_steps if isinstance(env.unwrapped, NativeEnv | ForeignEnv) else None
    return min(filter(None, [*limits, own]), default=None)
