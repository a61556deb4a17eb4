"""The names that an action mask goes by, and masks that are part of the observation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from upslope.interfaces import Array
from upslope.spaces.actions import Actions
from upslope.spaces.tree import Space, leaves

KEYS = ("action_mask", "action_masks")  # in an info, or in a Dict observation


def named_masks(space: Space) -> list[str]:
    return [key for key in KEYS if isinstance(space, spaces.Dict) and key in space.spaces]


def observed_mask(space: Space, actions: Actions) -> str | None:
    """The key under which observations of `space` have one flag for each option of the actions, if any."""
    for key in named_masks(space):
        flags: int = sum(math.prod(leaf.space.shape) for leaf in leaves(space[key]))  # type: ignore[index, misc]
        if flags and flags == actions.n_logits:
            return key
    return None


def widened(masks: Sequence[Array]) -> list[Array]:
    """Those from before an environment first offered one are empty, and allowed everything."""
    width = max(mask.shape[-1] for mask in masks)
    return [mask if mask.shape[-1] == width else np.ones((*mask.shape[:-1], width), bool) for mask in masks]
