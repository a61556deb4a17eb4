"""Columns of dates and times, as seconds."""

from __future__ import annotations

import datetime
import re

import numpy as np

from upslope.imitation.table import Table
from upslope.interfaces import Array

# How each month's name begins, in several languages.
_MONTHS = ("ja|ene", "f", "m[aä]r|mrz", "a[pvb]r", "ma[yig]", "jun|juin", "jul|juil", "a[uog]", "se", "o", "n", "d")
_TIME = re.compile(
    r"(?<![\d:])(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*(?:utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?"
)
_DATE = re.compile(r"(?:[^\W\d]+\.?,? )??(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?[-/., ]+(\d+)[t_,. ]*")
_PACKED = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[t_ -]?(\d\d)(\d\d)(\d\d)?z?)?")
_ORDERS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))  # where the year, the month and the day stand
_DAY = 86_400


def seconds(table: Table, column: int) -> Array | None:
    """None unless it holds dates, times of day or Unix times. A cell that holds none is NaN."""
    cells = table.cells[column]
    if cells.dtype.kind in "Mm":
        return np.asarray(cells.astype(np.int64), float)
    sample = [str(cell).lower() for cell in cells[:: len(cells) // 20 + 1]]
    if 2 * sum(not np.isnan(_readings(cell)).all() for cell in sample) <= len(sample):
        return _unix(table, column) if all(re.fullmatch(r"1\d{9,18}([.,]\d*)?", cell) for cell in sample) else None
    texts, codes = np.unique(np.char.lower(cells.astype(str)), return_inverse=True)
    readings = np.array([_readings(text) for text in texts.tolist()])[codes].T
    # 01/02/03 has three readings. The right one fits the most rows, and then takes the shortest way through them.
    times: Array = min(readings, key=lambda each: (np.isnan(each).sum(), np.nansum(np.abs(np.diff(each)))))
    return times


def ranks(table: Table, column: int) -> Array:
    """For a clock in another form, such as 2025-W09 or 3 days 04:00: something that mostly rises with it."""
    if np.isfinite(values := table.values(column)).mean() > 0.5:
        return values
    digits = ["".join(part.zfill(9) for part in re.findall(r"\d+", str(cell))) for cell in table.cells[column]]
    return np.unique(digits, return_inverse=True)[1].astype(float)


def _unix(table: Table, column: int) -> Array | None:
    """Large ids are no times: those have the digits of seconds, or of their thousandths and so on."""
    values = table.values(column)
    return values if len(str(table.cells[column][0]).replace(",", ".").partition(".")[0]) % 3 == 1 else None


def _readings(text: str) -> list[float]:
    if packed := _PACKED.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}".format(*packed.groups("00"))
    within = 0.0
    if time := _TIME.search(text):
        hour, minute, second, half, sign, ahead, ahead_minutes = time.groups("")
        hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        within = 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
        within -= int(f"{sign}1") * (3600 * int(ahead or 0) + 60 * int(ahead_minutes or 0))
        if not (text := text[: time.start()] + re.sub(r"^(z|[a-z]{2,3}t)\b", "", text[time.end() :]).strip()):
            return [within] * len(_ORDERS)
    if not (date := _DATE.fullmatch(text)):
        return [np.nan] * len(_ORDERS)
    return [_day(*(date[place + 1] for place in order)) * _DAY + within for order in _ORDERS]


def _day(year: str, month: str, day: str) -> float:
    named = next((number for number, start in enumerate(_MONTHS, 1) if re.match(start, month)), None)
    if len(year) not in (2, 4):
        return np.nan
    try:
        return datetime.date(int(year) + 2000 * (len(year) == 2), named or int(month), int(day)).toordinal()
    except (ValueError, OverflowError):
        return np.nan
