"""The columns that tell a log's episodes apart: their numbers, and flags at their ends."""

from __future__ import annotations

import re
from typing import NoReturn

import numpy as np

from upslope.errors import UsageError
from upslope.imitation.table import Table, bare
from upslope.interfaces import Array

CHECK = "log-episodes"

# What a column's name says of it, once its punctuation and a plural's s are gone.
_EPISODE = "(episode|epi|eps?|trajectory|trajectorie|traj|rollout)"
_RUN = (
    "(run|trial|game|session|match|round|attempt|sim|simulation|experiment|scenario|demo|demonstration|seq|sequence"
    "|batch|epoch|iteration|lap|trip|flight|race|seed|replicate|replication|rep)"
)
_NUMBER = "(id|index|idx|number|num|no|nr|count|counter|cnt|name|key|uid|uuid|i|n)"
_BEFORE = "(n|i|num|current|cur|global|total|env)"
_EITHER = f"({_EPISODE}|{_RUN})"
_ENDED = "(done|terminated|termination|terminal|truncated|truncation|timeout)"
_OVER = "(last|end|ended|over|finish|finished|complete|completed|final)"
_KINDS = {
    "episode": f"{_BEFORE}?{_EPISODE}{_NUMBER}?",
    "stream": f"(env|environment|agent){_NUMBER}",
    "end": f"(is|next|timelimit|{_EITHER})?{_ENDED}(flag)?|is(last|end|over)|(is)?{_EITHER}{_OVER}(flag)?"
    f"|(is)?(last|final)step|endof{_EITHER}|term|trunc",
    "start": f"(is|{_EITHER})(first|start|begin)|(is)?(new|startof){_EITHER}|isepisodestart|first(step)?|(is)?reset",
    "not end": f"(is|next)?(not|non)({_ENDED}|{_OVER})(flag)?",
    "step": f"({_EITHER}|time|global)?step{_NUMBER}?|frame{_NUMBER}|t",
    "time": "(sim|wall|elapsed|date|local|utc)?time(stamp)?(utc|m?|sec)|date|clock|elapsed|second|datum|(uhr)?zeit",
    # These often mean something else, so their content must agree.
    "maybe episode": f"{_BEFORE}?{_RUN}{_NUMBER}?",
    "maybe end": f"(is|has)?{_OVER}(flag)?",
    "maybe start": "(start|begin|restart)(flag)?",
    "maybe not end": "continue|cont|ongoing",
}
KINDS = tuple(_KINDS)
ENDS = ("end", "not end", "maybe end", "maybe not end")
STARTS = ("start", "maybe start")
MARKS = ("episode", "maybe episode", *ENDS, *STARTS)
_SURELY_FLAGS = ("done", "terminated", "truncated", "notdone")
_THOUSANDS = re.compile(r"\d{1,3}([,.'\s]\d{3})*")
_NO_MARK = re.compile("reward|return|score|info|mask|observation|action|year|month|week|day|hour|minute|^r$")


def squeezed(name: str) -> str:
    return "".join(bare(name)).removesuffix("s")


def kind(name: str) -> str | None:
    word = squeezed(name)
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, word)), None)


def raised(name: str, values: Array) -> Array:
    """A `not_done` is raised where it is 0."""
    flags: Array = values == 0 if "not" in (kind(name) or "") else np.nan_to_num(values) != 0
    return flags


def doubt(table: Table, column: int, problem: str) -> NoReturn:
    raise UsageError(
        f"in {table.path}, the column {table.names[column].strip()!r} {problem}. If it has nothing to do with"
        f" episodes or their order, delete it or pass --skip-check {CHECK}"
    )


def flags(table: Table, chosen: list[int], strict: bool) -> dict[int, Array]:
    """Those that are raised somewhere. A `timeout` in seconds, or a port's `terminal`, is no flag."""
    found = {}
    for column in chosen:
        name, values, blank = table.names[column], table.values(column), table.cells[column].astype(str) == ""
        wrong, maybe = ~np.isin(values, (0, 1)) & ~blank, str(kind(name)).startswith("maybe")
        if squeezed(name) not in _SURELY_FLAGS and wrong.sum() > (0 if maybe else (~blank).sum() / 2):
            continue
        for row in np.flatnonzero(np.isnan(values) & ~blank)[:1]:
            table.refuse(row, column, "is not a flag: write 0 or 1, or true or false")
        up = raised(name, values)
        if maybe and (up[1:] & up[:-1]).sum() > up.sum() / 4:
            if strict:
                doubt(table, column, "may mark episodes, but of one step: call it done, if it marks their last steps")
        elif up.any():
            found[column] = up
    return found


