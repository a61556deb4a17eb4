"""Finding wrappers that keep running statistics, which a saved policy would not carry."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from upslope.envs.checks.wrapper_replay import STEPS, WrapperReplay
from upslope.spaces.observation_check import Tell

GYMNASIUMS = {"obs_rms": "NormalizeObservation", "return_rms": "NormalizeReward"}


def holder_of_copies(vector: Any) -> Any:
    """What has a vector environment's copies as its `envs`, if they are in this process."""
    core = getattr(vector.unwrapped, "theirs", vector).unwrapped
    return (
        core
        if isinstance(core, SyncVectorEnv) or any(k.__name__ == "DummyVecEnv" for k in type(core).__mro__)
        else None
    )


def all_layers(env: Any, seen: set[int]) -> Iterator[Any]:
    """An environment and all those inside it, whether wrapped, held as an attribute, or in a vector."""
    if issubclass(type(env), gymnasium.Env | VectorEnv) and id(env) not in seen:
        seen.add(id(env))
        yield env
        holder = holder_of_copies(env) if isinstance(env, VectorEnv) and env.unwrapped is env else None
        for inner in holder.envs if holder else list(vars(env).values()):
            yield from all_layers(inner, seen)


def _is_replayed(layer: Any) -> bool:
    """Whether it is a wrapper that runs code other than Gymnasium's, and can be copied without harm."""
    wraps = isinstance(vars(layer).get("env"), gymnasium.Env | VectorEnv)
    makers = (type(layer), vars(layer).get("func", type(layer)))
    known = all(str(getattr(maker, "__module__", "")).startswith("gymnasium.") for maker in makers)
    return wraps and not known and not hasattr(type(layer), "__del__")


def refusal(name: str) -> str:
    return (
        f"{name} keeps running statistics. They differ from copy to copy and are not saved with the policy, so"
        " evaluation and deployment would see other numbers than training did. Remove that wrapper: upslope"
        " normalises observations and rewards itself."
    )


class RunningStatsCheck:
    """Statistics in an environment's wrappers. Those that stay put, or start again with each episode, do no harm."""

    def __init__(self, env: Any, refuse: Tell) -> None:
        self._env, self._refuse = env, refuse
        self._tallies: list[tuple[Any, Any, Any]] = []
        self._replays: list[WrapperReplay] = []
        layers = list(all_layers(env, set()))
        holder = holder_of_copies(env) if isinstance(env, VectorEnv) else None
        others = {id(layer) for copy in (holder.envs[1:] if holder else ()) for layer in all_layers(copy, set())}
        for layer in (layer for layer in reversed(layers) if id(layer) not in others):
            if isinstance(layer, AsyncVectorEnv):
                self._ask(layer)
            if _is_replayed(layer):
                self._replays.append(WrapperReplay(layer))
            else:
                tallies = (part for part in vars(layer).values() if type(part).__name__ == "RunningMeanStd")
                self._tallies += [(layer, part, getattr(part, "count", None)) for part in tallies]

    def call(self, env: Any, method: str, *args: Any, **options: Any) -> Any:
        """Step or reset any copy."""
        if not (self._replays and env is self._env):
            return getattr(env, method)(*args, **options)
        with contextlib.ExitStack() as stack:
            for replay in self._replays:
                stack.enter_context(replay.recording())
            return getattr(env, method)(*args, **options)

    def review(self, least: int = STEPS) -> None:
        """Each wrapper is judged once, when at least so many of its steps are recorded."""
        found = [layer for layer, part, count in self._tallies if getattr(part, "count", None) != count]
        ready = [replay for replay in self._replays if replay.is_ready(least)]
        self._replays = [replay for replay in self._replays if replay not in ready]
        for layer in found + [replay.layer for replay in ready if replay.learns()]:
            self._refuse("normalization", refusal(type(layer).__name__), type(layer).__name__)

    def _ask(self, vector: AsyncVectorEnv) -> None:
        """Its environments are in other processes, so only Gymnasium's own wrappers can be found."""
        for attribute, name in GYMNASIUMS.items():
            wrapped = all(all(vector.call("has_wrapper_attr", each)) for each in (attribute, "update_running_mean"))
            if wrapped and any(vector.call("update_running_mean")):
                self._refuse("normalization", refusal(name), name)
