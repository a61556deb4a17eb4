"""Between what an environment speaks and the flat rows that networks speak."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.policy.spaces import Leaf, Space, choices, is_image, leaves

_UNBOUNDED = 2.0**53  # bounds beyond this, such as the largest float, are a way of writing infinity


def _writer(space: Any, start: int) -> Callable[[Any, Array], None]:
    """A function that flattens a member of `space` into a row, from `start` on."""
    size = spaces.flatdim(space)
    span, flat, parts = slice(start, start + size), (size,), []
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            parts.append((key, _writer(part, start)))
            start += spaces.flatdim(part)

    def nested(obs: Any, row: Array) -> None:
        for key, write in parts:
            write(obs[key], row)

    def numbers(obs: Any, row: Array) -> None:
        row[span] = obs if type(obs) is np.ndarray and obs.shape == flat else np.asarray(obs).reshape(size)

    def category(obs: Any, row: Array) -> None:
        row[span] = 0
        row[start + options.index(np.asarray(obs).item())] = 1

    def categories(obs: Any, row: Array) -> None:
        offsets = np.asarray(obs).reshape(space.shape) - space.start
        if ((offsets < 0) | (offsets >= space.nvec)).any():  # Gymnasium would light a neighbour's place
            raise ValueError(obs)
        row[span] = spaces.flatten(space, (offsets + space.start).astype(space.dtype))

    if isinstance(space, spaces.Discrete):
        options = range(int(space.start), int(space.start + space.n))
        return category
    if isinstance(space, spaces.MultiDiscrete):
        return categories
    return nested if isinstance(space, spaces.Dict | spaces.Tuple) else numbers


class Observations:
    """Flattens as `gymnasium.spaces.flatten` does: boxes in row order, discrete values one-hot."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.fields = [(name, spaces.flatdim(leaf)) for name, leaf in leaves(space, "observation")]
        self.size = sum(size for _, size in self.fields)
        self.dtype = np.uint8 if is_image(space) else np.float32
        self._write = _writer(space, 0)
        if not self.size:
            raise UsageError(f"the observation space {space} is empty")

    def write(self, obs: Any, row: Array) -> None:
        try:
            self._write(obs, row)
        except (TypeError, ValueError, LookupError) as error:
            raise UsageError(f"this observation does not fit the space {self.space}: {obs!r:.200}") from error

    def first_nonfinite(self, row: Array) -> str:
        """Such as "observation['speed'][2] is nan"."""
        index = within = int(np.argmin(np.isfinite(row)))
        for name, size in self.fields:
            if within < size:
                return f"{name}{f'[{within}]' if size > 1 else ''} is {row[index]}"
            within -= size
        raise IndexError(index)


def _intervals(leaf: Leaf) -> Iterator[tuple[float, float, float, float]]:
    """(offset, scale, low, high) for each number in a Box: -1 and 1 land on whichever bounds are finite."""
    if isinstance(leaf, spaces.Box):
        dtype: Any = leaf.dtype
        edge = min(_UNBOUNDED, float(np.finfo(dtype).max)) if dtype.kind == "f" else _UNBOUNDED
        for low, high in zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True):
            if low > -edge and high < edge:
                yield (low + high) / 2, (high - low) / 2, low, high
            else:
                offset = low + 1 if low > -edge else high - 1 if high < edge else 0
                yield offset, 1, max(low, -edge), min(high, edge)


class Actions:
    """An action space as categorical choices followed by real numbers (see kernels.distributions)."""

    def __init__(self, space: Space) -> None:
        self.space = space
        parts = [leaf for _, leaf in leaves(space, "action")]
        options = [choice for leaf in parts for choice in choices(leaf)]
        intervals = [interval for leaf in parts for interval in _intervals(leaf)]
        if not options and not intervals:
            raise UsageError(f"the action space {space} is empty")
        self.sizes = np.array([n for n, _ in options], np.int64)
        self.n_logits, self.n_reals = int(self.sizes.sum()), len(intervals)
        self.n_outputs, self.size = self.n_logits + self.n_reals, len(options) + self.n_reals
        columns = [(first, 1, first, first + n - 1) for n, first in options] + intervals
        self.mapping = np.array(columns, np.float64).T.copy()
        self.spans, cursors = [], {False: 0, True: len(options)}  # where each leaf lies in a row of controls
        for leaf in parts:
            start = cursors[real := isinstance(leaf, spaces.Box)]
            cursors[real] += math.prod(leaf.shape or ())
            self.spans.append(slice(start, cursors[real]))
        self._starts = np.cumsum(self.sizes) - self.sizes

    def decoder(self, batch: int | None = None) -> Callable[[Array], Any]:
        """A function from a row of controls to a member of the space, or from `batch` rows to a batch."""
        spans = iter(self.spans)

        def build(space: Any) -> Callable[[Array], Any]:
            if isinstance(space, spaces.Dict):
                named = {key: build(part) for key, part in space.spaces.items()}
                return lambda row: {key: decode(row) for key, decode in named.items()}
            if isinstance(space, spaces.Tuple):
                ordered = [build(part) for part in space.spaces]
                return lambda row: tuple(decode(row) for decode in ordered)
            span, shape, dtype = next(spans), space.shape, space.dtype
            if isinstance(space, spaces.Discrete) and not batch:
                return lambda row: int(row[span.start])
            part: Any = (slice(None), span) if batch else span
            shape = (batch, *shape) if batch else shape
            if dtype.kind != "f":
                return lambda row: np.rint(row[part]).astype(dtype).reshape(shape)
            if space.shape == (self.size,):  # the usual Box: the row as it stands, at half the cost
                return lambda row: row.astype(dtype)
            return lambda row: row[part].astype(dtype).reshape(shape)

        return build(self.space)

    def each_decoder(self) -> Callable[[Array], Sequence[Any]]:
        """A function from rows of controls to an action for each, of the type that `space.sample()` gives."""
        if self.space.shape or isinstance(self.space, spaces.Discrete):
            return self.decoder(batch=-1)
        decode = self.decoder()
        return lambda rows: [decode(row) for row in rows]

    def allowed(self, action: Array, mask: Array) -> bool:
        return bool(mask[self._starts + action[: len(self.sizes)].astype(int)].all())

    def write_mask(self, mask: Any, row: Array) -> None:
        """Take one flag per option: flat, or nested as the space is."""
        flags = _flags(mask, self.space)
        if len(flags) != self.n_logits:
            raise UsageError(f"an action mask for {self.space} needs {self.n_logits} flags, not {len(flags)}")
        row[:] = flags
        if len(row) and not np.logical_or.reduceat(row, self._starts).all():
            raise UsageError("the action mask is all false, so no action is allowed; allow at least one")


def _flags(mask: Any, space: Space) -> Array:
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        mask = tuple(_flags(mask.get(key), part) for key, part in space.spaces.items())
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        inner = space.spaces if isinstance(space, spaces.Tuple) else [space] * len(mask)
        return np.concatenate([_flags(part, within) for part, within in zip(mask, inner, strict=False)])
    return np.asarray([] if mask is None else mask, bool).ravel()