def counts(table: Table, column: int) -> Array:
    """As numbers, where the 1,000 after 999 is a thousand."""
    cells = table.cells[column]
    if cells.dtype.kind == "O" and all(map(_THOUSANDS.fullmatch, cells)) and any(map(str.isdecimal, cells)):
        return np.array([re.sub(r"\D", "", cell) for cell in cells], float)
    return table.values(column)


def groups(table: Table, chosen: list[int], backward: bool = False) -> Array:
    """A number for each row, which rows share if they agree in these columns."""
    if not chosen:
        return np.zeros(len(table.rows), int)
    labels = np.transpose([_labels(table, column, backward) for column in chosen])
    return np.unique(labels, axis=0, return_inverse=True)[1].ravel()


def _labels(table: Table, column: int, backward: bool) -> Array:
    """Numbers as they are, and names in the order they came. An empty cell goes with the one above it."""
    cells = table.cells[column].astype(str)
    above = np.maximum.accumulate(np.arange(len(cells)) * (cells != ""))
    if (np.abs(values := counts(table, column)[above]) < 2**53).all():
        return values
    way = -1 if backward else 1
    _, first, codes = np.unique(cells[above][::way], return_index=True, return_inverse=True)
    return np.asarray(first[codes][::way], float)


def _is_unbroken(labels: Array) -> bool:
    """Whether the rows of each label stand together."""
    return bool(np.count_nonzero(np.diff(labels)) + 1 == len(np.unique(labels)))


def episode_columns(table: Table, named: dict[str | None, list[int]], strict: bool) -> list[int]:
    """From the coarsest to the finest. A `run` may number episodes, or groups of them, or say that a pump is on."""

    def labelling(columns: list[int]) -> list[int]:  # an `eps` of 0.3 is a rate of exploration
        return [column for column in columns if not (np.modf(counts(table, column))[0] > 0).any()]

    def is_key(columns: list[int]) -> bool:
        return any(groups(table, [*columns, step]).max() + 1 == len(table.rows) for step in named["step"])

    sure = [column for column in labelling(named["episode"]) if groups(table, [column]).any()]
    found: list[int] = []
    maybe = {column: groups(table, [column]) for column in labelling(named["maybe episode"])}
    for column in sorted(maybe, key=lambda column: np.count_nonzero(np.diff(maybe[column]))):
        known = [*named["stream"], *found, *sure]
        before, after = groups(table, known), groups(table, [*known, column])
        if after.max() == before.max() or after.max() >= 0.9 * len(after) - 1:  # it adds nothing, or counts steps
            continue
        if not is_key(known) and is_key([*known, column]):
            found.append(column)
        elif sure:
            found += [column] * (_is_unbroken(maybe[column]) and not _is_unbroken(before) and not is_key(known))
        elif _is_unbroken(after[np.argsort(before, kind="stable")]):
            found.append(column)
        elif strict:
            doubt(table, column, "may number the episodes, but its values come back: if it does, call it episode")
    return found + sure


def check_unmarked(table: Table, unknown: list[int]) -> None:
    """Before a log is taken for one episode, refuse a column that looks like a mark under another name."""
    for column in unknown if len(table.rows) >= 10 else ():
        if _NO_MARK.search(squeezed(table.names[column])) or not np.isfinite(values := counts(table, column)).all():
            continue
        strides = np.diff(values)
        changes = strides[strides != 0]
        if 2 <= len(changes) <= len(strides) / 2 and ((changes == 1).all() or (changes == -1).all()):
            doubt(table, column, "may number the episodes: if it does, call it episode")
        again = values[1:] == values[0]
        if values[0] in (0, 1) and (again != (strides == 1)).all() and again.sum() >= 2 and values.max() > 2:
            doubt(table, column, "may count the steps of each episode: if it does, call it step")
        for value in (0, 1) if np.isin(values, (0, 1)).all() else ():
            up = values == value
            if (up[0] or up[-1]) and 2 <= up.sum() <= len(up) / 3 and not (up[1:] & up[:-1]).any():
                name = "is_first" if not up[-1] else "done" if value else "not_done"
                doubt(table, column, f"may mark where episodes meet: if it does, call it {name}")
