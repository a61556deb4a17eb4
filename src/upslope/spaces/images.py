"""Which spaces are images."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from upslope.spaces.tree import Space

_SMALLEST_IMAGE = 36


def image_layout(shape: tuple[int, ...]) -> list[int]:
    """The axes of an image with height and width last. A short last axis holds the colours."""
    axes = list(range(len(shape)))
    return [*axes[:-3], axes[-1], *axes[-3:-1]] if len(shape) > 2 and shape[-1] < _SMALLEST_IMAGE else axes


def is_image(space: Space) -> bool:
    """Bytes over their whole range, large enough for the Nature CNN. A small integer grid is no image."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4):
        return False
    sides = [space.shape[axis] for axis in image_layout(space.shape)[-2:]]
    return min(sides) >= _SMALLEST_IMAGE and space.high.item(0) == 255
