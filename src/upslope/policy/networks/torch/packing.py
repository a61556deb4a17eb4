"""Rows that mix images and numbers, as bytes: one for a pixel, and four for anything else."""

from __future__ import annotations

import numpy as np
import torch

from upslope.interfaces import Array
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations


class Packing:
    """A rollout of A2C or PPO takes this form in memory, from a worker and on a GPU."""

    def __init__(self, observations: Observations) -> None:
        self._spans, self._images = observations.spans, [is_image(leaf.space) for leaf in observations.leaves]
        self._widths = [
            (span.stop - span.start) * (1 if image else 4)
            for span, image in zip(self._spans, self._images, strict=True)
        ]
        self.width = sum(self._widths)

    def pack(self, rows: Array, out: Array) -> None:
        each = zip(self._spans, self._images, strict=True)
        parts = [rows[:, span] if image else rows[:, span].view(np.uint8) for span, image in each]
        np.concatenate(parts, 1, out=out, casting="unsafe")

    def unpack(self, packed: torch.Tensor) -> torch.Tensor:
        each = zip(packed.split(self._widths, 1), self._images, strict=True)
        # Four bytes can be seen as a float only where they are aligned, as in a flat copy.
        parts = [x if image else x.flatten().clone().view(torch.float32).view(len(x), -1) for x, image in each]
        return torch.cat([part.float() for part in parts], 1)

    def rows(self, packed: Array) -> Array:
        return self.unpack(torch.from_numpy(packed)).numpy()
