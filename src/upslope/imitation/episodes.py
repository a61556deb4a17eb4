"""Putting a log's rows in the order they were taken, and finding where its episodes begin."""

from __future__ import annotations

import logging
import re

import numpy as np

from upslope.imitation import clocks, marks
from upslope.imitation.table import Table
from upslope.interfaces import Array

log = logging.getLogger("upslope")

_COUNTDOWN = re.compile("left|remain|until|countdown|togo|deadline|due")
_INDEX = re.compile(r"|unnamed0|id|index|idx|row|n|no|nr")

Named = dict[str | None, list[int]]  # the columns of each kind


def arrange(table: Table, taken: list[int], strict: bool) -> tuple[Array, Array]:
    """The order of the rows, and in that order whether each begins an episode.

    `taken` columns mean something else. If `strict`, a column that may or may not be a mark is refused.
    """
    named: Named = {each: [] for each in (*marks.KINDS, None)}
    for column in sorted(set(range(len(table.names))) - set(taken)):
        kind = marks.kind(table.names[column])
        if kind in ("end", "not end", "start") or not table.starts.any():  # else the file's shape has said it all
            named[kind].append(column)
    numbers = marks.episode_columns(table, named, strict)
    lasts, firsts = (
        marks.flags(table, [column for kind in kinds for column in named[kind]], strict and not numbers)
        for kinds in (marks.ENDS, marks.STARTS)
    )
    ended, begun = (np.any([np.zeros(len(table.rows), bool), *each.values()], axis=0) for each in (lasts, firsts))
    keys = numbers + named["stream"]
    groups = marks.groups(table, keys)
    counters = ((column, _counter(table, column, groups)) for column in named["step"])
    counter, steps = next((each for each in counters if each[1] is not None), (0, None))
    times = _clocks(table, named) if steps is None else []

    backward = _falls([steps], groups, 1) if steps is not None else _falls([clock for clock, _ in times], groups, 2)
    if backward is None:
        backward = _ends_first(table, numbers, groups, lasts, firsts, ended, begun)
        if strict and not (backward or numbers or lasts or firsts):
            _check_index(table, named[None])
    if backward:
        groups = marks.groups(table, keys, backward)
    order = _order(table, groups, steps, times, backward)
    if numbers and steps is None and not (lasts or firsts):
        _check_reuse(table, numbers[-1], groups)

    starts = (begun | table.starts)[order] | np.append(True, np.diff(groups[order]) != 0)
    used = [*keys, *firsts]
    if steps is not None and (again := (np.diff(steps[order]) <= 0) & ~starts[1:]).any():
        starts[1:] |= again
        used.append(counter)
    ended = ended[order]
    # Some trainers store `done` with the first step of the next episode.
    late = ended.sum() > 1 and starts[ended].all() and not np.append(starts[1:], True)[ended].all()
    if not late:
        starts[1:] |= ended[:-1]
        used += lasts
    for column in named["time"]:  # a simulator's own clock starts again with each episode
        values = table.values(column)[order]
        if not starts[1:].any() and (again := (values[1:] == values.min()) & (values[:-1] > values[1:])).any():
            starts[1:] |= again
            used.append(column)
    if strict and not starts[1:].any() and not (used or table.starts.any()):
        marks.check_unmarked(table, named[None])
    _report(table, int(starts.sum()), used)
    return order, starts


def _report(table: Table, count: int, used: list[int]) -> None:
    names = " and ".join(repr(table.names[column].strip()) for column in used)
    how = ["the arrays' shapes or lengths"] * bool(table.starts.any())
    how += [f"column{'s' * (len(used) > 1)} {names}"] * bool(used)
    found = f" by {' and '.join(how)}" if how else ", since no column such as episode, done or step divides them"
    log.info(
        "%s has %s steps: %s episode%s%s", table.path, f"{len(table.rows):,}", f"{count:,}", "s" * (count > 1), found
    )


def _order(table: Table, groups: Array, steps: Array | None, times: list[tuple[Array, bool]], backward: bool) -> Array:
    order = len(groups) - 1 - np.argsort(groups[::-1], kind="stable") if backward else np.argsort(groups, kind="stable")
    key = steps if steps is not None else _disordered(times, groups)
    if key is not None and (by_key := _sorted_by(key, groups)) is not None and (by_key != order).any():
        log.info("Putting the rows of %s in the order of their %s", table.path, "times" if steps is None else "steps")
        return by_key
    if backward:
        log.info("Reading %s from the bottom up, since its newest row comes first", table.path)
    return order


def _sorted_by(steps: Array, groups: Array) -> Array | None:
    """None if a step comes twice in a group, which then holds several episodes."""
    order = np.lexsort((steps, groups))
    return None if ((np.diff(steps[order]) == 0) & (np.diff(groups[order]) == 0)).any() else order


