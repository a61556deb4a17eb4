"""A table as people and spreadsheets save it in text."""

from __future__ import annotations

import contextlib
import csv
import itertools
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from upslope.errors import UsageError
from upslope.imitation.table import Table, number
from upslope.ram import check_ram
from upslope.settings import text_file

log = logging.getLogger("upslope")

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines that are not blank
_TOTALS = r"(grand |sub[- ]?)?tota(l|ls|le|al|ux)|sum|summe|somme|suma|gesamt(ergebnis|summe)?|ergebnis"
_MEANS = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_OTHERS = r"min(imum)?|max(imum)?|median|count|st\.? ?d(ev)?"
_SUMMARY = re.compile(rf"(\S*\d\S* )?((?P<sure>{_TOTALS}|{_MEANS})|{_OTHERS})( \S*\d\S*| ?\(.*\))?[ :.]*", re.I)
_NUMERAL = re.compile(r"[-+]?\d")  # how a number or a date begins


def read_csv(path: Path, wanted: list[list[str]]) -> Table:
    """`wanted` has the spellings of each column that is needed, which tell the header from a title."""
    check_ram(20 * path.stat().st_size, f"the size of {path}")
    lines = [f"{line}\n" for line in text_file.read(path).split("\n")]
    delimiter, start, names = _header(path, lines, wanted)
    repeated = [name.casefold() for name in names]
    rows, body = [], []
    for row, cells in _records(path, lines, start, delimiter, len(wanted)):
        if not cells or _is_comment(cells) or (cells[0].casefold() == repeated[0] and _same(cells, repeated)):
            continue
        if len(cells) > len(names):
            raise UsageError(f"{path}, row {row}: it has {len(cells)} cells, and the header {len(names)}")
        rows.append(row)
        body.append(cells)
    # A spreadsheet may save thousands of empty columns.
    width = max([index + 1 for index, name in enumerate(names) if name] + [len(cells) for cells in body])
    check_ram(16 * len(body) * width, f"the {width:,} columns or the {len(body):,} rows of {path}")
    grid = np.full((len(body), width), "", object)
    for into, cells in zip(grid, body, strict=True):
        into[: len(cells)] = cells
    table = Table(path, names[:width], list(grid.T), np.array(rows, int), delimiter)
    if summaries := _summaries(table, body, [place for names in wanted for place in table.places(*names)]):
        first = f"row {rows[min(summaries)]}" + (f" and {len(summaries) - 1} more" if len(summaries) > 1 else "")
        log.info("Leaving out the totals in %s: %s", path, first)
        table.keep(~np.isin(np.arange(len(body)), list(summaries)))
    return table


def _header(path: Path, lines: list[str], wanted: list[list[str]]) -> tuple[str, int, list[str]]:
    """The delimiter, the line and the names that give the most of the wanted columns."""
    best, found = (-1, 0), None
    filled = (start for start, line in enumerate(lines) if line.strip(f'{_DELIMITERS}" \n'))
    for start, delimiter in itertools.product(itertools.islice(filled, _HEADER_WITHIN), _DELIMITERS):
        with contextlib.suppress(csv.Error):  # with the wrong delimiter, a wide row is one cell, and over the limit
            reader = csv.reader(itertools.islice(lines, start, None), delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(reader)]
            header = Table(path, names, [], np.zeros(0))
            if (promise := (sum(bool(header.places(*each)) for each in wanted), len(names))) > best:
                best, found = promise, (delimiter, start, names)
        if best[0] == len(wanted):
            break
    if not found:
        raise UsageError(f"{path} is empty")
    return found


def _records(path: Path, lines: list[str], start: int, delimiter: str, needed: int) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, as a spreadsheet numbers them, without their last cells if those are empty."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)

    def is_step(line: str) -> bool:
        return sum(math.isfinite(number(cell.strip('" \n'))) for cell in line.split(delimiter)) >= needed

    for row in itertools.count(start + 1):
        first, cells = start + reader.line_num, None
        with contextlib.suppress(csv.Error):  # a cell over the limit
            if (cells := next(reader, None)) is None:
                return
        # A note may span lines. But if those are steps, its quote was never meant to open one.
        spanned = lines[first : start + reader.line_num]
        if len(spanned) > 1 and (cells is None or sum(map(is_step, spanned)) > 1):
            raise UsageError(f'{path}, row {row}: a stray quote (") would make one cell of the rows below: remove it')
        if cells is None:
            raise UsageError(f"{path}, row {row}: a cell has over {csv.field_size_limit():,} characters")
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if row > start + 1:
            yield row, cells


def _same(cells: list[str], names: list[str]) -> bool:
    return all(cell.casefold() == name for cell, name in itertools.zip_longest(cells, names, fillvalue=""))


def _is_comment(cells: list[str]) -> bool:
    """A row that only begins with a spreadsheet's error, such as #N/A, is none."""
    return cells[0].startswith("#") and len(cells) == 1


def _summaries(table: Table, body: list[list[str]], needed: list[int]) -> set[int]:
    """Rows of totals and means. The same words may be a step's note or mode, so their place must agree."""
    found: set[int] = set()
    last: set[int] = set()  # summaries, if no step comes after them
    for column, cells in enumerate(table.cells):
        words = {cell: match for cell in set(cells) if (match := _SUMMARY.fullmatch(cell))}
        among_numbers = words and sum(bool(_NUMERAL.match(cell)) for cell in cells) > len(cells) / 2
        for row in (row for row, cell in enumerate(cells) if cell in words) if words else ():
            leads = not any(body[row][:column])
            if among_numbers and leads:
                found.add(row)
            elif len(body) - row <= 10 and (leads or words[cells[row]]["sure"]) and (cells == cells[row]).sum() == 1:
                last.add(row)
    end = len(body) - 1
    while end in found or end in last:
        found.add(end)
        end -= 1
    if not found and end >= 10 and needed and _is_sum(table, needed):
        found.add(end)
    return found


def _is_sum(table: Table, needed: list[int]) -> bool:
    """Whether the last row adds up the others, whatever it is called."""
    stands_out = False
    for values in map(table.values, needed):
        if not np.isclose(values[-1], values[:-1].sum(), rtol=1e-2, atol=1e-2):
            return False
        stands_out |= bool(abs(values[-1]) > 1.5 * np.abs(values[:-1]).max())
    return stands_out
