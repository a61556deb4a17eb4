"""A part of the observation as a set of rows, such as jobs or vehicles, and the choice that points at one."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError, did_you_mean
from upslope.interfaces import Array, SetLayout
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.masks import KEYS, observed_mask
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf, Space, choices, leaves

MOST_FEATURES = 1_000_000  # in the whole observation
ZERO_ROWS = (
    "A row of zeros is padding, which the policy does not pick. If such a row is real, as an empty bin is, add a column"
    " of ones to the table. If its option is for something else, pad the observation into a Box with fewer rows."
)
_LEAST_POINTED = 0.9  # of the rows. The last few may stand for something else, such as a depot.


def key_of(leaf: Leaf) -> str | bool:
    """What names it in `entities`."""
    return ".".join(map(str, leaf.path)) or True


def tables(space: Space) -> list[Leaf]:
    """The parts that could be a set of rows."""
    boxes = [leaf for leaf in leaves(space) if isinstance(leaf.space, spaces.Box) and not is_image(leaf.space)]
    return [leaf for leaf in boxes if len(leaf.space.shape) == 2 and all(leaf.space.shape) and not _is_mask(leaf)]


def find(space: Space, key: str | bool | None) -> Leaf | None:
    """The part that `key` names, or with True the only one there is. A Sequence needs no naming."""
    found, sequences = tables(space), [leaf for leaf in leaves(space) if leaf.is_sequence]
    if not (key or sequences):
        return None
    named = [leaf for leaf in found if key_of(leaf) == key] if isinstance(key, str) else sequences or found
    if other := next((leaf for leaf in sequences if leaf not in named[:1]), None) if named else None:
        raise UsageError(f"a policy takes one set of rows, and {other.name('observation')} is another: join the two")
    if len(named) == 1:
        if any(is_image(leaf.space) for leaf in leaves(space)):
            raise UsageError("entities do not work beside an image: encode it in a wrapper, or pass your own model")
        return named[0]
    if wrong := [leaf for leaf in leaves(space) if isinstance(key, str) and key_of(leaf) == key]:
        raise UsageError(f"entities: {wrong[0].name('observation')} is {wrong[0].space}, not a Box of (rows, features)")
    if not found:
        raise UsageError(f"entities: there is no Box of (rows, features) in {space}")
    keys = [name for leaf in found if isinstance(name := key_of(leaf), str)]
    if not keys:
        raise UsageError(f"entities: the observation is one Box, with no key {key!r}. Pass --entities alone, or True.")
    hint = did_you_mean(key, keys) if isinstance(key, str) else ""
    raise UsageError(f"entities: name the key that holds the rows, which may be {' or '.join(keys)}.{hint}")


def pointing_choice(action_space: Space, rows: int) -> int | None:
    """Which of the action's choices has an option for each row, and at most as many others. None unless just one."""
    sizes = [
        0 if isinstance(leaf.space, spaces.MultiBinary) else count
        for leaf in leaves(action_space)
        for count, _ in choices(leaf.space)
    ]
    fitting = [index for index, count in enumerate(sizes) if _LEAST_POINTED * rows <= count <= 2 * rows]
    exact = [index for index in fitting if sizes[index] - rows in (0, 1)]
    return (exact or fitting)[0] if len(exact or fitting) == 1 else None


def suggested(observation_space: Space, action_space: Space, axis: int = 0) -> Leaf | None:
    """A table whose `axis` matches the options of an action, give or take one or two."""
    if any(is_image(leaf.space) or leaf.is_sequence for leaf in leaves(observation_space)):
        return None
    sizes = [count for leaf in leaves(action_space) for count, _ in choices(leaf.space)]
    for leaf in tables(observation_space):
        rows = leaf.space.shape[axis]
        choice = pointing_choice(action_space, rows)
        if rows > 2 and choice is not None and abs(sizes[choice] - rows) <= min(2, rows // 4):
            return leaf
    return None


def _is_mask(leaf: Leaf) -> bool:
    return not set(KEYS).isdisjoint(leaf.path)


class Entities:
    """`leaf` counts the observation's parts, and `choice` the action's: `lead` options, then `pointed` for the rows."""

    def __init__(
        self, observations: Observations, actions: Actions, leaf: int, choice: int | None, pointed: int, lead: int
    ) -> None:
        self.index, self.leaf, self.choice, self.lead = leaf, observations.leaves[leaf], choice, lead
        self.options = 0 if choice is None else int(actions.sizes[choice])
        fits = self.leaf in tables(observations.space) and {type(pointed), type(lead)} == {int}
        fits = fits and min(leaf, choice or 0, lead) >= 0
        if not (fits and (choice is not None) <= pointed <= min(self.options - lead, self.leaf.space.shape[0])):
            raise ValueError("its entities do not match its spaces")
        if observations.size > MOST_FEATURES:
            raise UsageError(f"entities take up to {MOST_FEATURES:,} numbers in all, not {observations.size:,}")
        self.span, first = observations.spans[leaf], int(actions.sizes[: choice or 0].sum()) + lead
        flags, is_other = _flags(observations, actions, first) if pointed else -1, np.ones(observations.size, bool)
        is_other[self.span] = False
        if flags >= 0:
            is_other[flags : flags + pointed] = False
        rows, width = map(int, self.leaf.space.shape)
        self.layout = SetLayout(self.span.start, rows, width, flags, np.flatnonzero(is_other), first, pointed)
        # What the network takes: each row's features; and as context the other observations, then the log of the count.
        self.row_size, self.context_size = width + (flags >= 0), len(self.layout.others) + 1
        self.size = self.row_size + self.context_size

    def describe(self) -> dict[str, Any]:
        return {"leaf": self.index, "choice": self.choice, "pointed": self.layout.pointed, "lead": self.lead}

    def padding(self, obs: Array) -> Array:
        """For flat observations, whether each row that has an option is padding."""
        rows = obs[:, self.span].reshape(len(obs), self.layout.rows, -1)
        return np.asarray(~rows[:, : self.layout.pointed].any(2))

    def allows_padding(self, obs: Array, masks: Array) -> bool:
        """Whether a mask allows an option that the policy will never take, since its row is padding and others' not."""
        if not (masks.size and self.layout.pointed):
            return False
        allowed, padding = masks[:, self.layout.first :][:, : self.layout.pointed], self.padding(obs)
        return bool(((allowed & padding).any(1) & (allowed & ~padding).any(1)).any())


def _flags(observations: Observations, actions: Actions, first: int) -> int:
    if not (mask := observed_mask(observations.space, actions)):
        return -1
    each = zip(observations.leaves, observations.spans, strict=True)
    spans = [span for leaf, span in each if leaf.path[: len(mask.path)] == mask.path]
    return int(spans[0].start + first) if spans[-1].stop - spans[0].start == actions.n_logits else -1
