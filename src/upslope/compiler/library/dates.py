"""Dates and durations with no time zone, those of `datetime` and of pandas. Each is a count of microseconds."""

from __future__ import annotations

import datetime
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import registry
from upslope.compiler.library import primitives
from upslope.compiler.registry import described, replaces, stands_for
from upslope.compiler.translate import functions

SECOND, DAY = 10**6, 86_400 * 10**6
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_UNITS = {"microseconds": 1, "milliseconds": 1000, "seconds": SECOND, "minutes": 60 * SECOND, "hours": 3600 * SECOND}
_UNITS |= {"days": DAY, "weeks": 7 * DAY}
_DAYS_BEFORE = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])  # each month of a common year
_TEXTS = ("strftime", "isoformat", "ctime", "day_name", "month_name")


def _is_leap(year: Any) -> Any:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def _first_day(year: Any, month: Any = 1) -> Any:
    """Counted from 1970. Month 13 is the next January."""
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 + 1 - _EPOCH_ORDINAL
    return days + int(_DAYS_BEFORE[month - 1]) + (month > 2 and _is_leap(year))


def _year(days: Any) -> Any:
    year = 1971 + days * 400 // 146_097  # never too early
    while _first_day(year) > days:
        year -= 1
    return year


def _month(days: Any) -> Any:
    year = _year(days)
    month = (days - _first_day(year)) // 31 + 1
    return month + (days >= _first_day(year, month + 1))


def _with(*holders: Any) -> Any:
    """Give a named tuple, which cannot inherit, the members of other classes."""

    def extend(cls: Any) -> Any:
        for holder in holders:
            for name, member in vars(holder).items():
                if name not in vars(cls) and (callable(member) or isinstance(member, property | staticmethod)):
                    setattr(cls, name, member)
        return described("a date or a duration", "Work with its numbers, such as hour or total_seconds()")(cls)

    return extend


class _Counted:
    def __getattr__(self: Any, name: Any) -> Any:
        if name in _TEXTS:
            return lambda *args: primitives.text()
        functions.refuse("this part of a date or a duration is not compiled", "Work it out from the other parts")

    def _is_like(self: Any, other: Any) -> Any:
        return any(isinstance(self, family) and isinstance(other, family) for family in _families())


def micros_of(thing: Any) -> Any:
    """In Python, for a hash table: the count that a date or a duration is held as. None for anything else."""
    holder = registry.stand_in(type(thing))
    own = holder.of(thing) if holder in (Date, DateTime, Timestamp, Duration, Timedelta) else None
    return None if own is None else own[0]


def _families() -> Any:
    return (datetime.datetime, datetime.timedelta, Date)


def operand(other: Any) -> Any:
    own = functions.at_run_time(other) if isinstance(other, (datetime.date, datetime.timedelta)) else other
    if functions.is_constant(own) and not (own is None or functions.is_number(own) or isinstance(own, str)):
        functions.refuse("this is no plain date: it may have a time zone or nanoseconds", "Convert it in __init__")
    return own


def _comparison(function: Any) -> Any:
    def compare(self: Any, other: Any) -> Any:
        own = operand(other)
        return function(self.micros, own.micros) if self._is_like(own) else NotImplemented

    return compare


for _name in COMPARISONS:
    setattr(_Counted, f"__{_name}__", _comparison(getattr(operator, _name)))


