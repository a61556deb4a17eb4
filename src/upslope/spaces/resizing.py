"""The spaces of a policy with entities, for another number of rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.spaces.actions import Actions
from upslope.spaces.entities import MOST_FEATURES, Entities
from upslope.spaces.observations import Observations
from upslope.spaces.tree import LONGEST_SEQUENCE, Space, choices, leaves, parts


def size_of(entities: Entities) -> int:
    """The rows of a Box; or of a Sequence, those that an action can point at."""
    return entities.layout.pointed if entities.leaf.is_sequence else entities.layout.rows


def resized_spaces(
    entities: Entities, observations: Observations, actions: Actions, rows: int
) -> tuple[tuple[Space, Space], dict[str, Any]]:
    """The two spaces, and the description of the entities in them. Further options stay after the rows'."""
    layout, more = entities.layout, rows - size_of(entities)
    if entities.leaf.is_sequence and not layout.pointed:
        raise UsageError(f"this policy takes a Sequence of any length up to {LONGEST_SEQUENCE} as it is")
    least = 1 + (size_of(entities) - layout.pointed) * bool(layout.pointed)
    most = (
        LONGEST_SEQUENCE if entities.leaf.is_sequence else (MOST_FEATURES - entities.context_size) // entities.row_size
    )
    if not least <= rows <= most:
        raise UsageError(f"this policy takes from {least} to {most:,} rows, not {rows:,}")

    observed: list[Space | None] = [None] * len(observations.leaves)
    for index, (leaf, span) in enumerate(zip(observations.leaves, observations.spans, strict=True)):
        if (index == entities.index and not leaf.is_sequence) or span.start <= layout.flags < span.stop:
            observed[index] = _longer(leaf.space, more)
    acted: list[Space | None] = []
    counts = (len(choices(leaf.space)) for leaf in leaves(actions.space))
    for leaf, (start, stop) in zip(
        leaves(actions.space), itertools.pairwise(itertools.accumulate(counts, initial=0)), strict=True
    ):
        points = entities.choice is not None and start <= entities.choice < stop
        acted.append(_with_more_options(leaf.space, (entities.choice or 0) - start, more) if points else None)
    described = entities.describe() | {"pointed": layout.pointed and layout.pointed + more}
    return (_replaced(observations.space, iter(observed)), _replaced(actions.space, iter(acted))), described


def _longer(space: Any, more: int) -> Space:
    shape = (space.shape[0] + more, *space.shape[1:])
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(shape[0] if isinstance(space.n, int) else shape)
    return spaces.Box(np.resize(space.low.min(0), shape), np.resize(space.high.max(0), shape), dtype=space.dtype)


def _with_more_options(space: Any, choice: int, more: int) -> Space:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n) + more, start=int(space.start))
    counts = space.nvec.astype(np.int64)
    counts.flat[choice] += more
    return spaces.MultiDiscrete(counts, dtype=space.dtype, start=space.start)


def _replaced(space: Space, new: Iterator[Space | None]) -> Space:
    """`new` has for each leaf its replacement, if any."""
    if (inner := parts(space)) is None:
        return space if (other := next(new)) is None else other
    each = [(key, _replaced(part, new)) for key, part in inner.items()]
    return spaces.Dict(each) if isinstance(space, spaces.Dict) else spaces.Tuple(part for _, part in each)
