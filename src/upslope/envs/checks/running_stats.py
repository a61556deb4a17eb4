"""Finding wrappers that keep running statistics, which a saved policy would not carry."""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import (
    AsyncVectorEnv,
    SyncVectorEnv,
    VectorEnv,
    VectorObservationWrapper,
    VectorRewardWrapper,
    VectorWrapper,
)

from upslope.spaces.observation_check import Tell

_NAMES = ("mean|mu|avg|average", "var|variance|std|sigma|m2", "count|n", "min|low|lo", "max|high|hi")
_PARTS = [re.compile(rf"(.*_)?({names})") for names in _NAMES]
_NO_TALLIES = (gymnasium.Env, VectorEnv, gymnasium.Space)
_TRANSFORMS = (gymnasium.ObservationWrapper, gymnasium.RewardWrapper, VectorObservationWrapper, VectorRewardWrapper)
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


def _set_anew(layer: Any) -> set[str]:
    """The attributes that its `reset` assigns without reading them."""
    steps = list(dis.get_instructions(code)) if (code := getattr(type(layer).reset, "__code__", None)) else []
    stored, read = ({step.argval for step in steps if step.opname == name} for name in ("STORE_ATTR", "LOAD_ATTR"))
    return stored - read


def _tally(thing: Any, without: set[str]) -> list[str]:
    """How its mean, spread, count, least and greatest stand."""
    held = vars(thing) if type(thing).__dictoffset__ else {}
    names = [name for name in held if name not in without]
    return [repr([held[name] for name in names if part.fullmatch(str(name).lower())]) for part in _PARTS]


def refusal(name: str) -> str:
    return (
        f"{name} keeps running statistics. They differ from copy to copy and are not saved with the policy, so"
        " evaluation and deployment would see other numbers than training did. Remove that wrapper: upslope"
        " normalises observations and rewards itself."
    )


class RunningStatsCheck:
    """Statistics in an environment's wrappers. Those that stay put, or start again with each episode, do no harm."""

    def __init__(self, env: Any, refuse: Tell) -> None:
        self._refuse = refuse
        self._suspects: list[tuple[Any, Any, set[str], list[str]]] = []
        for layer in all_layers(env, set()):
            if isinstance(layer, AsyncVectorEnv):
                self._ask(layer)
            wraps, anew = isinstance(layer, gymnasium.Wrapper | VectorWrapper), set[str]()
            held = {name: x for name, x in vars(layer).items() if not issubclass(type(x), _NO_TALLIES)}
            if not wraps:  # a simulator may tally what it likes
                held = {name: part for name, part in held.items() if type(part).__name__ == "RunningMeanStd"}
            if (wraps or held) and type(layer).__module__.partition(".")[0] != "gymnasium":
                anew = _set_anew(layer)
            things = [(layer, anew)] * wraps + [(part, set()) for name, part in held.items() if name not in anew]
            tallies = [(layer, thing, without, _tally(thing, without)) for thing, without in things]
            self._suspects += [each for each in tallies if set(each[-1]) != {"[]"}]

    def review(self) -> None:
        for layer, thing, without, then in self._suspects:
            now = _tally(thing, without)
            mean, spread, count, least, greatest = (old != new for old, new in zip(then, now, strict=True))
            has_spread, has_range = now[1] != "[]", "[]" not in now[3:]
            # With no count to go by, only a wrapper that is made to change the numbers is suspect.
            scales = isinstance(layer, _TRANSFORMS) and ((mean and has_spread) or ((least or greatest) and has_range))
            if scales or (count and has_spread and now[0] != "[]" and (mean or spread)):
                self._refuse("normalization", refusal(type(layer).__name__), type(layer).__name__)

    def _ask(self, vector: AsyncVectorEnv) -> None:
        """Its environments are in other processes, so only Gymnasium's own wrappers can be found."""
        for attribute, name in GYMNASIUMS.items():
            wrapped = all(all(vector.call("has_wrapper_attr", each)) for each in (attribute, "update_running_mean"))
            if wrapped and any(vector.call("update_running_mean")):
                self._refuse("normalization", refusal(name), name)
