"""A log's cells, with its columns found by name."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import numpy as np

from upslope.errors import UsageError
from upslope.interfaces import Array

_SYNONYMS = dict.fromkeys(("obs", "observations", "state", "states"), "observation")
_SYNONYMS |= dict.fromkeys(("act", "acts", "actions"), "action")
_UNIT = re.compile(r"\s*[(\[][^)\]]*[^\d\s,)\]][^)\]]*[)\]]\s*$")  # as in "price (EUR)"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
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


def number(text: str, comma: bool = True) -> float:
    """NaN if it is none."""
    text = text.replace("\N{MINUS SIGN}", "-")
    try:
        return float(_FLAGS.get(text.lower(), text.replace(",", ".") if comma else text))
    except ValueError:
        return np.nan


class Table:
    """`rows` has the number by which a user would find each row of `cells` in the file.

    `starts` marks the episodes of a file that gives them by its shape, and not in a column.
    """

    def __init__(self, path: Path, names: list[str], cells: list[Array], rows: Array, delimiter: str = "") -> None:
        self.path, self.names, self.cells, self.rows, self._delimiter = path, names, cells, rows, delimiter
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

    def values(self, column: int, comma: bool = True) -> Array:
        """A column as numbers, with NaN for each cell that is none."""
        cells = self.cells[column]
        return np.array(cells if cells.dtype.kind in "biuf" else [number(str(cell), comma) for cell in cells], float)

    def numbers(self, chosen: list[int]) -> Array:
        """(rows, columns) of finite numbers."""
        comma = self._decimal_comma(chosen)
        table = np.zeros((len(self.rows), len(chosen)))
        for values, column in zip(table.T, chosen, strict=True):
            values[:] = self.values(column, comma)
        for row, index in np.argwhere(~(np.abs(table) <= np.finfo(np.float32).max))[:1].tolist():
            if str(self.cells[chosen[index]][row]).endswith("%"):
                self.refuse(row, chosen[index], "could be a share or a percentage: save it in the environment's units")
            self.refuse(row, chosen[index], "is not a finite number")
        return table

    def _decimal_comma(self, chosen: list[int]) -> bool:
        """Whether these columns write a half as 0,5. Where 1,234 could be read either way, this refuses."""

        def cells_with(mark: str) -> Iterable[tuple[int, int]]:
            text = (column for column in chosen if self.cells[column].dtype.kind == "O")
            return ((row, column) for column in text for row, cell in enumerate(self.cells[column]) if mark in cell)

        if not (first := next(iter(cells_with(",")), None)):
            return False
        if any(cells_with(".")):
            self.refuse(*first, "has a comma, where other numbers have a point: save them with no thousands separator")
        doubtful = all(_GROUPED.fullmatch(self.cells[column][row]) for row, column in cells_with(","))
        if doubtful and self._delimiter != ";":
            self.refuse(*first, "could hold a decimal comma or a thousands separator: save it with neither")
        return True
