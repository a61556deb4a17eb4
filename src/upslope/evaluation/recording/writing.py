"""A recording as a file: CSV, NumPy's archive, or a page."""

from __future__ import annotations

import codecs
import csv
import io
import math
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.recording import columns, page
from upslope.evaluation.recording.recorded_envs import check_size, step_size
from upslope.evaluation.scoring import Evaluation
from upslope.interfaces import Array
from upslope.spaces.names import distinct
from upslope.spaces.tree import leaves
from upslope.storage import outputs

MOST_NUMBERS = 16_000  # in an observation: about as many columns as a spreadsheet holds
_CELLS_AT_ONCE = 200_000


def prepare(path: Path, task: Task, episodes: int = 1) -> None:
    """Check what can be checked before any episode is played. `episodes` counts those of all controllers."""
    if path.suffix.lower() not in (".csv", ".npz", ".html"):
        raise UsageError(f"a recording is a .csv, an .npz or an .html file, not {path.name}")
    outputs.claim(path, "recording")
    if (size := sum(math.prod(leaf.space.shape) for leaf in leaves(task.observation_space))) > MOST_NUMBERS:
        raise UsageError(
            f"an observation of {task.name} has {size:,} numbers, and a recording takes {MOST_NUMBERS:,}: try --video"
        )
    check_size(episodes * step_size(task))


def write(path: Path, task: Task, tables: dict[str, dict[str, Array]], results: dict[str, Evaluation]) -> None:
    """`tables` has each controller's steps under its name."""
    named = columns.named(task.observation_space, "observation", task.names["observation"])
    named |= columns.named(task.action_space, "action", task.names["action"])
    if path.suffix.lower() == ".html":
        data = outputs.as_page(page.render(task.name, tables, results, named))
    elif path.suffix.lower() == ".csv":
        data = _csv(_joined(tables), named)
    else:
        data = _npz(_joined(tables) | {f"{root}_names": np.array(x) for root, x in task.names.items() if x})
    outputs.write(path, "recording", data)


def _joined(tables: dict[str, dict[str, Array]]) -> dict[str, Array]:
    counts = [len(table["step"]) for table in tables.values()]
    joined = {"controller": np.repeat(list(tables), counts)}
    examples = {name: values for table in tables.values() for name, values in table.items()}
    check_size(32 * sum(counts) * sum(values[:1].size for values in examples.values()))
    for name, example in examples.items():
        blank = np.array("", object) if example.dtype == object else np.array(np.nan)
        parts = (table.get(name, blank.repeat(len(table["step"]))) for table in tables.values())
        joined[name] = np.concatenate(list(parts))
    return joined


def _npz(table: dict[str, Array]) -> bytes:
    for name, values in table.items():
        if values.dtype == object:  # which would be pickled
            check_size(4 * len(values) * max(map(len, values)))
            table[name] = values.astype(str)
    names = distinct(re.sub(r"[/\\]", "_", name) for name in table)  # they become the names of files
    np.savez_compressed(buffer := io.BytesIO(), **dict(zip(names, table.values(), strict=True)))  # type: ignore[arg-type]
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = outputs.CHECKSUM.encode()
    return buffer.getvalue()


def _csv(table: dict[str, Array], named: dict[str, list[str]]) -> bytes:
    flat = columns.as_columns(table, named)
    # A column, since a comment line would trip most readers of CSV.
    flat["checksum"] = np.full(len(table["step"]), "", object)
    flat["checksum"][:1] = outputs.CHECKSUM
    parts = [_lines([map(columns.as_text, flat)])]
    rows = max(_CELLS_AT_ONCE // len(flat), 50)  # as text, a number takes ten times the memory
    for start in range(0, len(table["step"]), rows):
        parts.append(_lines(zip(*(_cells(values[start : start + rows]) for values in flat.values()), strict=True)))
    mark = b"" if all(part.isascii() for part in parts) else codecs.BOM_UTF8  # Excel needs it to read UTF-8
    return b"".join([mark, *parts])


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _cells(values: Array) -> list[object]:
    if values.dtype.kind in "UO":
        return list(map(columns.as_text, values.tolist()))
    if values.dtype.kind == "f":  # the shortest text that gives the same bits
        return ["" if text == "nan" else text for text in values.astype(str).tolist()]
    return [int(x) for x in values.tolist()]
