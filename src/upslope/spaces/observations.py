"""Observations as flat rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.spaces.images import is_image
from upslope.spaces.observation_check import Tell, check_array, refuse
from upslope.spaces.tree import Leaf, Space, leaves, refuse_unknown

MOST_FEATURES = 1000  # beyond this, as in an image, no one feature says anything


def _writer(leaf: Leaf, start: int, refuse: Tell) -> Callable[[Any, Array], None]:
    """A function that flattens a member of a simple space into a row, from `start` on."""
    space, image = leaf.space, is_image(leaf.space)
    size, shape = spaces.flatdim(space), space.shape
    whole = image or isinstance(space, spaces.MultiDiscrete)
    span, flat = slice(start, start + size), None if image else (size,)

    def checked(obs: Any, count: int) -> Array:
        value = np.asarray(obs)
        numbers = value.reshape(count)
        if (value.shape != shape and value.ndim > 1) or (whole and value.dtype != space.dtype):
            check_array(leaf, value, shape, refuse)
        return numbers

    def numbers(obs: Any, row: Array) -> None:
        row[span] = obs if type(obs) is np.ndarray and obs.shape == flat else checked(obs, size)

    def category(obs: Any, row: Array) -> None:
        row[span] = 0
        row[start + options.index(np.asarray(obs).item())] = 1

    def categories(obs: Any, row: Array) -> None:
        offsets = checked(obs, len(counts)) - least
        if np.count_nonzero((offsets >= 0) & (offsets < counts)) < len(counts):  # Gymnasium lights a neighbour's place
            raise ValueError(obs)
        row[span] = 0
        row[firsts + offsets.astype(np.intp)] = 1

    if isinstance(space, spaces.Discrete):
        options = range(int(space.start), int(space.start + space.n))
        return category
    if isinstance(space, spaces.MultiDiscrete):
        least, counts = space.start.ravel().astype(np.int64), space.nvec.ravel().astype(np.int64)
        firsts = start + counts.cumsum() - counts
        return categories
    return numbers


class Observations:
    """Flattens as `gymnasium.spaces.flatten` does: boxes in row order, discrete values one-hot.

    `refuse` hears of an array that can be flattened, but not as its space says.
    """

    def __init__(self, space: Space, refuse: Tell = refuse) -> None:
        self.space = space
        refuse_unknown(space, "observation")
        self.leaves = leaves(space)
        *starts, self.size = itertools.accumulate((spaces.flatdim(leaf.space) for leaf in self.leaves), initial=0)
        self.spans = list(itertools.starmap(slice, itertools.pairwise([*starts, self.size])))  # of each leaf in a row
        self.dtype = np.uint8 if is_image(space) else np.float32
        if not self.size:
            raise UsageError(f"the observation space {space} is empty")
        self._writers = [(leaf, _writer(leaf, start, refuse)) for leaf, start in zip(self.leaves, starts, strict=True)]
        picked = self.leaves[0].path or self.leaves[0].is_sequence
        self._write = self._write_nested if picked else self._writers[0][1]
        is_flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        self.flat_shape = space.shape if is_flat else None  # that of arrays which are rows as they stand

    def write(self, obs: Any, row: Array) -> None:
        try:
            self._write(obs, row)
        except UsageError:
            raise
        except (TypeError, ValueError, LookupError) as error:
            raise UsageError(f"this observation does not fit the space {self.space}: {obs!r:.200}") from error

    def span_of(self, leaf: Leaf) -> slice:
        """Of the part with that path, or empty if there is none."""
        each = zip(self.leaves, self.spans, strict=True)
        return next((span for ours, span in each if ours.path == leaf.path), slice(0))

    def first_nonfinite(self, row: Array) -> str:
        """Such as "observation['speed'][2] is nan"."""
        index = int(np.argmin(np.isfinite(row)))
        leaf, span = next(each for each in zip(self.leaves, self.spans, strict=True) if index < each[1].stop)
        within = f"[{index - span.start}]" if span.stop - span.start > 1 else ""
        beyond = ", or too large for float32" if np.isinf(row[index]) else ""
        return f"{leaf.name('observation')}{within} is {row[index]}{beyond}"

    def _write_nested(self, obs: Any, row: Array) -> None:
        for leaf, write in self._writers:
            write(leaf.pick(obs), row)
