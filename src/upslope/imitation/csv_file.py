"""A table as people and spreadsheets save it in text."""

from __future__ import annotations

import contextlib
import csv
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from upslope.errors import UsageError
from upslope.imitation import summaries
from upslope.imitation.table import Table, number
from upslope.ram import check_ram
from upslope.settings import text_file

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines that are not blank
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .xls begin


def read_csv(path: Path, wanted: list[list[str]]) -> Table:
    """`wanted` has the spellings of each column that is needed, which tell the header from a title."""
    check_ram(20 * path.stat().st_size, f"the size of {path}")
    with path.open("rb") as file:
        if file.read(4) in _WORKBOOKS:
            raise UsageError(f"{path} is a workbook or an archive, whatever its name says: save it as UTF-8 CSV")
    lines = [f"{line}\n" for line in text_file.read(path).split("\n")]
    delimiter, start, names = _header(path, lines, wanted)
    repeated = [name.casefold() for name in names]
    rows, body = [], []
    for row, cells in _records(path, lines, start, delimiter, len(wanted)):
        if not cells or _is_comment(cells) or (cells[0].casefold() == repeated[0] and _same(cells, repeated)):
            continue
        if len(cells) > len(names) and not any(math.isfinite(number(cell)) for cell in cells):
            cells = [delimiter.join(cells)]  # prose, which its commas have cut up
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
    table = Table(path, names[:width], list(grid.T), np.array(rows, int))
    needed = [place for names in wanted for place in table.places(*names)]
    if len(needed) == len(wanted):  # else the header is at fault, and that is the message to give
        table.find_decimal_mark(needed, delimiter)
        summaries.leave_out(table, needed)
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
