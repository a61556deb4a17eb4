"""Putting a log's rows in the order they were taken, and finding where its episodes begin."""

from __future__ import annotations

import logging
import re

import numpy as np

from upslope.imitation.table import Table, bare
from upslope.interfaces import Array

log = logging.getLogger("upslope")

# What a column's name says of it, once its punctuation and a plural's s are gone.
_EPISODE = "(episode|eps?|trajectory|trajectorie|traj|rollout)"
_NUMBER = "(id|index|idx|number|num|no|nr)"
_KINDS = {
    "episode": f"{_EPISODE}{_NUMBER}?",
    "stream": f"(env|environment|agent){_NUMBER}",
    "end": f"(is|next|timelimit|{_EPISODE})?(done|terminated|termination|terminal|truncated|truncation|timeout)(flag)?"
    f"|(is|{_EPISODE})(last|end|over)|(last|final)step|endofepisode|term|trunc",
    "start": f"(is|{_EPISODE})(first|start|begin)|(is)?(new|startof)episode|isepisodestart|first(step)?|(is)?reset",
    "step": f"({_EPISODE}|time|global)?step{_NUMBER}?|frame{_NUMBER}|t",
    "time": "(date)?time(stamp)?(utc)?|date",
}
MARKS = ("episode", "end", "start")
_SURELY_FLAGS = ("done", "terminated", "truncated")
_THOUSANDS = re.compile(r"\d{1,3}([,.'\s]\d{3})*")


def squeezed(name: str) -> str:
    return "".join(bare(name)).removesuffix("s")


def kind(name: str) -> str | None:
    word = squeezed(name)
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, word)), None)


def arrange(table: Table, taken: list[int]) -> tuple[Array, Array]:
    """The order of the rows, and in that order whether each begins an episode. `taken` columns mean something else."""
    named: dict[str | None, list[int]] = {each: [] for each in (*_KINDS, None)}
    for column in sorted(set(range(len(table.names))) - set(taken)):
        named[kind(table.names[column])].append(column)
    ends, firsts = _flags(table, named["end"]), _flags(table, named["start"]) | table.starts
    if table.starts.any():  # the file's shape has said it all
        named["episode"] = named["stream"] = named["step"] = named["time"] = []
    # An `eps` of 0.3 is a rate of exploration.
    named["episode"] = [column for column in named["episode"] if not (np.modf(_counts(table, column))[0] > 0).any()]
    labels = [_labels(table, column) for column in named["episode"] + named["stream"]]
    groups = np.unique(np.transpose(labels), axis=0, return_inverse=True)[1].ravel() if labels else np.zeros(len(ends))
    order = np.argsort(groups, kind="stable")
    inside = np.diff(groups[order]) == 0  # whether a row and the next are of one group
    steps = next((found for column in named["step"] if (found := _counter(table, column, groups)) is not None), None)

    if steps is not None and (by_step := _sorted_by(steps, groups)) is not None:
        if (by_step != order).any():
            log.info("Putting the rows of %s in the order of their steps", table.path)
        order = by_step
    elif _newest_first(table, named, steps, order, inside, ends, firsts):
        log.info("Reading %s from the bottom up, since its newest row comes first", table.path)
        order = len(order) - 1 - np.argsort(groups[::-1], kind="stable")
    if named["episode"] and steps is None and not (ends.any() or firsts.any()):
        _check_reuse(table, named["episode"][0], groups)

    starts = firsts[order] | np.append(True, ~inside)
    if steps is not None:
        starts[1:] |= np.diff(steps[order]) <= 0
    ends = ends[order]
    # Some trainers store `done` with the first step of the next episode.
    late = ends.sum() > 1 and starts[ends].all() and not np.append(starts[1:], True)[ends].all()
    if not late:
        starts[1:] |= ends[:-1]
    return order, starts


def _flags(table: Table, chosen: list[int]) -> Array:
    """Whether any is raised. A `timeout` in seconds, or a port's `terminal`, is no flag."""
    raised = np.zeros(len(table.rows), bool)
    for column in chosen:
        values, blank = table.values(column), table.cells[column].astype(str) == ""
        wrong = ~np.isin(values, (0, 1)) & ~blank
        if squeezed(table.names[column]) in _SURELY_FLAGS or wrong.sum() <= (~blank).sum() / 2:
            for row in np.flatnonzero(np.isnan(values) & ~blank)[:1]:
                table.refuse(row, column, "is not a flag: write 0 or 1, or true or false")
            raised |= (values != 0) & ~blank
    return raised


