"""What the environments share that upslope makes around a model of another kind."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium

# In a last info that only repeats the one before, so that sums and means do not count its numbers twice.
REPEATED = "repeated_from"


class ForeignEnv(gymnasium.Env[Any, Any]):
    kind: ClassVar[str]  # in words
    params: dict[str, Any]  # what `vary` and `env_schedule` set. Each episode reads them as it starts.
    whole: Mapping[str, str] = {}  # "Integer" or "Boolean", for each signal or parameter that is declared so
    max_episode_steps: int | None = None

    def lacks(self, name: str) -> str:
        """What to say of a parameter that it does not have."""
        raise NotImplementedError


def factory(name: str, kind: type[ForeignEnv], *arguments: Any) -> Callable[..., gymnasium.Env[Any, Any]]:
    make = functools.partial(kind, *arguments)
    vars(make)["__name__"] = name
    return make
