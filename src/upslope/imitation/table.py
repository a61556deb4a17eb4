"""A log's cells, with its columns found by name."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

from upslope.errors import UsageError
from upslope.interfaces import Array

_SYNONYMS = dict.fromkeys(("obs", "observations", "state", "states"), "observation")
_SYNONYMS |= dict.fromkeys(("act", "acts", "actions"), "action")
_UNIT = re.compile(r"\s*[(\[][^)\]]*[^\d\s,)\]][^)\]]*[)\]]\s*$")  # as in "price (EUR)"
_OTHER = {".": ",", ",": "."}
# For each decimal mark: a number with separators of thousands, one that needs this mark, and one that takes either.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'\u2019\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}
_DECIMAL = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?") for mark in _OTHER}
_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FLAGS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), "1")  # spreadsheets translate them
_FLAGS |= dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), "0")


@functools.lru_cache(maxsize=100_000)
def plain(name: str) -> tuple[str, ...]:
    """A name without its spelling: Obs[0], obs_0 and observation.0 are all one."""
    words = re.findall(r"\d+|[^\W\d_]+", name.casefold())
    return tuple(_SYNONYMS.get(word, word) for word in words[:1]) + tuple(words[1:])


def bare(name: str) -> tuple[str, ...]:
    """Without its unit too."""
    return plain(_UNIT.sub("", name))


def number(text: str, mark: str = ".") -> float:
    """NaN if it is none. `mark` is the decimal mark, which decides what 1,234 and 1.234 are."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-\d{mark}]", "", text)
    try:
        return float(_FLAGS.get(text.lower(), text.replace(",", ".")))
    except ValueError:
        return np.nan


class Table:
    """`rows` has the number by which a user would find each row of `cells` in the file.

    `starts` marks the episodes of a file that gives them by its shape, and not in a column.
    """

    def __init__(self, path: Path, names: list[str], cells: list[Array], rows: Array) -> None:
        self.path, self.names, self.cells, self.rows = path, names, cells, rows
        self._mark = "."
        self.starts = np.zeros(len(rows), bool)
        self._places: dict[object, list[int]] = {}
        for index, name in enumerate(names):
            for key in {name.strip(), plain(name), (None, bare(name))}:
                self._places.setdefault(key, []).append(index)

    def places(self, *spellings: str) -> list[int]:
        """The columns with one of these names. An exact name comes first, then a loose one, then one with a unit."""
        loose = [words for words in map(plain, spellings) if words]
        keys = (*spellings[:1], *loose, *((None, words) for words in loose))
        return next((self._places[key] for key in keys if key in self._places), [])

    def find(self, *spellings: str) -> int | None:
        if len(found := self.places(*spellings)) > 1:
            both = " and ".join(repr(self.names[index]) for index in found[:2])
            raise UsageError(f"{self.path} has two columns for {spellings[0]}, {both}: rename one")
        return found[0] if found else None

    def keep(self, chosen: Array) -> None:
        self.cells, self.rows = [column[chosen] for column in self.cells], self.rows[chosen]
        self.starts = self.starts[chosen]

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        value = self.cells[column][row : row + 1].tolist()[0]
        where = f"{self.path}, row {self.rows[row]}, column {self.names[column].strip()!r}"
        raise UsageError(f"{where}: {'an empty cell' if value == '' else f'{value!r:.60}'} {problem}")

    def values(self, column: int) -> Array:
        """A column as numbers, with NaN for each cell that is none."""
        cells = self.cells[column]
        return np.array(
            cells if cells.dtype.kind in "biuf" else [number(str(cell), self._mark) for cell in cells], float
        )

    def numbers(self, chosen: list[int]) -> Array:
        """(rows, columns) of finite numbers."""
        table = np.zeros((len(self.rows), len(chosen)))
        for values, column in zip(table.T, chosen, strict=True):
            values[:] = self.values(column)
        for row, index in np.argwhere(~(np.abs(table) <= np.finfo(np.float32).max))[:1].tolist():
            if str(self.cells[chosen[index]][row]).endswith("%"):
                self.refuse(row, chosen[index], "could be a share or a percentage: save it in the environment's units")
            self.refuse(row, chosen[index], "is not a finite number")
        return table

    def find_decimal_mark(self, chosen: list[int], delimiter: str) -> None:
        """By the chosen columns of text, or else by the others. Where 1,234 could be read either way, this refuses."""
        if not any("," in (text := "".join(self.cells[column])) or "." in text for column in chosen):
            self._mark = "," if delimiter == ";" else "."
            return
        doubtful = {mark: next(self._cells(chosen, mark, _DOUBTFUL.fullmatch), None) for mark in _OTHER}
        sure = {mark: self._evidence(chosen, mark) for mark in _OTHER}
        if sure[","] and sure["."]:
            self.refuse(
                *sure[","], "has a comma, where other numbers have a point: save them all with one decimal mark"
            )
        if not (sure[","] or sure["."]) and delimiter != ",":
            others = sorted(set(range(len(self.cells))) - set(chosen))
            sure = {mark: next(self._cells(others, mark, _is_decimal), None) for mark in _OTHER}
        if bool(sure[","]) != bool(sure["."]):
            self._mark = "," if sure[","] else "."
            other = _OTHER[self._mark]
            # Between commas, a lone 2,500 is as likely a slip as a thousand.
            grouping = delimiter != "," or any(self._cells(chosen, other, lambda cell: self._mark in cell))
            if (cell := doubtful[other]) and not grouping:
                has = (
                    "a comma, where other numbers have a point"
                    if other == ","
                    else "a point, where others have a comma"
                )
                self.refuse(*cell, f"has {has}: save them with no thousands separator")
        elif (cell := doubtful[","]) and (delimiter != ";" or doubtful["."]):
            self.refuse(*cell, "could hold a decimal comma or a thousands separator: save it with neither")
        elif doubtful[","]:
            self._mark = ","
        elif (cell := doubtful["."]) and (delimiter == ";" or (delimiter != "," and self._has_whole_numbers(cell[1]))):
            self.refuse(
                *cell, "could hold a decimal point or a thousands separator: drop the separator, or add a decimal place"
            )

    def _cells(self, columns: list[int], mark: str, test: Callable[[str], object]) -> Iterator[tuple[int, int]]:
        for column in columns:
            for row, cell in enumerate(self.cells[column]):
                if mark in cell and test(cell.replace("\N{MINUS SIGN}", "-")):
                    yield row, column

    def _evidence(self, columns: list[int], mark: str) -> tuple[int, int] | None:
        """A cell that is a number only with this decimal mark."""

        def needs_it(cell: str) -> bool:
            return bool(_DECIMAL[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell)) and not _DOUBTFUL.fullmatch(
                cell
            )

        return next(itertools.chain(*(self._cells(columns, each, needs_it) for each in (mark, _OTHER[mark]))), None)

    def _has_whole_numbers(self, column: int) -> bool:
        return any(cell.lstrip("-").isdecimal() for cell in self.cells[column])


def _is_decimal(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _DECIMAL.values()) and not _DOUBTFUL.fullmatch(cell)
