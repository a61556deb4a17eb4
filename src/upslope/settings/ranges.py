"""The values that a search may give a setting: `LOW:HIGH`, or `A,B,C`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from upslope import schedules
from upslope.errors import UsageError
from upslope.settings.common import Settings
from upslope.settings.fields import number, read_as

_FORMS = "LOW:HIGH, such as 1e-4:1e-2, or a list, such as 64,128,256"


@dataclass(frozen=True)
class Span:
    """Numbers from `low` to `high`, spread by their odds between 0 and 1, by ratio above 0, and otherwise evenly.

    So 0.9:0.999 has 0.99 in its middle, as 1e-4:1e-2 has 1e-3. A place is from 0 at `low` to 1 at `high`.
    """

    low: float
    high: float
    ordered = True

    def at(self, place: float) -> float:
        """With no more digits than a hundredth of the span calls for."""
        y = (1 - place) * self._warp(self.low) + place * self._warp(self.high)
        x = y if self.low <= 0 else math.exp(y) if self.high >= 1 else 1 / (1 + math.exp(-y))
        if isinstance(self.low, int):
            return round(x)
        shortened = (float(f"{x:.{digits}g}") for digits in range(1, 18))
        near = (short for short in shortened if self.low <= short <= self.high)
        return next((short for short in near if abs((self.place(short) or 0) - place) < 0.005), self._inside(x))

    def place(self, value: Any) -> float | None:
        """That of the nearest number in the span."""
        if not _is_number(value := peak(value)):
            return None
        low, high = self._warp(self.low), self._warp(self.high)
        return (self._warp(self._inside(value)) - low) / (high - low)

    def ends(self, value: Any) -> bool:
        """Whether a value is at an edge. Zero is a natural end, and no sign that the span is too narrow."""
        place = self.place(value) or 0
        return (place < 0.02 and self.low != 0) or (place > 0.98 and self.high != 0)

    def reaching(self, value: Any) -> Span:
        """Widened to hold `value`, unless a scale of ratios cannot."""
        if not _is_number(value := peak(value)) or value <= 0 < self.low:
            return self
        return Span(min(self.low, value), max(self.high, value))

    def _inside(self, x: float) -> float:
        return min(max(x, self.low), self.high)

    def _warp(self, x: float) -> float:
        return x if self.low <= 0 else math.log(x) if self.high >= 1 else math.log(x / (1 - x))

    def __str__(self) -> str:
        return f"{spelt(self.low)}:{spelt(self.high)}"


@dataclass(frozen=True)
class Choices:
    """Each takes an equal share of the places from 0 to 1."""

    values: tuple[Any, ...]

    @property
    def ordered(self) -> bool:
        return all(map(_is_number, self.values))

    def at(self, place: float) -> Any:
        return self.values[min(int(place * len(self.values)), len(self.values) - 1)]

    def place(self, value: Any) -> float | None:
        found = [self.values.index(form) for form in (value, peak(value)) if form in self.values]
        return (found[0] + 0.5) / len(self.values) if found else None

    def ends(self, value: Any) -> bool:
        return False

    def __str__(self) -> str:
        return ",".join(map(spelt, self.values))


Range: TypeAlias = Span | Choices


def read_range(kind: type[Settings], name: str, given: Any) -> Range:
    """From text, a pair `(low, high)` or a list. The setting's own reader checks each value."""
    field = next(field for field in kind.fields() if field.name == name)

    def one(value: Any) -> Any:
        if isinstance(value, str):
            value = re.findall(r"[^-\s]+", value) if isinstance(field.default, tuple) else value.strip()
        value = kind.read(name, value)
        return str(value) if isinstance(value, schedules.Schedule) else value

    return range_of(name, given, one, lambda end: one(read_as(name, number(), end)))


def range_of(name: str, given: Any, choice: Callable[[Any], Any], end: Callable[[Any], Any]) -> Range:
    """`choice` reads a value of a list, and `end` one of a span."""
    if isinstance(given, str):
        given = given.split(",") if "," in given else tuple(given.split(":")) if ":" in given else [given]
    if isinstance(given, list):
        choices = Choices(tuple(dict.fromkeys(map(choice, given))))
        if len(choices.values) < 2:
            raise UsageError(f"{name}: a range is {_FORMS}. To hold one value, give it as a setting.")
        return Choices(tuple(sorted(choices.values))) if choices.ordered else choices
    if not (isinstance(given, tuple) and len(given) == 2):
        raise UsageError(f"{name}: a range is {_FORMS}. Positive ones are searched on a log scale.")
    low, high = map(end, given)
    if not _is_number(low):
        raise UsageError(f"{name}: list its values with commas between them, as in hidden=32,64-64")
    if not low < high:
        raise UsageError(f"{name}: a range runs from low to high, not from {spelt(low)} to {spelt(high)}")
    return Span(low, high)


def around(value: Any, factor: float) -> str:
    """From a number, or a schedule's peak, over `factor` to that times `factor`."""
    ends = (peak(value) or 1e-4) / factor, (peak(value) or 1e-4) * factor
    return ":".join(str(max(round(end), 1)) if isinstance(value, int) else f"{end:.2g}" for end in ends)


def times(value: int, *factors: float) -> str:
    """A list of a whole number's multiples."""
    return ",".join(str(max(round(value * factor), 1)) for factor in factors)


def peak(value: Any) -> Any:
    """The largest value of a schedule. Anything else stands for itself."""
    return max(_schedule(value).values) if schedules.is_schedule(value) else value


def in_place_of(old: Any, new: Any) -> Any:
    """A number that replaces a schedule becomes its peak, and the shape stays."""
    if not (_is_number(new) and schedules.is_schedule(old) and new and peak(old)):
        return new
    if new == peak(old):
        return old
    schedule = _schedule(old)
    values = [new if value == peak(old) else float(f"{value * new / peak(old):.2g}") for value in schedule.values]
    if isinstance(schedule, schedules.Piecewise):
        return str(schedules.Piecewise(zip(schedule.steps, values, strict=True)))
    return str(replace(schedule, start=values[0], end=values[1])).removesuffix(":0.0")


def spelt(value: Any) -> str:
    """As a range has it."""
    if isinstance(value, tuple | list):
        return "-".join(map(str, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value).lower()


def _schedule(value: Any) -> schedules.Schedule:
    return schedules.parse(value) if isinstance(value, str) else value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
