"""The names of an exported graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.spaces.tree import Leaf, Space, choices, leaves

MASK, STATE, NEXT_STATE, VALID = "action_mask", "state", "next_state", "valid"


def _dotted(*keys: object) -> str:
    return ".".join(map(str, keys))


def outputs(action_space: Space) -> dict[str, Leaf]:
    """`action`, or for nested spaces `action.move`, `action.0` and so on."""
    return _named(action_space, lambda leaf: _dotted("action", *leaf.path))


def output_names(policy: PolicyCore) -> list[str]:
    return [*outputs(policy.action_space), *[NEXT_STATE] * policy.has_memory, VALID]


def no_choices(policy: PolicyCore) -> list[float]:
    """What each choice is when its mask allows nothing: one below its first option, or if need be one past its last."""
    return [
        float(first - 1 if first > np.iinfo(leaf.space.dtype).min else first + count)
        for leaf in leaves(policy.action_space)
        for count, first in choices(leaf.space)
    ]


def state_sizes(policy: PolicyCore) -> list[int]:
    """The state's parts: the GRU's; then 1 once an episode is under way, the last inputs and the last action;
    then under a rate limit, how far each continuous action stands from rest.
    """
    stacked = [1, policy.inputs.size, policy.frame_stack.action_size] if policy.frame_stack else [0, 0, 0]
    return [policy.network.recurrent, *stacked, policy.actions.n_continuous * bool(policy.rate_limit)]


def limits(policy: PolicyCore) -> Array:
    """For each continuous action under a rate limit: its rest, its largest step, and its bounds."""
    actions = policy.actions
    return np.array([actions.rest(), policy.limited_steps, *actions.mapping[2:]])[:, len(actions.sizes) :]


def inputs(policy: PolicyCore) -> dict[str, Leaf]:
    """A Dict's own keys, joined by dots where it nests; otherwise `observation`, `observation.0` and so on."""
    observation_space = policy.observation_space
    taken = ("", "action", MASK, VALID, *((STATE, NEXT_STATE) if policy.has_memory else ()))

    def name(leaf: Leaf) -> str:
        own = _dotted(*leaf.path)
        free = isinstance(observation_space, spaces.Dict) and own.split(".")[0] not in taken
        return own if free else _dotted("observation", *leaf.path)

    return _named(observation_space, name)


def _named(space: Space, name: Callable[[Leaf], str]) -> dict[str, Leaf]:
    named = {name(leaf): leaf for leaf in leaves(space)}
    if len(named) < len(leaves(space)):
        raise UsageError(f"two keys of {space} give the same name once joined by dots: rename one")
    return named
