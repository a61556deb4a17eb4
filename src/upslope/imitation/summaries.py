"""The rows of a saved table that are no steps: totals, means and footers."""

from __future__ import annotations

import logging
import re

import numpy as np

from upslope.errors import UsageError
from upslope.imitation.table import Table, number
from upslope.interfaces import Array

log = logging.getLogger("upslope")

_TOTALS = r"(grand |sub[- ]?)?tota(l|ls|le|al|ux)|sums?|summe|somme|suma|(ins)?gesamt\w*|ergebnis|overall|summary"
_MEANS = "averages?|avg|means?|mittel(werte?)?|durchschnitt|moyenne|promedio|ø"
_OTHERS = r"min(imum)?|max(imum)?|median|count|all|st\.? ?d(ev)?"
_SUMMARY = re.compile(rf"(\S*\d\S* )?((?P<sure>{_TOTALS}|{_MEANS})|{_OTHERS})( \S*\d\S*| ?\(.*\))?[ :.]*", re.I)
_PHRASE = re.compile(rf"\b({_TOTALS}|{_MEANS})\b", re.I)  # as in "Average of all runs"
_NUMERAL = re.compile(r"[-+]?\d")  # how a number or a date begins
_MOST = 20  # rows below the last step
_FEWEST = 10  # steps, for a sum or a mean to be no accident


def leave_out(table: Table, needed: list[int]) -> None:
    """`needed` has the columns that every step fills."""
    if not needed or not (count := len(table.rows)):
        return
    rows = _Rows(table, needed)
    totals, footers = rows.labelled(), set()
    end = count - 1
    while end >= max(1, count - _MOST):
        if end in totals or rows.is_named_summary(end):
            totals.add(end)
        elif rows.is_footer(end):
            footers.add(end)
        elif rows.sums_up(end, [row for row in range(end) if row not in totals]):
            totals.add(end)
        elif end > 1 and rows.is_odd(end) and rows.sums_up(end - 1, list(range(end - 1))):
            totals.add(end)  # the mean below a total
        else:
            break
        end -= 1
    if rows.is_footer(end):  # so are they all, and the columns' own messages say more
        return
    if end > 0 and (rows.is_named_summary(0) or rows.sums_up(0, [x for x in range(1, end + 1) if x not in totals])):
        totals.add(0)
    rows.check_last(end)
    for what, found in {"totals or means": totals, "footer": footers}.items():
        if found:
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            log.info("Leaving out the %s in %s: row %d%s", what, table.path, table.rows[min(found)], more)
    if totals or footers:
        table.keep(~np.isin(np.arange(count), [*totals, *footers]))


class _Rows:
    def __init__(self, table: Table, needed: list[int]) -> None:
        self.table, self.needed = table, needed
        self.others = sorted(set(range(len(table.cells))) - set(needed))
        self.filled = np.array([cells != "" for cells in table.cells])
        self.leading = self.filled.argmax(axis=0)  # each row's first cell that is filled
        self._values: dict[int, Array] = {}

    def _is_numeric(self, column: int) -> bool:
        cells = self.table.cells[column]
        return 2 * sum(bool(_NUMERAL.match(cell)) for cell in cells) > len(cells)

    def _is_alone(self, row: int, column: int) -> bool:
        return bool((self.table.cells[column] == self.table.cells[column][row]).sum() == 1)

    def _numbers(self, row: int) -> int:
        return sum(np.isfinite(number(self.table.cells[column][row])) for column in self.needed)

    def _has_gap(self) -> Array:
        """For each row, whether it lacks a cell that nearly all others have."""
        gaps: Array = ~self.filled[self.filled.mean(axis=1) > 0.75].all(axis=0)
        return gaps

    def labelled(self) -> set[int]:
        """Summaries anywhere. The same words may be a step's note or mode, so the rest of the table must agree."""
        found: set[int] = set()
        gaps = self._has_gap()
        for column, cells in enumerate(self.table.cells):
            texts = {cell for cell in set(cells) if not cell[-1:].isdecimal() or " " in cell}
            words = {cell: match for cell in texts if (match := _SUMMARY.fullmatch(cell) or _PHRASE.search(cell))}
            numeric = bool(words) and self._is_numeric(column)
            for word, match in words.items():
                rows, exact = np.flatnonzero(cells == word), match.re is _SUMMARY
                sure = match["sure"] if exact else not _NUMERAL.match(word)
                if sure and (numeric or (exact and gaps[rows].all())):
                    found.update(rows.tolist())
                elif exact and numeric:
                    found.update(rows[self.leading[rows] == column].tolist())
        return found

    def is_named_summary(self, row: int) -> bool:
        """At the table's edge, a word that no other row has is enough."""
        return any(
            (match["sure"] or self.leading[row] == column) and self._is_alone(row, column)
            for column, cells in enumerate(self.table.cells)
            if (match := _SUMMARY.fullmatch(cells[row]))
        )

    def is_footer(self, row: int) -> bool:
        first = self.leading[row]
        text = not _NUMERAL.match(self.table.cells[first][row]) and self._is_alone(row, first)
        return not self._numbers(row) and bool(text or self.filled[:, row].sum() == 1)

    def _is_labelled(self, row: int, column: int) -> bool:
        cell = self.table.cells[column][row]
        return bool(cell) and np.isnan(number(cell)) and not _NUMERAL.match(cell) and self._is_alone(row, column)

    def is_odd(self, row: int) -> bool:
        """Whether it has a gap, or a label where other rows have numbers or share their words."""
        labels = (column for column in self.others if self._is_labelled(row, column))
        cells = self.table.cells
        return bool(self._has_gap()[row]) or any(
            self._is_numeric(column) or (column == 0 and 2 * len(set(cells[0])) < len(cells[0])) for column in labels
        )

    def sums_up(self, row: int, steps: list[int]) -> bool:
        """Whether it holds the sums or the means of the steps, whatever it is called."""
        if len(steps) < _FEWEST:
            return False
        total, mean, stands_out = True, True, False
        sharpness = []  # how unlikely each column is to hold its mean by accident
        for column in self.needed:
            if column not in self._values:
                self._values[column] = self.table.values(column)
            value, values = self._values[column][row], self._values[column][steps]
            if not np.isfinite(value) or not np.isfinite(values).all():
                return False
            digits = re.search(r"[.,](\d*)$", self.table.cells[column][row])
            rounding = 0.51 * 10.0 ** -len(digits[1] if digits else "") + 1e-6 * abs(value)
            total &= bool(np.isclose(value, values.sum(), rtol=1e-2, atol=1e-2))
            mean &= bool(abs(value - values.mean()) <= rounding)
            if not (total or mean):
                return False
            stands_out |= bool(abs(value) > 1.5 * np.abs(values).max())
            if value and value not in values:  # a steady state is near the mean too
                sharpness.append(values.std() / rounding)
        sure = sum(each > 50 for each in sharpness) > 1
        return (total and stands_out) or (mean and (sure or (max(sharpness, default=0) > 4 and self.is_odd(row))))

    def check_last(self, row: int) -> None:
        """What is left at the end must be a step."""
        table, first = self.table, int(self.leading[row])
        labelled = row > 1 and self._is_labelled(row, first) and self._is_numeric(first)
        if labelled or (row > 0 and not self.filled[max(self.needed) :, row].any()):
            raise UsageError(
                f"{table.path}, row {table.rows[row]}, which begins with {table.cells[first][row]!r:.60}, is unlike the"
                " steps above it. If it is a footer, a summary or a line that was cut short, delete it"
            )
