"""Finding wrappers that keep running statistics, which a saved policy would not carry."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from upslope.spaces.survey import Tell

_PARTS = [re.compile(rf"(.*_)?({names})") for names in ("mean|mu", "var|variance|std|m2", "count|n")]
_GYMNASIUMS = {"obs_rms": "NormalizeObservation", "return_rms": "NormalizeReward"}


def all_layers(env: Any, seen: set[int]) -> Iterator[Any]:
    """An environment and all those inside it, whether wrapped, held as an attribute, or in a vector."""
    if issubclass(type(env), gymnasium.Env | VectorEnv) and id(env) not in seen:
        seen.add(id(env))
        yield env
        for inner in env.envs if isinstance(env, SyncVectorEnv) else list(vars(env).values()):
            yield from all_layers(inner, seen)


def _is_tally(thing: Any) -> bool:
    """Whether it has a mean, a spread and a count."""
    names = [str(name).lower() for name in (vars(thing) if type(thing).__dictoffset__ else ())]
    return all(any(map(part.fullmatch, names)) for part in _PARTS)


def _keepers(env: Any) -> Iterator[str]:
    for layer in all_layers(env, set()):
        if isinstance(layer, AsyncVectorEnv):  # its environments can only be asked
            for attribute, name in _GYMNASIUMS.items():
                held = all(layer.call("has_wrapper_attr", attribute))
                if held and all(layer.call("has_wrapper_attr", "update_running_mean")):
                    yield from [name] * any(layer.call("update_running_mean"))
        elif isinstance(layer, gymnasium.Wrapper | VectorWrapper):
            frozen = any(getattr(layer, switch, True) is False for switch in ("update_running_mean", "training"))
            held_here = [part for part in vars(layer).values() if not issubclass(type(part), gymnasium.Env | VectorEnv)]
            if not frozen and any(map(_is_tally, [layer, *held_here])):
                yield type(layer).__name__


def check_wrappers(env: Any, tell: Tell) -> None:
    for name in _keepers(env):
        message = (
            f"the wrapper {name} keeps running statistics. They differ from copy to copy and are not saved with the"
            " policy, so evaluation and deployment would see other numbers than training did. Remove it: upslope"
            " normalises observations and rewards itself."
        )
        tell("normalization", message, name)
