"""A table as people save it, in a .csv or an .npz, with its columns found by name."""

from __future__ import annotations

import csv
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

import numpy as np

from upslope.errors import UsageError
from upslope.evaluation.recording import columns
from upslope.interfaces import Array
from upslope.ram import check_ram

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_SYNONYMS = dict.fromkeys(("obs", "observations", "state", "states"), "observation")
_SYNONYMS |= dict.fromkeys(("act", "acts", "actions"), "action")
_SYNONYMS |= {"dones": "done", "terminals": "terminated", "timeouts": "truncated", "episodes": "episode"}
_UNIT = re.compile(r"\s*[(\[][^)\]]*[^\d\s,)\]][^)\]]*[)\]]\s*$")  # as in "price (EUR)"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def plain(name: str) -> tuple[str, ...]:
    """A name without its spelling: Obs[0], obs_0 and observation.0 are all one."""
    words = re.findall(r"\d+|[^\W\d_]+", name.casefold())
    return tuple(_SYNONYMS.get(word, word) for word in words[:1]) + tuple(words[1:])


class Table:
    """`rows` has the number by which a user would find each row of `cells` in the file."""

    def __init__(self, path: Path, names: list[str], cells: list[Array], rows: Array, delimiter: str = "") -> None:
        self.path, self.names, self.cells, self.rows, self._delimiter = path, names, cells, rows, delimiter
        self._places: dict[object, list[int]] = {}
        for index, name in enumerate(names):
            for key in {name.strip(), plain(name), (None, plain(_UNIT.sub("", name)))}:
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

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        value = self.cells[column][row : row + 1].tolist()[0]
        where = f"{self.path}, row {self.rows[row]}, column {self.names[column].strip()!r}"
        raise UsageError(f"{where}: {'an empty cell' if value == '' else f'{value!r:.60}'} {problem}")

    def numbers(self, chosen: list[int]) -> Array:
        """(rows, columns) of finite numbers."""
        comma = self._decimal_comma(chosen)
        table = np.zeros((len(self.rows), len(chosen)))
        for values, column in zip(table.T, chosen, strict=True):
            cells = self.cells[column]
            values[:] = cells if cells.dtype.kind in "biuf" else [_number(str(cell), comma) for cell in cells]
        for row, index in np.argwhere(~(np.abs(table) <= np.finfo(np.float32).max))[:1].tolist():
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


def _number(text: str, comma: bool) -> float:
    text = text.replace("\N{MINUS SIGN}", "-")
    try:
        return float(_FLAGS.get(text.lower(), text.replace(",", ".") if comma else text))
    except ValueError:
        return np.nan


def read_table(path: Path, fitness: Callable[[Table], int]) -> Table:
    """`fitness` counts the wanted columns that a header has, which tells it from a title."""
    try:
        check_ram(20 * path.stat().st_size, f"the size of {path}")
        return _read_npz(path) if path.suffix.lower() == ".npz" else _read_csv(path, fitness)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read as CSV: {error}") from error


def _read_csv(path: Path, fitness: Callable[[Table], int]) -> Table:
    text = path.read_text(encoding="utf-8-sig")

    def records(delimiter: str) -> Iterable[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ((number, [cell.strip() for cell in cells]) for number, cells in enumerate(reader, 1))
        return (row for row in rows if any(row[1]))

    def promise(guess: tuple[str, int, list[str]]) -> tuple[int, int]:
        return fitness(Table(path, guess[2], [], np.zeros(0))), len(guess[2])

    guesses = [(mark, *row) for mark in _DELIMITERS for row in itertools.islice(records(mark), _HEADER_WITHIN)]
    if not guesses:
        raise UsageError(f"{path} is empty")
    delimiter, start, names = max(guesses, key=promise)
    body = [row for row in records(delimiter) if row[0] > start and row[1] != names and not _is_comment(row[1])]
    for number, cells in body:
        if any(cells[len(names) :]):
            raise UsageError(f"{path}, row {number}: it has {len(cells)} cells, and the header {len(names)}")
    table = np.full((len(body), len(names)), "", object)
    for row, (_, cells) in zip(table, body, strict=True):
        row[: len(cells)] = cells[: len(names)]
    return Table(path, names, list(table.T), np.array([number for number, _ in body], int), delimiter)


def _is_comment(cells: list[str]) -> bool:
    """A row that only begins with a spreadsheet's error, such as #N/A, is none."""
    return cells[0].startswith("#") and not any(cells[1:])


def _read_npz(path: Path) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            need = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise UsageError(f"{path} is not an archive from numpy.savez") from error
    check_ram(3 * need, f"the size of {path}")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            table = {name: values for name in arrays if np.ndim(values := arrays[name])}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{path} must hold whole arrays of numbers, with no Python objects: {error}") from error
    steps = {name: len(values) for name, values in table.items() if plain(name)[:1] in (("observation",), ("action",))}
    if len(set(steps.values())) > 1:
        lengths = ", ".join(f"{name} has {count:,}" for name, count in steps.items())
        raise UsageError(f"the arrays in {path} need one row for each step, but {lengths}")
    count = max(steps.values() or map(len, table.values()), default=0)
    flat = columns.as_columns({name: values for name, values in table.items() if len(values) == count})
    return Table(path, list(flat), list(flat.values()), np.arange(count))
