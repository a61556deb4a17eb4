"""Whether observations keep to their declared space, and survive being rounded to float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.spaces.images import is_image
from upslope.spaces.tree import Leaf, Space, leaves, parts

Tell: TypeAlias = Callable[[str, str, str], None]  # takes a kind of finding, its message, and what it is about

_SLACK = 0.02  # of a range: no harm comes of a slight overshoot
_LENIENT_SLACK = 3  # in use, sensors are noisy too, and only the wrong units are worth a warning
_GRAIN = 16 * float(np.finfo(np.float32).eps)  # a feature that moves by less, for its size, takes only a few values
_ENOUGH, _LARGE = 64, 1e5
_TINY = 1e-11  # about where the normaliser takes a feature for a constant


class CheckError(UsageError):
    """A check's refusal, which stays bad usage however late in a run it comes."""


def ignore(kind: str, message: str, about: str) -> None:
    pass


def refuse(kind: str, message: str, about: str) -> None:
    raise CheckError(message)


def check_array(leaf: Leaf, value: Array, shape: tuple[int, ...], refuse: Tell) -> None:
    """Refuse a `value` that flattening would scramble, or that would change as an image or as categories."""
    name, axes = leaf.name("observation"), [[n for n in each if n != 1] for each in (value.shape, shape)]
    if len(axes[0]) > 1 and axes[0] != axes[1]:
        message = (
            f"{name} has the shape {value.shape}, but its space declares {shape}, so its numbers would be read in"
            " the wrong places. Transpose or reshape it, or correct the space."
        )
        refuse("observation", message, f"{name} shape")
    if value.dtype != np.uint8 and is_image(leaf.space):
        low, high = value.min(), value.max()
        if not -1 < low <= high < 256 or (high <= 1 and (value % 1).any()):
            message = (
                f"{name} holds {value.dtype} from {low:.4g} to {high:.4g}, but its space declares whole numbers"
                " from 0 to 255, so the image would be garbled. Scale it to uint8, or correct the space."
            )
            refuse("observation", message, f"{name} values")
    if isinstance(leaf.space, spaces.MultiDiscrete) and value.dtype.kind == "f" and (value % 1 > 0).any():
        message = f"{name} holds {value[value % 1 > 0][0]:g}, but its space declares categories. Declare it as a Box."
        refuse("observation", message, f"{name} values")


class _Extent:
    """The least and the greatest that each number of a leaf has been."""

    def __init__(self, leaf: Leaf, lenient: bool) -> None:
        self.leaf, self.name, space = leaf, leaf.name("observation"), leaf.space
        self.size, self.whole = int(np.prod(space.shape)), space.dtype.kind != "f"
        self.single = False  # whether it comes in float32, or less
        self.least, self.most = np.full(self.size, np.inf), np.full(self.size, -np.inf)
        box = isinstance(space, spaces.Box)
        bounds = (
            (space.low, space.high) if box else (0, 1) if isinstance(space, spaces.MultiBinary) else (-np.inf, np.inf)
        )
        self.low, self.high = (np.broadcast_to(np.ravel(bound), self.size).astype(float) for bound in bounds)
        self.width = self.high - self.low
        nearer = np.minimum(abs(self.low), abs(self.high))
        if lenient:
            self.slack = _LENIENT_SLACK * self.width + 1e-6 * nearer
        else:
            scale = np.where(np.isfinite(self.width), self.width, 1 + nearer)
            self.slack = np.zeros(self.size) if self.whole else _SLACK * scale + 1e-6 * nearer

    def at(self, index: int) -> str:
        place = ", ".join(map(str, np.unravel_index(index, self.leaf.space.shape))) if self.size > 1 else ""
        return f"{self.name}[{place}]" if place else self.name