class _Day:
    micros: Any
    year = property(lambda self: _year(self.micros // DAY))
    month = property(lambda self: _month(self.micros // DAY))
    day = property(lambda self: self.micros // DAY - _first_day(self.year, self.month) + 1)

    def toordinal(self) -> Any:
        return self.micros // DAY + _EPOCH_ORDINAL

    def weekday(self) -> Any:
        return (self.toordinal() - 1) % 7

    def isoweekday(self) -> Any:
        return self.weekday() + 1

    def __add__(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime.timedelta):
            return NotImplemented
        own = operand(other)
        if isinstance(self, Date):
            return Date(self.micros + own.micros // DAY * DAY)
        return (Timestamp if isinstance(self, Timestamp) or isinstance(own, Timedelta) else DateTime)(
            self.micros + own.micros
        )

    __radd__ = __add__

    def __sub__(self: Any, other: Any) -> Any:
        own = operand(other)
        if isinstance(other, datetime.timedelta):
            return Date(self.micros - own.micros // DAY * DAY) if isinstance(self, Date) else self + -own
        return _duration(self.micros - own.micros, self, own) if self._is_like(own) else NotImplemented

    def __rsub__(self: Any, other: Any) -> Any:
        return NotImplemented


class _Time:
    micros: Any
    hour = property(lambda self: self.micros % DAY // (3600 * SECOND))
    minute = property(lambda self: self.micros // (60 * SECOND) % 60)
    second = property(lambda self: self.micros // SECOND % 60)
    microsecond = property(lambda self: self.micros % SECOND)

    def date(self) -> Any:
        return Date(self.micros // DAY * DAY)


def _duration(micros: Any, a: Any, b: Any = None) -> Any:
    """Pandas' if either of what it came from is."""
    of_pandas = any(isinstance(own, Timestamp) or isinstance(own, Timedelta) for own in (a, b))  # noqa: SIM101
    return Timedelta(micros) if of_pandas else Duration(micros)


class _Span:
    micros: Any
    days = property(lambda self: self.micros // DAY)
    seconds = property(lambda self: self.micros % DAY // SECOND)
    microseconds = property(lambda self: self.micros % SECOND)

    def total_seconds(self) -> Any:
        return self.micros / SECOND

    def __neg__(self) -> Any:
        return _duration(-self.micros, self)

    def __abs__(self) -> Any:
        return _duration(abs(self.micros), self)

    def __add__(self: Any, other: Any) -> Any:
        own = operand(other)
        return _duration(self.micros + own.micros, self, own) if self._is_like(own) else NotImplemented

    def __sub__(self: Any, other: Any) -> Any:
        return self + -other

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, (int, np.integer)):
            functions.refuse("a duration times what is no integer is not compiled", "Work with its total_seconds()")
        return _duration(self.micros * int(other), self)

    def __truediv__(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime.timedelta):
            functions.refuse("a duration is compiled only as divided by another", "Work with its total_seconds()")
        return self.micros / operand(other).micros

    def __floordiv__(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime.timedelta):
            functions.refuse("a duration is compiled only as divided by another", "Work with its total_seconds()")
        return self.micros // operand(other).micros

    __rmul__ = __mul__
    __radd__ = __rsub__ = __rtruediv__ = __rfloordiv__ = _Day.__rsub__


def _counted(cls: Any, span: Any) -> Any:
    """In Python. None for what has nanoseconds, or is so long that arithmetic on it could overflow."""
    fits = not getattr(span, "nanoseconds", 0) and abs(span.days) < 4_000_000
    return cls(span.days * DAY + span.seconds * SECOND + span.microseconds) if fits else None


@stands_for(datetime.date)
@_with(_Day, _Counted)
class Date(NamedTuple):
    micros: Any

    @staticmethod
    def of(original: Any, *_: Any) -> Any:
        return _counted(Date, original - _EPOCH.date())


@stands_for(datetime.datetime)
@_with(_Day, _Time, _Counted)
class DateTime(NamedTuple):
    micros: Any

    @staticmethod
    def of(original: Any, *_: Any) -> Any:
        return None if original.tzinfo else _counted(DateTime, original - _EPOCH)


@stands_for("pandas.Timestamp")
@_with(_Day, _Time, _Counted)
class Timestamp(NamedTuple):
    micros: Any

    @staticmethod
    def of(original: Any, *_: Any) -> Any:
        return None if original.tzinfo or original.nanosecond else _counted(Timestamp, original - _EPOCH)

    def timestamp(self) -> Any:
        return self.micros / SECOND

    def normalize(self) -> Any:
        return Timestamp(self.micros // DAY * DAY)

    def to_pydatetime(self) -> Any:
        return DateTime(self.micros)


def _week(self: Any) -> Any:
    """By ISO 8601, in which a week belongs to the year of its Thursday."""
    thursday = self.micros // DAY - self.weekday() + 3
    return (thursday - _first_day(_year(thursday))) // 7 + 1


_OF_TIMESTAMPS = {
    "dayofweek day_of_week": lambda self: self.weekday(),
    "dayofyear day_of_year": lambda self: self.micros // DAY - _first_day(self.year) + 1,
    "days_in_month daysinmonth": lambda self: _first_day(self.year, self.month + 1) - _first_day(self.year, self.month),
    "week weekofyear": _week,
    "quarter": lambda self: (self.month + 2) // 3,
    "value": lambda self: self.micros * 1000,
    "is_leap_year": lambda self: _is_leap(self.year),
    "is_month_start": lambda self: self.day == 1,
    "is_month_end": lambda self: self.day == self.days_in_month,
    "is_quarter_start": lambda self: self.is_month_start and self.month % 3 == 1,
    "is_quarter_end": lambda self: self.is_month_end and self.month % 3 == 0,
    "is_year_start": lambda self: self.is_month_start and self.month == 1,
    "is_year_end": lambda self: self.is_month_end and self.month == 12,
}
for _names, _function in _OF_TIMESTAMPS.items():
    for _name in _names.split():
        setattr(Timestamp, _name, property(_function))


@stands_for(datetime.timedelta)
@_with(_Span, _Counted)
class Duration(NamedTuple):
    micros: Any

    @staticmethod
    def of(original: Any, *_: Any) -> Any:
        return _counted(Duration, original)


@stands_for("pandas.Timedelta")
@_with(_Span, _Counted)
class Timedelta(NamedTuple):
    micros: Any

    @staticmethod
    def of(original: Any, *_: Any) -> Any:
        return _counted(Timedelta, original)


@replaces(datetime.timedelta)
def _timedelta(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> Any:
    """Fractions of a microsecond are summed, and rounded once, to even."""
    total, left = 0, 0.0
    for count, unit in zip((microseconds, milliseconds, seconds, minutes, hours, days, weeks), _UNITS.values()):  # noqa: B905
        if not isinstance(count, (int, float)):
            raise TypeError("a timedelta takes Python's numbers")
        part = (count - math.trunc(count)) * unit
        total, left = total + math.trunc(count) * unit + math.trunc(part), left + (part - math.trunc(part))
    return Duration(total + round(left + total % 2) - total % 2)


@replaces("pandas.Timedelta")
def _pandas_timedelta(**counts: Any) -> Any:
    total = 0
    for name, count in counts.items():
        if name not in _UNITS or not isinstance(count, (int, np.integer)):
            functions.refuse("a Timedelta that changes is compiled only from whole counts", "Write Timedelta(hours=n)")
        total += int(count) * _UNITS[name]
    return Timedelta(total)


@replaces(datetime.date)
def _date(year: Any, month: Any, day: Any) -> Any:
    year, month, day = int(year), int(month), int(day)
    if not (0 < year <= 9999 and 0 < month <= 12 and 0 < day <= _first_day(year, month + 1) - _first_day(year, month)):
        raise ValueError("there is no such date")
    return Date((_first_day(year, month) + day - 1) * DAY)


@replaces(datetime.datetime)
def _datetime(year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0) -> Any:
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
        raise ValueError("there is no such time")
    return DateTime(_date(year, month, day).micros + ((int(hour) * 60 + int(minute)) * 60 + int(second)) * SECOND)
