"""Recorded episodes, read back as observations and actions of a task's spaces."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.evaluation.recording import columns
from upslope.imitation import episodes, marks
from upslope.imitation.csv_file import read_csv
from upslope.imitation.npz_file import read_npz
from upslope.imitation.table import Table, bare
from upslope.interfaces import Array
from upslope.ram import check_ram
from upslope.spaces.actions import Actions
from upslope.spaces.masks import KEYS
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf, Space, choices

log = logging.getLogger("upslope")

_UNREAD = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"), "a spreadsheet workbook, which")
_UNREAD |= dict.fromkeys(
    (".parquet", ".feather", ".h5", ".hdf5", ".json", ".jsonl", ".mat", ".npy"), "in a format that"
)
SUFFIXES = (".csv", ".tsv", ".txt", ".npz", *_UNREAD)
BOUNDS_CHECK = "log-bounds"


class Recording(NamedTuple):
    """Steps in the order they were taken."""

    obs: Array  # (steps, D), flat as a policy sees them
    masks: Array  # (steps, L) or (steps, 0)
    controls: Array  # (steps, A)
    starts: Array  # (steps,): whether an episode begins here


def _spellings(space: Space, root: str, names: list[str] | None) -> list[tuple[Leaf, list[list[str]]]]:
    """For each leaf, and each of its numbers, the names that its column may have. A Dict's key may stand alone."""
    found, named = [], columns.named(space, root, names)
    for name, leaf in columns.fields(space, root).items():
        stems = [name, name.removeprefix(f"{root}.")] if isinstance(space, spaces.Dict) else [name]
        count = math.prod(leaf.space.shape)
        endings = [["", ".0"]] if count == 1 else [[f".{i}"] for i in range(count)]
        numbers = [[stem + ending for stem in stems for ending in own] for own in endings]
        for spellings, column in zip(numbers, named.get(name, ()), strict=False):
            spellings[:0] = columns.as_text(column), column.removeprefix(f"{root}.")
        found.append((leaf, numbers))
    return found


def read(
    path: Path,
    observation_space: Space,
    action_space: Space,
    skip_check: Collection[str] = (),
    names: Mapping[str, list[str] | None] | None = None,
) -> Recording:
    """`names` are a task's. An archive has whole arrays, and so no use for them."""
    names = names if names and path.suffix.lower() != ".npz" else {}
    seen = _spellings(observation_space, "observation", names.get("observation"))
    done = _spellings(action_space, "action", names.get("action"))
    wanted = [spellings for _, numbers in seen + done for spellings in numbers]
    table = _table(path, wanted)
    places = _places(table, wanted)
    if not len(table.rows):
        raise UsageError(f"{path} has a header and no steps")
    _keep_first_controller(table)
    check_ram(24 * len(table.rows) * (Observations(observation_space).size + len(places)), f"the size of {path}")
    values, actions = table.numbers(places), Actions(action_space)
    parts: list[Array] = []
    at = 0
    for index, (leaf, numbers) in enumerate(seen + done):
        parts.append(values[:, at : at + len(numbers)])
        _check_choices(table, leaf, parts[-1], places[at:])
        if isinstance(leaf.space, spaces.Box) and BOUNDS_CHECK not in skip_check:
            _check_bounds(table, leaf.space, parts[-1], places[at:], acted=index >= len(seen))
        at += len(numbers)
    obs = np.hstack([_flat(leaf, part) for (leaf, _), part in zip(seen, parts, strict=False)]).astype(np.float32)
    controls = np.zeros((len(obs), actions.size))
    for span, part in zip(actions.spans, parts[len(seen) :], strict=True):
        controls[:, span] = part
    low, high = actions.mapping[2:]
    if beyond := int((np.abs(controls - controls.clip(low, high)) > 1e-6 * np.abs(controls)).any(axis=1).sum()):
        log.info("Clipping the action to its bounds in %d rows of %s, as a policy's is clipped", beyond, path)
    order, starts = episodes.arrange(table, places, marks.CHECK not in skip_check)
    return Recording(obs[order], _masks(table, actions)[order], controls.clip(low, high)[order], starts)


