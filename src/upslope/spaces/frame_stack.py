"""What a network sees when it looks back: the last few observations, and perhaps the actions that led to them."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.interfaces import Array
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Space, parts


def _stacked(space: Any, frames: int) -> Space:
    """Each simple space gains a first axis, oldest frame first. One with four axes lengthens its first."""
    if (inner := parts(space)) is not None:
        each = [(key, _stacked(part, frames)) for key, part in inner.items()]
        return spaces.Dict(each) if isinstance(space, spaces.Dict) else spaces.Tuple(part for _, part in each)
    shape = (frames, *space.shape) if len(space.shape) < 4 else (frames * space.shape[0], *space.shape[1:])
    if isinstance(space, spaces.Box):
        return spaces.Box(np.resize(space.low, shape), np.resize(space.high, shape), dtype=space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    options = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete(np.resize(options, shape).astype(np.int64), start=np.resize(space.start, shape))


class FrameStack:
    """Each step's input row is gathered from the last row, the new observation and the last action, side by side.

    An action appears as its choices one-hot, then its continuous parts from -1 to 1. Before an episode's start, the
    observations repeat its first, and the actions are zeros.
    """

    def __init__(self, observations: Observations, actions: Actions, frames: int, observe_action: bool) -> None:
        self.frames, self.action_size = frames, actions.n_logits + actions.n_continuous if observe_action else 0
        space = _stacked(observations.space, frames) if frames > 1 else observations.space
        spans = observations.spans
        if observe_action:
            space = spaces.Tuple([space, spaces.Box(-np.inf, np.inf, (frames, self.action_size))])
            spans = [*spans, slice(observations.size, observations.size + self.action_size)]
        self.inputs = Observations(space)

        first: list[Array] = []
        later: list[Array] = []
        for new, old in zip(spans, self.inputs.spans, strict=True):
            newest = self.inputs.size + np.arange(new.start, new.stop)
            first.append(np.tile(newest, frames))
            later += [np.arange(old.start + len(newest), old.stop), newest]
        self.first, self.later = np.concatenate(first), np.concatenate(later)
