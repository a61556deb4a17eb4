"""The names that an action mask goes by, and masks that are part of the observation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from upslope.interfaces import Array
from upslope.spaces.actions import Actions
from upslope.spaces.tree import Leaf, Space, leaves, parts

KEYS = ("action_mask", "action_masks")  # in an info, in a Dict observation, or as an attribute


def named_masks(space: Space, path: tuple[Any, ...] = ()) -> list[Leaf]:
    """The parts of an observation, at any depth, that have a mask's name."""
    inner = parts(space) or {}
    found = [Leaf(inner[key], (*path, key)) for key in KEYS if key in inner]
    return found + [mask for key in inner if key not in KEYS for mask in named_masks(inner[key], (*path, key))]


def observed_mask(space: Space, actions: Actions) -> Leaf | None:
    """The part of an observation that has one flag for each option of the actions, unless several may be meant."""
    fitting = [
        mask
        for mask in named_masks(space)
        if 0 < sum(math.prod(leaf.space.shape) for leaf in leaves(mask.space)) == actions.n_logits
    ]
    return fitting[0] if fitting and (len(fitting) == 1 or len(fitting[0].path) == 1) else None


def widened(masks: Sequence[Array]) -> list[Array]:
    """Those from before an environment first offered one are empty, and allowed everything."""
    width = max(mask.shape[-1] for mask in masks)
    return [mask if mask.shape[-1] == width else np.ones((*mask.shape[:-1], width), bool) for mask in masks]
