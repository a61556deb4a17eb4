"""Values that change over a run, as pure functions of the step."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from upslope.errors import UsageError, did_you_mean

__all__ = ["Cosine", "Linear", "Piecewise"]

_FORMS = {
    "linear": "linear:START[:END[:STEPS]]",
    "cosine": "cosine:START[:END[:STEPS]]",
    "piecewise": "piecewise:STEP=VALUE,STEP=VALUE,...",
}


@dataclass(frozen=True)
class _Ramp:
    start: float
    end: float = 0.0
    steps: float | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and not 0 < self.steps < math.inf:
            raise UsageError(f"a schedule's steps must be above 0, not {self.steps}")

    @property
    def values(self) -> tuple[float, ...]:
        return self.start, self.end

    def _progress(self, step: float) -> float:
        if self.steps is None:
            raise UsageError(f"{self!r} needs steps= outside a run whose length is known")
        return min(max(step / self.steps, 0.0), 1.0)

    def _blend(self, share: float) -> float:
        return (1 - share) * self.start + share * self.end

    def __str__(self) -> str:
        numbers = (self.start, self.end) if self.steps is None else (self.start, self.end, self.steps)
        return ":".join([type(self).__name__.lower(), *map(str, numbers)])


class Linear(_Ramp):
    """From `start` to `end` in a straight line over `steps` (by default the whole run), then `end`.

    >>> Linear(1.0, 0.0, steps=100)(25)
    0.75
    """

    def __call__(self, step: float) -> float:
        return self._blend(self._progress(step))


class Cosine(_Ramp):
    """From `start` to `end` along half a cosine over `steps` (by default the whole run), then `end`."""

    def __call__(self, step: float) -> float:
        return self._blend((1 - math.cos(math.pi * self._progress(step))) / 2)


@dataclass(frozen=True, init=False)
class Piecewise:
    """Each value holds from its step until the next. The first also holds before its step.

    >>> Piecewise([(0, 0.1), (100, 0.01)])(100)
    0.01
    """

    steps: tuple[float, ...]
    values: tuple[float, ...]

    def __init__(self, points: Iterable[tuple[float, float]]) -> None:
        pairs = list(points)
        steps = tuple(step for step, _ in pairs)
        if not pairs or not all(a < b for a, b in itertools.pairwise((-math.inf, *steps))):
            raise UsageError(f"a piecewise schedule needs strictly increasing steps, not {list(steps)}")
        object.__setattr__(self, "steps", steps)
        object.__setattr__(self, "values", tuple(float(value) for _, value in pairs))

    def __call__(self, step: float) -> float:
        return self.values[max(bisect.bisect_right(self.steps, step) - 1, 0)]

    def __str__(self) -> str:
        return "piecewise:" + ",".join(f"{s}={v}" for s, v in zip(self.steps, self.values, strict=True))


Schedule: TypeAlias = Linear | Cosine | Piecewise
Scheduled: TypeAlias = float | str | Schedule


def parse(text: str) -> Schedule:
    """The schedule that `text` spells, such as "linear:1e-3"."""
    kind, _, rest = text.partition(":")
    kind = kind.strip().lower()
    if kind not in _FORMS:
        forms = ", ".join(_FORMS.values())
        raise UsageError(f"{text!r} is not a number or a schedule ({forms}).{did_you_mean(kind, _FORMS)}")
    try:
        if kind == "piecewise":
            points = (point.split("=") for point in rest.split(","))
            return Piecewise((float(step), float(value)) for step, value in points)
        return (Linear if kind == "linear" else Cosine)(*map(float, rest.split(":")))
    except UsageError:
        raise
    except (TypeError, ValueError):
        raise UsageError(f"{text!r} does not have the form {_FORMS[kind]}") from None


def read(text: str) -> float | Schedule:
    """The number or the schedule that `text` spells."""
    try:
        return float(text)
    except ValueError:
        return parse(text)


def values(schedule: float | Schedule) -> tuple[float, ...]:
    """Those that it is written with. The last is the one that it ends at."""
    return schedule.values if isinstance(schedule, Schedule) else (schedule,)


def is_schedule(value: object) -> bool:
    """Whether a setting that has been read is a schedule, as an object or as text."""
    return isinstance(value, Schedule) or (isinstance(value, str) and value.split(":")[0].strip().lower() in _FORMS)


def over(value: Scheduled, steps: float | None) -> Callable[[float], float]:
    """A setting as a function of the step, in a run of `steps` steps."""
    schedule = parse(value) if isinstance(value, str) else value
    if isinstance(schedule, int | float):
        constant = float(schedule)
        return lambda step: constant
    if not isinstance(schedule, Piecewise) and schedule.steps is None:
        return replace(schedule, steps=steps)
    return schedule
