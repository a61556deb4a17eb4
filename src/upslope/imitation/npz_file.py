"""NumPy's archive of arrays, as a table with a row for each step."""

from __future__ import annotations

import logging
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from upslope.errors import UsageError
from upslope.evaluation.recording import columns
from upslope.imitation import marks
from upslope.imitation.table import Table, bare
from upslope.interfaces import Array
from upslope.ram import check_ram

log = logging.getLogger("upslope")

_LENGTHS = ("length", "episodelength", "episodelen", "eplength", "eplen", "trajlength", "trajlen", "seqlen")
_SIGNAL_NAMES = ("observation_names", "action_names")
_VALID = ("valid", "validmask", "mask", "attentionmask")


def read_npz(path: Path, widths: dict[tuple[str, ...], int]) -> Table:
    """`widths` has, for each name that a needed array may have, the numbers in one step of it."""
    arrays = _load(path, widths)
    needed = {name: values for name, values in arrays.items() if bare(name) in widths}
    starts = None
    if needed and all(_by_episode(values, widths[bare(name)]) for name, values in needed.items()):
        arrays, starts = _unstacked(path, arrays, needed)
        needed = {name: arrays[name] for name in needed}
    for name, values in needed.items():
        if values.ndim > 2 and math.prod(values.shape[1:]) != (width := widths[bare(name)]):
            shapes = f"(steps, {width}) or, with the other arrays alike, (episodes, steps, {width})"
            raise UsageError(f"in {path}, {name} has the shape {values.shape}, and the environment needs {shapes}")
    if len({len(values) for values in needed.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in needed.items())
        raise UsageError(f"the arrays in {path} need one row for each step, but {lengths}")
    count = max(map(len, (needed or arrays).values()), default=0)
    # A wide array that is not needed, such as the frames of a film, would take long to cut into columns.
    widest = max(1000, sum(math.prod(values.shape[1:]) for values in needed.values()))
    kept = {name: values for name, values in arrays.items() if len(values) == count and values.size <= count * widest}
    flat = columns.as_columns(kept)
    table = Table(path, list(flat), list(flat.values()), np.arange(count))
    table.starts = _listed_starts(path, arrays, count) if starts is None else starts
    return table


def _load(path: Path, widths: dict[tuple[str, ...], int]) -> dict[str, Array]:
    """Unpickling runs code, so an array of objects is never read."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            need = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise UsageError(f"{path} is not an archive from numpy.savez") from error
    check_ram(3 * need, f"the size of {path}")
    with np.load(path, allow_pickle=False) as file:
        for name in file:
            try:
                if name not in _SIGNAL_NAMES and np.ndim(values := file[name]):
                    arrays[name] = values
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                if bare(name) in widths or marks.kind(name) in marks.MARKS or "allow_pickle" not in str(error):
                    raise UsageError(
                        f"in {path}, {name} must be a whole array of numbers, with no Python objects. Join episodes of"
                        f" unlike lengths with numpy.concatenate. NumPy says: {error}"
                    ) from error
    return arrays


def _by_episode(values: Array, width: int) -> bool:
    return values.ndim > 1 and values.shape[1] > 1 and math.prod(values.shape[2:]) == width


def _is_flag(values: Array) -> bool:
    return bool((np.isin(values, (0, 1)) | (values != values)).all())


def _unstacked(path: Path, arrays: dict[str, Array], needed: dict[str, Array]) -> tuple[dict[str, Array], Array]:
    """Arrays of (episodes, steps, ...) end to end, without their padding, and where each episode starts."""
    count, length = min(values.shape[:2] for values in needed.values())
    for name, values in needed.items():  # the observations may go on to the one after the last action
        if len(values) != count or values.shape[1] > length + (bare(name)[0] != "action"):
            shapes = ", ".join(f"{name} is {values.shape}" for name, values in needed.items())
            raise UsageError(f"the arrays in {path} need the same episodes and steps, but {shapes}")
    fitting = ((count, length), (count, length + 1))
    stacked = {name: values[:, :length] for name, values in arrays.items() if values.shape[:2] in fitting}
    real, ended = np.ones((count, length), bool), np.zeros((count, length), bool)
    for name, values in arrays.items():
        if marks.squeezed(name) in _LENGTHS and values.shape == (count,) and values.dtype.kind in "iuf":
            real &= np.arange(length) < values[:, None]
    for name, values in stacked.items():
        if name not in needed and values.size == real.size and values.dtype.kind in "biuf":
            flags = values.reshape(real.shape) == 1
            if marks.squeezed(name) in _VALID and (flags[:, :-1] >= flags[:, 1:]).all():
                real &= flags
            if marks.kind(name) in ("end", "not end") or (marks.kind(name) in marks.ENDS and _is_flag(values)):
                ended |= marks.raised(name, values.reshape(real.shape)) & np.isin(values, (0, 1)).reshape(real.shape)
    # Padding follows an episode's end, and is the same to the last step. NaN needs no flag to be told from a step.
    parts = [stacked[name].reshape(count, length, -1) for name in needed]
    unknown = np.any([(part != part).all(axis=2) for part in parts], axis=0)
    same = np.all([(part == part[:, -1:]).all(axis=2) for part in parts], axis=0)
    over = ended.cumsum(axis=1) > ended
    real &= ~np.logical_and.accumulate((unknown | (over & (same | ended)))[:, ::-1], axis=1)[:, ::-1]
    if (over & real).any() and count > length:
        raise UsageError(
            f"the arrays in {path} begin with the axes ({count}, {length}), and episodes end midway along the second."
            " If those are (steps, environments), swap them; otherwise reshape them to a row for each step"
        )
    log.info("Reading %s as %s episodes of up to %s steps", path, f"{count:,}", f"{length:,}")
    return {name: values[real] for name, values in stacked.items()}, np.nonzero(real)[1] == 0


def _listed_starts(path: Path, arrays: dict[str, Array], count: int) -> Array:
    """From an array with an entry for each episode: its length, its first row, or its end."""
    starts = np.zeros(count + 1, bool)
    for name, values in arrays.items():
        kind = "length" if marks.squeezed(name) in _LENGTHS else marks.kind(name)
        if kind not in ("length", "start", "end") or len(values) == count or not len(values):
            continue
        if values.ndim == 1 and values.dtype.kind in "iu":
            rows = values.cumsum() if kind == "length" else values + (kind == "end" and values[-1] == count - 1)
            if (rows[1:] > rows[:-1]).all() and rows[0] >= 0 and rows[-1] <= count:
                starts[rows] = True
                continue
        if kind != "length":
            raise UsageError(f"in {path}, {name} needs one row for each step: it has {len(values):,}, of {count:,}")
    return starts[:-1]