class ObservationCheck:
    """Sees observations, one or `batch` at a time. What cannot be read at all is left for `Observations` to refuse."""

    def __init__(self, space: Space, tell: Tell, batch: int | None = None, lenient: bool = False) -> None:
        self._space, self._tell, self._batch, self._seen = space, tell, batch, 0
        self._nested = parts(space) is not None
        numeric = (leaf for leaf in leaves(space) if isinstance(leaf.space, spaces.Box | spaces.MultiBinary))
        with np.errstate(all="ignore"):  # a bound may be the largest float
            self._extents = [_Extent(leaf, lenient) for leaf in numeric if not is_image(leaf.space)]

    def see(self, obs: Any) -> None:
        try:
            if self._nested:
                self._see_keys(self._space, obs, ())
            for extent in self._extents:
                value = np.asarray(extent.leaf.pick(obs))
                rows = value.reshape(self._batch or 1, extent.size)
                np.fmin(extent.least, rows.min(0) if self._batch else rows[0], out=extent.least)
                np.fmax(extent.most, rows.max(0) if self._batch else rows[0], out=extent.most)
                extent.single = value.dtype.kind == "f" and value.itemsize <= 4
                if extent.whole and value.dtype.kind == "f" and (fractions := value[value % 1 > 0]).size:
                    message = f"{extent.name} holds {fractions[0]:g}, but its space declares whole numbers."
                    self._tell("observation", f"{message} Correct one or the other.", f"{extent.name} values")
        except (TypeError, ValueError, LookupError, RuntimeError):
            return
        self._seen += 1
        if self._seen == 1 or not self._seen % 128:
            self.check_bounds()

    def check_bounds(self) -> None:
        for extent in self._extents:
            with np.errstate(all="ignore"):
                under, over = extent.least < extent.low - extent.slack, extent.most > extent.high + extent.slack
            reached = np.where(under, extent.least, extent.most)
            for index in np.flatnonzero((under | over) & np.isfinite(reached))[:1]:
                message = (
                    f"{extent.at(index)} reached {reached[index]:.6g}, but its space declares {extent.low[index]:g}"
                    f" to {extent.high[index]:g}. Check its units and its place, or widen the space."
                )
                self._tell("observation", message, f"{extent.name} values")

    def check_precision(self, refuse: Tell) -> None:
        """With few observations a feature may not have begun to move, so only a large one is then suspect."""
        with np.errstate(all="ignore"):
            spreads = [extent.most - extent.least for extent in self._extents]
            sizes = [np.maximum(abs(extent.least), abs(extent.most)) for extent in self._extents]
        each = list(zip(self._extents, spreads, sizes, strict=True))
        lively = any((spread >= np.maximum(_TINY, _GRAIN * size)).any() for _, spread, size in each)
        for extent, spread, size in each:
            moves = np.isfinite(size) & (spread > 1e-12 * size)  # by more than the rounding of float64
            moves &= size > (_LARGE if self._seen < _ENOUGH else 0)
            moves &= (size > _LARGE) | (spread < _TINY) | (not extent.single)  # or it is the environment's own rounding
            # Beside ordinary features, these are most likely a zero or a cosine at rest, with rounding errors.
            meant = (extent.width < 1e-6) | (not lively)
            rounded, tiny = (spread < _GRAIN * size) & (meant | (size > 2)), (spread < _TINY) & meant
            for index in np.flatnonzero(moves & (rounded | tiny))[:1]:
                fix = "Subtract its usual value" if rounded[index] else "Scale it up"
                message = (
                    f"{extent.at(index)} is about {extent.most[index]:.6g} but moves by only {spread[index]:.3g}. The"
                    f" network works in float32, whose precision would lose that. {fix} in the environment."
                )
                refuse("precision", message, extent.name)

    def _see_keys(self, space: Space, obs: Any, path: tuple[Any, ...]) -> None:
        if (inner := parts(space)) is None:
            return
        name = Leaf(space, path).name("observation")
        if extra := [key for key in (obs if isinstance(obs, dict) else range(len(obs))) if key not in inner]:
            message = f"{name}[{extra[0]!r}] is not in the observation space, so the policy never sees it. Declare it."
            self._tell("observation", message, f"{name} keys")
        for key, part in inner.items():
            self._see_keys(part, obs[key], (*path, key))
