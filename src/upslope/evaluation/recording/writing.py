"""A recording as a file: CSV, NumPy's archive, or a page."""

from __future__ import annotations

import csv
import io
import math
import re
from pathlib import Path

import numpy as np

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.recording import columns, page
from upslope.interfaces import Array
from upslope.spaces.tree import leaves
from upslope.storage import outputs

MOST_NUMBERS = 16_000  # in an observation: about as many columns as a spreadsheet holds
# Where a spreadsheet would see a formula, a number or a date begin. Some split cells at semicolons, quoted or not.
_NOT_TEXT = re.compile(r"""^(?=[\s"]*[-=+@\d])|(?<=;)(?=[\s"]*[-=+@])""")


def prepare(path: Path, task: Task) -> None:
    """Check what can be checked before any episode is played."""
    if path.suffix.lower() not in (".csv", ".npz", ".html"):
        raise UsageError(f"a recording is a .csv, an .npz or an .html file, not {path.name}")
    outputs.claim(path, "recording")
    if (size := sum(math.prod(leaf.space.shape) for leaf in leaves(task.observation_space))) > MOST_NUMBERS:
        raise UsageError(
            f"an observation of {task.name} has {size:,} numbers, and a recording takes {MOST_NUMBERS:,}: try --video"
        )


def write(path: Path, env: str, tables: dict[str, dict[str, Array]]) -> None:
    """`tables` has each controller's steps under its name."""
    if path.suffix.lower() == ".html":
        data = page.render(env, tables).encode(errors="replace")
    else:
        data = (_csv if path.suffix.lower() == ".csv" else _npz)(_joined(tables))
    outputs.write(path, "recording", data)


def _joined(tables: dict[str, dict[str, Array]]) -> dict[str, Array]:
    counts = [len(table["step"]) for table in tables.values()]
    joined = {"controller": np.repeat(list(tables), counts)}
    for name in dict.fromkeys(name for table in tables.values() for name in table):
        parts = (table.get(name, np.full(len(table["step"]), np.nan)) for table in tables.values())
        joined[name] = np.concatenate(list(parts))
    return joined


def _npz(table: dict[str, Array]) -> bytes:
    names = columns.distinct(re.sub(r"[/\\]", "_", name) for name in table)  # they become the names of files
    np.savez_compressed(buffer := io.BytesIO(), **dict(zip(names, table.values(), strict=True)))  # type: ignore[arg-type]
    return buffer.getvalue()


def _csv(table: dict[str, Array]) -> bytes:
    flat, text = columns.as_columns(table), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_NOT_TEXT.sub("'", name) for name in flat)
    writer.writerows(zip(*map(_cells, flat.values()), strict=True))
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _cells(values: Array) -> list[object]:
    if values.dtype.kind == "U":
        return [_NOT_TEXT.sub("'", name) for name in values.tolist()]
    if values.dtype.kind == "f":  # the shortest text that gives the same bits
        return ["" if text == "nan" else text for text in values.astype(str).tolist()]
    return [int(x) for x in values.tolist()]
