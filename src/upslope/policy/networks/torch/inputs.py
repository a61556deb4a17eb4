"""Giving a module its observations in the space's own shapes."""

from __future__ import annotations

import math
from typing import Any

import torch
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.spaces.images import is_image
from upslope.spaces.tree import Space, choices, leaves, nest


def unflatten(space: Space, raw: torch.Tensor, scaled: torch.Tensor) -> Any:
    """A batch of flat rows as dicts and tuples of tensors. `scaled` is `raw`, normalised if that was asked.

    Images stay uint8 and categories become int64; everything else is float32.
    """
    found = [leaf.space for leaf in leaves(space)]
    sizes = list(map(_width, found))
    pieces = raw.split(sizes, 1)
    return nest(space, map(_unflatten_leaf, found, pieces, pieces if scaled is raw else scaled.split(sizes, 1)))


def _width(leaf: Space) -> int:
    """As `spaces.flatdim`, which PyTorch's exporter cannot trace."""
    one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
    return sum(n for n, _ in choices(leaf)) if one_hot else math.prod(leaf.shape or ())


def _unflatten_leaf(space: Space, raw: torch.Tensor, scaled: torch.Tensor) -> torch.Tensor:
    shape = (raw.shape[0], *(space.shape or ()))
    if isinstance(space, spaces.Discrete):
        return raw.argmax(1) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        ones = zip(raw.split(space.nvec.ravel().tolist(), 1), space.start.ravel().tolist(), strict=True)
        return torch.stack([part.argmax(1) + first for part, first in ones], 1).view(shape)
    if is_image(space) and scaled is raw:
        return raw.to(torch.uint8).reshape(shape)
    return (scaled if isinstance(space, spaces.Box) else raw).float().reshape(shape)


def flatten_leaf(leaf: Space, x: torch.Tensor) -> torch.Tensor:
    """A batch from one simple space as float rows, with categories one-hot."""
    x = x.reshape(x.shape[0], -1)
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return x.float()
    options = choices(leaf)
    return torch.cat(
        [x[:, i, None] == torch.arange(first, first + n, device=x.device) for i, (n, first) in enumerate(options)], 1
    ).float()


def split_outputs(result: Any, rows: int, width: int, need_value: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """A module's (logits or means, value), checked, since a wrong shape would broadcast silently."""
    outputs, value = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    if not isinstance(outputs, torch.Tensor) or outputs.shape != (rows, width):
        found = tuple(outputs.shape) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
        raise UsageError(
            f"the model must return (logits or means, value), the first of shape ({rows}, {width}), not {found}"
        )
    if not need_value:
        return outputs, outputs.new_zeros(rows)
    if not isinstance(value, torch.Tensor) or value.shape not in ((rows,), (rows, 1)):
        found = tuple(value.shape) if isinstance(value, torch.Tensor) else "missing"
        raise UsageError(f"the model must return (logits or means, value), the value of shape ({rows},); it is {found}")
    return outputs, value.reshape(rows)
