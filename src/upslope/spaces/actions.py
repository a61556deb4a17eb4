"""Actions as rows of numbers, and their masks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED, Array
from upslope.spaces.observation_check import Tell, refuse
from upslope.spaces.tree import Space, choices, leaves, nest, refuse_unknown

_UNBOUNDED = 2.0**53  # bounds beyond this, such as the largest float, are a way of writing infinity
_MASK_FORM = "A mask has 1 or True for each option that is allowed, and 0 or False for the rest."
ALL_FALSE = f"the action mask is all false, so no action is allowed. {_MASK_FORM}"


def to_controls(mapping: Any, raw: Any, clip: bool = True) -> Any:
    """Raw actions in the environment's units, as arrays or as tensors. The kernels do the same for one number."""
    offset, scale, low, high = mapping
    controls = offset + scale * raw
    return controls.clip(low, high) if clip else controls


def _intervals(leaf: Space) -> Iterator[tuple[float, float, float, float]]:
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
    """An action space as categorical choices followed by continuous ones (see kernels.distributions).

    `refuse` hears of a mask that can be read, but perhaps not as it was meant. If continuous ones are `squashed`,
    the network gives their log deviations too.
    """

    def __init__(self, space: Space, refuse: Tell = refuse, squashed: bool = False) -> None:
        self.space, self._refuse, self.squashed = space, refuse, squashed
        refuse_unknown(space, "action")
        parts = [leaf.space for leaf in leaves(space)]
        options = [choice for leaf in parts for choice in choices(leaf)]
        intervals = [interval for leaf in parts for interval in _intervals(leaf)]
        if not options and not intervals:
            raise UsageError(f"the action space {space} is empty")
        self.sizes = np.array([n for n, _ in options], np.int64)
        self.n_logits, self.n_continuous = int(self.sizes.sum()), len(intervals)
        self.n_outputs, self.size = self.n_logits + self.n_continuous * (1 + squashed), len(options) + self.n_continuous
        columns = [(first, 1, first, first + n - 1) for n, first in options] + intervals
        self.mapping = np.array(columns, np.float64).T.copy()
        self.spans, cursors = [], {False: 0, True: len(options)}  # where each leaf lies in a row of controls
        for leaf in parts:
            start = cursors[real := isinstance(leaf, spaces.Box)]
            cursors[real] += math.prod(leaf.shape or ())
            self.spans.append(slice(start, cursors[real]))
        self._starts = np.cumsum(self.sizes) - self.sizes

    def suited_head(self) -> str:
        """The head besides the plain one that can give these actions, if there is one."""
        if not self.n_logits and np.abs(self.raw_bounds()).max() < 1.5:
            return SQUASHED
        return Q_VALUES if self.size == len(self.sizes) == 1 else PLAIN

    def raw_bounds(self) -> Array:
        """(2, continuous actions): the least and the greatest raw action that is not clipped."""
        offset, scale, *bounds = self.mapping[:, len(self.sizes) :]
        raw: Array = (np.array(bounds) - offset) / np.where(scale > 0, scale, 1)
        return raw.astype(np.float32)

    def rest(self) -> Array:
        """The controls of no action: the first option of each choice, and otherwise the number nearest to zero."""
        low, high = self.mapping[2:]
        return np.asarray(np.where(np.arange(self.size) < len(self.sizes), low, np.clip(0.0, low, high)))

    def ranges(self) -> Array | None:
        """Of each control, with 0 for a choice. None unless there are continuous ones, all with finite bounds."""
        low, high = self.mapping[2:]
        if not self.n_continuous or (low <= -_UNBOUNDED).any() or (high >= _UNBOUNDED).any():
            return None
        return np.where(np.arange(self.size) < len(self.sizes), 0, high - low)

    def inverse_ranges(self) -> Array | None:
        """What turns a control's change into a share of its range."""
        ranges = self.ranges()
        return None if ranges is None else np.divide(1, ranges, out=np.zeros(self.size), where=ranges > 0)

    def limited_steps(self, share: float) -> Array:
        """The most that each control may change under a rate limit, with room for the rounding of floats."""
        boxes = [(leaf.space, span) for leaf, span in zip(leaves(self.space), self.spans, strict=True)]
        boxes = [(space, span) for space, span in boxes if isinstance(space, spaces.Box)]
        if (ranges := self.ranges()) is None or any(space.dtype.kind != "f" for space, _ in boxes):
            raise UsageError(f"rate_limit needs continuous actions with finite bounds, not {self.space}")
        steps, sizes = np.full(self.size, np.inf), np.abs(self.mapping[2:]).max(0)
        for space, span in boxes:
            rounding = 4 * float(max(np.finfo(space.dtype).eps, np.finfo(np.float32).eps)) * sizes[span]
            if (too_fine := (share * ranges[span] < 2 * rounding) & (ranges[span] > 0)).any():
                where = space.low.ravel()[too_fine][0], space.high.ravel()[too_fine][0]
                raise UsageError("rate_limit is too small for float32 to keep, between {:g} and {:g}".format(*where))
            steps[span] = np.maximum(share * ranges[span] - rounding, 0)
        return steps

    def decoder(self, batch: int | None = None) -> Callable[[Array], Any]:
        """A function from a row of controls to a member of the space, or from `batch` rows to a batch."""
        found = leaves(self.space)
        each = [self._leaf_decoder(leaf.space, span, batch) for leaf, span in zip(found, self.spans, strict=True)]
        return (lambda row: nest(self.space, (decode(row) for decode in each))) if found[0].path else each[0]

    def _leaf_decoder(self, space: Any, span: slice, batch: int | None) -> Callable[[Array], Any]:
        if isinstance(space, spaces.Discrete) and not batch:
            return lambda row: int(row[span.start])
        part: Any = (slice(None), span) if batch else span
        shape, dtype = (batch, *space.shape) if batch else space.shape, space.dtype
        if dtype.kind != "f":
            return lambda row: np.rint(row[part]).astype(dtype).reshape(shape)
        if space.shape == (self.size,):  # the usual Box: the row as it stands, at half the cost
            return lambda row: row.astype(dtype)
        return lambda row: row[part].astype(dtype).reshape(shape)

    def each_decoder(self) -> Callable[[Array], Sequence[Any]]:
        """A function from rows of controls to an action for each, of the type that `space.sample()` gives."""
        if self.space.shape or isinstance(self.space, spaces.Discrete):
            return self.decoder(batch=-1)
        decode = self.decoder()
        return lambda rows: [decode(row) for row in rows]

    def allowed(self, action: Array, mask: Array) -> bool:
        return bool(mask[self._starts + action[: len(self.sizes)].astype(int)].all())

    def write_mask(self, mask: Any, row: Array) -> None:
        if not self.write_flags(mask, row):
            raise UsageError(ALL_FALSE)

    def write_flags(self, mask: Any, row: Array) -> bool:
        """Take one flag per option, flat or nested as the space is. Says whether they allow any action."""
        flags = _flags(mask, self.space)
        if len(flags) != self.n_logits:
            raise UsageError(f"an action mask for {self.space} needs {self.n_logits} flags, not {len(flags)}")
        row[:] = flags
        if flags.dtype != bool and np.count_nonzero(row != flags):
            self._check_odd(flags)
        if len(self.sizes) == 1:  # the usual case, at a fraction of the cost
            return bool(np.count_nonzero(row))
        return not len(row) or bool(np.logical_or.reduceat(row, self._starts).all())

    def _check_odd(self, flags: Array) -> None:
        if flags.dtype.kind not in "iufO" or not all(flag is None or 0 <= flag < math.inf for flag in flags):
            advice = "For one that is added to logits, pass mask == 0."
            raise UsageError(f"{flags.tolist()!r:.200} is not an action mask. {_MASK_FORM} {advice}")
        if flags.dtype.kind != "O":
            message = f"the action mask {flags.tolist()!r:.200} holds numbers other than 0 and 1. {_MASK_FORM}"
            self._refuse("mask", f"{message} If they are counts, pass mask != 0.", "numbers")


def _flags(mask: Any, space: Space) -> Array:
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        mask = tuple(_flags(mask.get(key), part) for key, part in space.spaces.items())
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        inner = space.spaces if isinstance(space, spaces.Tuple) else [space] * len(mask)
        return np.concatenate([_flags(part, within) for part, within in zip(mask, inner, strict=False)])
    return np.zeros(0, bool) if mask is None else np.asarray(mask).ravel()
