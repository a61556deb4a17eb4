"""Finding wrappers that keep running statistics, which a saved policy would not carry."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from upslope.spaces.observation_check import Tell

_PARTS = [re.compile(rf"(.*_)?({names})") for names in ("mean|mu", "var|variance|std|m2", "count|n")]
_GYMNASIUMS = {"obs_rms": "NormalizeObservation", "return_rms": "NormalizeReward"}


def all_layers(env: Any, seen: set[int]) -> Iterator[Any]:
    """An environment and all those inside it, whether wrapped, held as an attribute, or in a vector."""
    if issubclass(type(env), gymnasium.Env | VectorEnv) and id(env) not in seen:
        seen.add(id(env))
        yield env
        for inner in env.envs if isinstance(env, SyncVectorEnv) else list(vars(env).values()):
            yield from all_layers(inner, seen)


def _tally(thing: Any) -> list[str] | None:
    """How its mean, spread and count stand, if it has all three."""
    held = {str(name).lower(): part for name, part in (vars(thing) if type(thing).__dictoffset__ else {}).items()}
    parts = [[held[name] for name in held if part.fullmatch(name)] for part in _PARTS]
    return [repr(part) for part in parts] if all(parts) else None


class RunningStatsCheck:
    """Whatever in an environment's wrappers has a mean, a spread and a count. Those that stay put do no harm."""

    def __init__(self, env: Any, tell: Tell) -> None:
        self._tell = tell
        self._suspects: list[tuple[str, Any, list[str]]] = []
        for layer in all_layers(env, set()):
            if isinstance(layer, AsyncVectorEnv):
                self._ask(layer)
            held = [part for part in vars(layer).values() if not issubclass(type(part), gymnasium.Env | VectorEnv)]
            if not isinstance(layer, gymnasium.Wrapper | VectorWrapper):  # a simulator may tally what it likes
                things = [part for part in held if type(part).__name__ == "RunningMeanStd"]
            else:
                things = [layer, *held]
            self._suspects += [(type(layer).__name__, thing, then) for thing in things if (then := _tally(thing))]

    def review(self) -> None:
        for name, thing, then in self._suspects:
            if (now := _tally(thing)) and now[:2] != then[:2] and now[2] != then[2]:
                self._accuse(name)

    def _ask(self, vector: AsyncVectorEnv) -> None:
        """Its environments are in other processes, so only Gymnasium's own wrappers can be found."""
        for attribute, name in _GYMNASIUMS.items():
            wrapped = all(all(vector.call("has_wrapper_attr", each)) for each in (attribute, "update_running_mean"))
            if wrapped and any(vector.call("update_running_mean")):
                self._accuse(name)

    def _accuse(self, name: str) -> None:
        message = (
            f"{name} keeps running statistics. They differ from copy to copy and are not saved with the policy, so"
            " evaluation and deployment would see other numbers than training did. Remove that wrapper: upslope"
            " normalises observations and rewards itself."
        )
        self._tell("normalization", message, name)
