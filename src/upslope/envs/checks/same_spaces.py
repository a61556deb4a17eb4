"""Whether copies of an environment have the same spaces."""

from __future__ import annotations

from typing import Any

from gymnasium.spaces import Box

from upslope.envs.checks import findings
from upslope.errors import UsageError
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Space, leaves


def check_same_spaces(first: tuple[Space, Space], other: tuple[Space, Space], name: str) -> None:
    """Compare two copies' observation and action spaces. The kernels would read past rows of another size."""
    if first == other:
        return
    role, ours, theirs = ("action", first[1], other[1]) if first[1] != other[1] else ("observation", first[0], other[0])
    message = (
        f"the copies of {name} are not alike: one's {role} space is {ours}, and another's is {theirs}. One policy"
        " plays them all, so give every copy, in every process, the same spaces."
    )
    if _sizes(*first) != _sizes(*other):
        raise UsageError(message)
    if first[1] != other[1] or _layout(first[0]) != _layout(other[0]):
        findings.refuser()("copies", message, "")


def _layout(space: Space) -> list[Any]:
    """All but the bounds of a Box of observations, which are never used."""
    return [(path, leaf.shape if isinstance(leaf, Box) else leaf) for leaf, path, _ in leaves(space)]


def _sizes(observation_space: Space, action_space: Space) -> tuple[Any, ...]:
    observations, actions = Observations(observation_space), Actions(action_space)
    return observations.size, observations.dtype, actions.sizes.tolist(), actions.n_continuous
