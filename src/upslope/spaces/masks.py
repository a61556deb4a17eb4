"""The names that an action mask goes by, and masks that are part of the observation."""

from __future__ import annotations

import math

from gymnasium import spaces

from upslope.spaces.actions import Actions
from upslope.spaces.tree import Space, leaves

KEYS = ("action_mask", "action_masks")  # in an info, or in a Dict observation


def named_masks(space: Space) -> list[str]:
    return [key for key in KEYS if isinstance(space, spaces.Dict) and key in space.spaces]


def observed_mask(space: Space, actions: Actions) -> str | None:
    """The key under which observations of `space` have one flag for each option of the actions, if any."""
    for key in named_masks(space):
        if 0 < actions.n_logits == sum(math.prod(leaf.space.shape) for leaf in leaves(space[key])):  # type: ignore[index]
            return key
    return None