def _counter(table: Table, column: int, groups: Array) -> Array | None:
    """The column, if it counts in even strides. A `t` may be a temperature, and a `step` the stage of a recipe."""
    values = marks.counts(table, column)
    if not np.isfinite(values).all():
        return None
    order = _sorted_by(values, groups)
    order = np.argsort(groups, kind="stable") if order is None else order
    strides = np.abs(np.diff(values[order]))[np.diff(groups[order]) == 0]
    if not strides.size or not (usual := np.quantile(strides, 0.25, method="lower")):
        return None
    if np.isclose(strides, usual, rtol=1e-3, atol=0).mean() < 0.5:
        return None
    if marks.squeezed(table.names[column]) == "t" and values.min() not in (0, usual) and not (strides == usual).all():
        return None
    return values


def _clocks(table: Table, named: Named) -> list[tuple[Array, bool]]:
    """The columns that tell the time, the likeliest first, each with whether it is sorted as text."""
    found = []
    for column in (*named["time"], *named["step"], *named[None]):
        if _COUNTDOWN.search(marks.squeezed(table.names[column])):
            continue
        if (times := clocks.seconds(table, column)) is not None:
            text = table.cells[column].astype(str)
            found.append((times, bool((text[1:] >= text[:-1]).all() or (text[1:] <= text[:-1]).all())))
        elif column in named["time"]:
            found.append((clocks.ranks(table, column), False))
    return sorted(found, key=lambda clock: not (clock[0] > 1e7).any())  # dates before times of day


def _strides(values: Array, groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    strides: Array = np.diff(values[order])[np.diff(groups[order]) == 0]
    return strides


def _falls(columns: list[Array], groups: Array, margin: int) -> bool | None:
    """By the first that clearly rises or falls within the groups. None if there is none."""
    for values in columns:
        strides = _strides(values, groups)
        ups, downs = (strides > 0).sum(), (strides < 0).sum()
        if max(ups, downs) > margin * min(ups, downs):
            return bool(downs > ups)
    return None


def _disordered(times: list[tuple[Array, bool]], groups: Array) -> Array | None:
    """The clock, if the rows were shuffled or its dates sorted as text. Episodes may well begin on random dates."""
    for clock, as_text in times[:1]:
        if np.isfinite(clock).all() and (order := _sorted_by(clock, groups)) is not None:
            strides = _strides(clock[order], groups[order])
            even = strides.size and np.isclose(strides, np.median(strides), rtol=0.2, atol=0).mean() > 0.5
            if as_text or (even and _falls([clock], groups, 2) is None):
                return clock
    return None


def _ends_first(
    table: Table,
    numbers: list[int],
    groups: Array,
    lasts: dict[int, Array],
    firsts: dict[int, Array],
    ended: Array,
    begun: Array,
) -> bool:
    """Whether a log with no steps or clock runs newest first: by its flags, and then by the episodes' numbers."""
    if not numbers:
        backward = (ended[0] and not ended[-1]) or (begun[-1] and not begun[0])
        up, columns = (ended, lasts) if ended[0] else (begun, firsts)
        if backward and up.sum() > 2 and not (up[1:] & up[:-1]).any():
            problem = (
                "makes an episode of one step, so the log may run newest first: add a step column, or drop the row"
            )
            table.refuse(0 if ended[0] else len(ended) - 1, next(iter(columns)), problem)
        return False
    order = np.argsort(groups, kind="stable")
    apart = np.diff(groups[order]) != 0
    top, bottom = order[np.append(True, apart)], order[np.append(apart, True)]
    changes = np.diff(marks.counts(table, numbers[0]))
    if votes := int(ended[top].sum() + begun[bottom].sum() - ended[bottom].sum() - begun[top].sum()):
        return votes > 0 and not (changes > 0).sum() > (changes < 0).sum()
    return bool((changes < 0).any() and (changes <= 0).all())


def _check_index(table: Table, unknown: list[int]) -> None:
    for column in unknown if len(table.rows) > 2 else ():
        if _INDEX.fullmatch(marks.squeezed(table.names[column])) and (np.diff(marks.counts(table, column)) < 0).all():
            marks.doubt(table, column, "falls, so the log may run newest first: if it does, call the column step")


def _check_reuse(table: Table, column: int, groups: Array) -> None:
    """Rows that alternate are interleaved. Long stretches under one number might as well be two sessions."""
    tops = np.flatnonzero(np.diff(groups, prepend=-1))
    again = np.setdiff1d(tops, np.unique(groups, return_index=True)[1])
    if again.size and (np.diff(tops, append=len(groups)) == 1).mean() < 0.25:
        table.refuse(
            again[0], column, "came before, and may go on or be a new episode: add a step or done column, or renumber"
        )
