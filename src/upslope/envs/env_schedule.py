"""Attributes and native parameters that follow a schedule, set at each episode's start."""

from __future__ import annotations

import numbers
from typing import Any

import gymnasium
import numpy as np

from upslope import schedules
from upslope.envs.native.env import NativeEnv
from upslope.errors import UsageError, did_you_mean
from upslope.interfaces import Array


def _holders(env: Any) -> list[Any]:
    """Where a name may be: on a wrapper, on the environment, or among a NativeEnv's params."""
    if isinstance(env, gymnasium.Wrapper):
        return [env, *_holders(env.env)]
    return [env.params if isinstance(env, NativeEnv) else env]


def _names(holder: Any) -> list[str]:
    return list(getattr(holder, "_fields", ())) if isinstance(holder, tuple) else dir(holder)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_)


class EnvSchedule:
    """`assignments` are like "mass=linear:1:3". The environment `env` shows what each name is."""

    def __init__(self, assignments: tuple[str, ...], env: Any) -> None:
        texts = dict(assignment.split("=", 1) for assignment in assignments)
        self.names, self._schedules = list(texts), [schedules.read(text) for text in texts.values()]
        self.end = np.array([schedules.values(schedule)[-1] for schedule in self._schedules], float)
        self._depths = [self._find(name, env) for name in self.names]
        self._kinds = list(map(self._kind, self._schedules, self.read(env)))

    def at(self, step: int, steps: int) -> Array:
        """The values at `step`, where schedules that give no length last `steps`."""
        return np.array([schedules.over(schedule, steps)(step) for schedule in self._schedules], float)

    def read(self, env: Any) -> list[Any]:
        holders = _holders(env)
        return [getattr(holders[depth], name) for name, depth in zip(self.names, self._depths, strict=True)]

    def write(self, env: Any, values: Array) -> None:
        for name, depth, kind, value in zip(self.names, self._depths, self._kinds, values.tolist(), strict=True):
            if isinstance(holder := _holders(env)[depth], tuple):
                env.unwrapped.params = env.unwrapped.params._replace(**{name: kind(value)})
            elif getattr(getattr(type(holder), name, None), "fset", True):
                setattr(holder, name, kind(value))
            else:
                raise UsageError(f"env_schedule: {name} is a property with no setter")

    def targets(self, env: Any) -> list[tuple[Any, str, type, str | None]]:
        """For each value: its holder, name and type, and the holder's attribute if it is a field of a tuple there."""
        holders = _holders(env)
        return [
            (env.unwrapped, name, kind, "params")
            if isinstance(holders[depth], tuple)
            else (holders[depth], name, kind, None)
            for name, depth, kind in zip(self.names, self._depths, self._kinds, strict=True)
        ]

    def check_kept(self, env: Any, before: list[Any]) -> None:
        """After a reset: `before` is what was read as it began."""
        for name, then, now in zip(self.names, before, self.read(env), strict=True):
            if now != then:
                raise UsageError(
                    f"env_schedule: reset changes {name} from {then} to {now}, so its schedule would have no effect."
                    " Schedule an attribute that reset only reads."
                )

    @staticmethod
    def _find(name: str, env: Any) -> int:
        holders = _holders(env)
        depth = next((depth for depth, holder in enumerate(holders) if name in _names(holder)), None)
        if depth is None:
            own = ((each._asdict() if isinstance(each, tuple) else vars(type(each)) | vars(each)) for each in holders)  # type: ignore[attr-defined]
            known = [key for each in own for key, value in each.items() if _is_number(value) and key[0] != "_"]
            what = "parameter" if isinstance(env.unwrapped, NativeEnv) else "attribute"
            advice = did_you_mean(name, known) or (f" Its numbers are {', '.join(known[:20])}." if known else "")
            raise UsageError(f"env_schedule: the environment has no {what} {name!r} once it is made.{advice}")
        if not _is_number(value := getattr(holders[depth], name)):
            raise UsageError(f"env_schedule: {name} must be one number, and it is {value!r:.100}")
        return depth

    @staticmethod
    def _kind(schedule: float | schedules.Schedule, value: Any) -> type:
        """An integer stays one if every value is whole. `mass = 1` can still go through 1.5."""
        stepped = isinstance(schedule, float | schedules.Piecewise)
        if not (stepped and all(x.is_integer() for x in schedules.values(schedule))):
            return float
        return bool if isinstance(value, bool | np.bool_) else int if isinstance(value, numbers.Integral) else float