def _counts(table: Table, column: int) -> Array:
    """As numbers, where the 1,000 after 999 is a thousand."""
    cells = table.cells[column]
    if cells.dtype.kind == "O" and all(map(_THOUSANDS.fullmatch, cells)) and any(map(str.isdecimal, cells)):
        return np.array([re.sub(r"\D", "", cell) for cell in cells], float)
    return table.values(column)


def _labels(table: Table, column: int) -> Array:
    """Numbers as they are, and names by their first row. An empty cell goes with the one above it."""
    cells = table.cells[column].astype(str)
    above = np.maximum.accumulate(np.arange(len(cells)) * (cells != ""))
    if (np.abs(values := _counts(table, column)[above]) < 2**53).all():
        return values
    _, first, codes = np.unique(cells[above], return_index=True, return_inverse=True)
    return np.asarray(first[codes], float)


def _sorted_by(steps: Array, groups: Array) -> Array | None:
    """None if a step comes twice in a group, which then holds several episodes."""
    order = np.lexsort((steps, groups))
    return None if ((np.diff(steps[order]) == 0) & (np.diff(groups[order]) == 0)).any() else order


def _counter(table: Table, column: int, groups: Array) -> Array | None:
    """The column, if it counts in even strides. A `t` may be a temperature, and a `step` the stage of a recipe."""
    values = _counts(table, column)
    if not np.isfinite(values).all():
        return None
    order = _sorted_by(values, groups)
    order = np.argsort(groups, kind="stable") if order is None else order
    strides = np.abs(np.diff(values[order]))[np.diff(groups[order]) == 0]
    if not strides.size or not (usual := np.quantile(strides, 0.25, method="lower")):
        return None
    if np.isclose(strides, usual, rtol=1e-3, atol=0).mean() < 0.5:
        return None
    if squeezed(table.names[column]) == "t" and values.min() not in (0, usual) and not (strides == usual).all():
        return None
    return values


def _newest_first(
    table: Table,
    named: dict[str | None, list[int]],
    steps: Array | None,
    order: Array,
    inside: Array,
    ends: Array,
    firsts: Array,
) -> bool:
    """By the best evidence that there is: the steps, a clock, the flags, and last the episodes' numbers."""
    clocks = [steps] if steps is not None else [_times(table, column) for column in named["time"]]
    for clock in clocks:
        before, after = clock[order][:-1][inside], clock[order][1:][inside]
        ups, downs = (after > before).sum(), (after < before).sum()
        if max(ups, downs) > (1 if steps is not None else 2) * min(ups, downs):
            return bool(downs > ups)
    if not named["episode"]:
        backward = (ends[0] and not ends[-1]) or (firsts[-1] and not firsts[0])
        marks = ends if ends[0] else firsts
        if backward and marks.sum() > 2 and not (marks[1:] & marks[:-1]).any():
            column = named["end" if ends[0] else "start"][0]
            problem = (
                "makes an episode of one step, so the log may run newest first: add a step column, or drop the row"
            )
            table.refuse(0 if ends[0] else len(ends) - 1, column, problem)
        return False
    top, bottom = order[np.append(True, ~inside)], order[np.append(~inside, True)]
    numbers = np.diff(_counts(table, named["episode"][0]))
    falling = (numbers < 0).any() and (numbers <= 0).all()
    if votes := int(ends[top].sum() + firsts[bottom].sum() - ends[bottom].sum() - firsts[top].sum()):
        return votes > 0 and not (numbers > 0).sum() > (numbers < 0).sum()
    return bool(falling)


def _times(table: Table, column: int) -> Array:
    """Something that mostly rises with the time. A date's numbers do so in any of their usual orders."""
    if np.isfinite(values := table.values(column)).all():
        return values
    cells = table.cells[column].astype(str).tolist()
    return np.array(["".join(part.zfill(9) for part in re.findall(r"\d+", cell)) for cell in cells], object)


def _check_reuse(table: Table, column: int, groups: Array) -> None:
    """Rows that alternate are interleaved. Long stretches under one number might as well be two sessions."""
    tops = np.flatnonzero(np.diff(groups, prepend=-1))
    again = np.setdiff1d(tops, np.unique(groups, return_index=True)[1])
    if again.size and (np.diff(tops, append=len(groups)) == 1).mean() < 0.25:
        table.refuse(
            again[0], column, "came before, and may go on or be a new episode: add a step or done column, or renumber"
        )