def _table(path: Path, wanted: list[list[str]]) -> Table:
    if what := _UNREAD.get(path.suffix.lower()):
        raise UsageError(f"{path} is {what} upslope does not read: save the log as CSV")
    try:
        if path.suffix.lower() != ".npz":
            return read_csv(path, wanted)
        # An array may hold one column, or all that are numbered under one name.
        widths = {bare(name): 1 for names in wanted for name in names}
        for stem, _, index in (name.rpartition(".") for names in wanted for name in names):
            if index.isdecimal():
                widths[bare(stem)] = int(index) + 1
        return read_npz(path, widths)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _places(table: Table, wanted: list[list[str]]) -> list[int]:
    found = [table.find(*names) for names in wanted]
    if missing := [names[0] for names, place in zip(wanted, found, strict=True) if place is None]:
        has = _listed([f"{name!r:.40}" for name in table.names])
        raise UsageError(f"{table.path} has no column {_listed(missing)}. Its columns are {has}.")
    places = [place for place in found if place is not None]
    if twice := [place for place, count in Counter(places).items() if count > 1]:
        both = " and ".join(names[0] for names, place in zip(wanted, places, strict=True) if place == twice[0])
        raise UsageError(f"in {table.path}, {table.names[twice[0]]!r} could be {both}: name its columns so")
    taken = set(places)
    for names in wanted:  # a log of a larger space would fit, and mean something else
        stem, _, index = names[0].rpartition(".")
        after = f"{stem}.{int(index) + 1}" if index.isdecimal() else f"{names[0]}.1"
        if extra := set(table.places(after)) - taken:
            raise UsageError(f"{table.path} has a column {table.names[min(extra)]!r}, which the environment has not")
    return places


def _keep_first_controller(table: Table) -> None:
    """`upslope eval --against` records several."""
    if (column := table.find("controller")) is not None and len(set(names := table.cells[column])) > 1:
        table.keep(names == names[0])
        kept = f"{str(names[0])!r}, in {len(table.rows):,} of {len(names):,} rows"
        log.warning("%s holds several controllers. Learning from the first: %s.", table.path, kept)


def _check_choices(table: Table, leaf: Leaf, values: Array, places: list[int]) -> None:
    for column, place, (count, first) in zip(values.T, places, choices(leaf.space), strict=False):
        for row in np.flatnonzero((column != np.rint(column)) | (column < first) | (column >= first + count))[:1]:
            table.refuse(row, place, f"is not a whole number from {first} to {first + count - 1}")


def _check_bounds(table: Table, space: spaces.Box, values: Array, places: list[int], acted: bool) -> None:
    """Refuse numbers in other units. Noise may carry an action a little over, and many observations overstep."""
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    with np.errstate(over="ignore"):
        width = high - low
    # With one bound there is no width, so the column's own size stands in.
    width = np.where(width < 2.0**53, width, np.abs(values).max(axis=0))
    excess = np.maximum(low - values, values - high)
    far, over = excess > width, excess > width / 100
    wrong = far | (over & (over.mean(axis=0) > 1 / 3)) if acted else far & (far.mean(axis=0) > 1 / 2)
    for row, index in np.argwhere(wrong)[:1].tolist():
        count = f"{over[:, index].sum():,} of {len(values):,} rows"
        table.refuse(
            row,
            places[index],
            f"is outside the environment's range of {low[index]:g} to {high[index]:g} ({count} are). Is it in other"
            f" units, such as percent for a share? Convert it, or if it is right pass --skip-check {BOUNDS_CHECK}",
        )


def _flat(leaf: Leaf, values: Array) -> Array:
    if not isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
        return values
    options = zip(values.T, choices(leaf.space), strict=True)
    return np.hstack([column[:, None] == np.arange(first, first + count) for column, (count, first) in options])


def _masks(table: Table, actions: Actions) -> Array:
    stems = (*KEYS, "mask", *(f"info.{key}" for key in KEYS))
    wanted = [list(names) for names in zip(*(columns.numbered(x, [actions.n_logits]) for x in stems), strict=True)]
    if not any(table.places(*names) for names in wanted):
        return np.ones((len(table.rows), 0), bool)
    flags: Array = table.numbers(_places(table, wanted)) != 0
    return flags
