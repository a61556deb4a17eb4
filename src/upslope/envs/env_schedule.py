"""Attributes and native parameters that are set at each episode's start: by a schedule, or by a draw."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope import schedules
from upslope.envs.adapters.foreign import ForeignEnv
from upslope.envs.attributes import Attribute
from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.kernels.disturbances import draw


class Varied(NamedTuple):
    """A number that each episode draws uniformly."""

    name: str
    low: float
    high: float
    kind: type = float  # or int or bool
    nominal: Any = None  # its value as the environment is made, if that is known
    by_constructor: bool = False

    @property
    def path(self) -> str:
        """Where it is set: see `Remade`."""
        return f"arguments[{self.name!r}]" if self.by_constructor else self.name


class EnvSchedule:
    """`assignments` are like "mass=linear:1:3". The environment `env` shows what each name is.

    A row of values has those that are scheduled, then the low end of each that is `varied`.
    """

    def __init__(self, assignments: Sequence[str], env: Any, varied: Sequence[Varied] = ()) -> None:
        texts = dict(assignment.split("=", 1) for assignment in assignments)
        self.names, self._schedules = list(texts), [schedules.read(text) for text in texts.values()]
        self._lows = [each.low for each in varied]
        self.end = np.array([schedules.values(schedule)[-1] for schedule in self._schedules] + self._lows, float)
        self.attributes = [Attribute(name, env, "env_schedule") for name in self.names]
        self.kinds = list(map(_kind, self._schedules, self.read(env))) + [each.kind for each in varied]
        declared = getattr(env, "unwrapped", None)
        self._rounded = [isinstance(declared, ForeignEnv) and name in declared.whole for name in self.names]
        self._rounded += [False] * len(varied)
        self.attributes += [Attribute(each.path, env, "vary") for each in varied]
        self.spans = np.zeros((2, len(self.end)))  # as `draw` takes them
        for place, each in enumerate(varied, len(texts)):
            self.spans[:, place] = each.high - each.low, each.kind is not float

    def without_draws(self) -> EnvSchedule:
        """For episodes whose values are given whole."""
        other = copy.copy(self)
        other.spans = np.zeros_like(self.spans)
        return other

    def at(self, step: int, steps: int) -> Array:
        """The values at `step`, where schedules that give no length last `steps`."""
        return np.array([schedules.over(schedule, steps)(step) for schedule in self._schedules] + self._lows, float)

    def read(self, env: Any) -> list[Any]:
        return [attribute.read(env) for attribute in self.attributes]

    def write(self, env: Any, values: Array, key: int | None = None) -> None:
        """With the draws of the episode that has this `key`."""
        if key is not None and self._lows:
            draw(values := values.copy(), self.spans, key)
        for attribute, kind, rounded, x in zip(
            self.attributes, self.kinds, self._rounded, values.tolist(), strict=True
        ):
            attribute.write(env, round(x) if rounded else kind(x))

    def check_kept(self, env: Any, before: list[Any]) -> None:
        """After a reset: `before` is what was read as it began."""
        for attribute, then, now in zip(self.attributes, before, self.read(env), strict=True):
            if now != then:
                option, what, verb = (
                    ("env_schedule", "schedule", "Schedule")
                    if attribute.name in self.names
                    else ("vary", "draw", "Vary")
                )
                raise OverwrittenError(
                    f"{option}: reset changes {attribute.name} from {then} to {now}, so its {what} would have no"
                    f" effect. {verb} an attribute that reset only reads."
                )


class OverwrittenError(UsageError):
    pass


def _kind(schedule: float | schedules.Schedule, value: Any) -> type:
    """An integer stays one if every value is whole. `mass = 1` can still go through 1.5."""
    stepped = isinstance(schedule, float | schedules.Piecewise)
    return kind_of(value) if stepped and all(x.is_integer() for x in schedules.values(schedule)) else float


def kind_of(value: Any) -> type:
    return bool if isinstance(value, bool | np.bool_) else int if isinstance(value, numbers.Integral) else float
