"""The names of an exported graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable

from gymnasium import spaces

from upslope.errors import UsageError
from upslope.spaces.tree import Leaf, Space, leaves

MASK = "action_mask"


def _dotted(*keys: object) -> str:
    return ".".join(map(str, keys))


def outputs(action_space: Space) -> dict[str, Leaf]:
    """`action`, or for nested spaces `action.move`, `action.0` and so on."""
    return _named(action_space, lambda leaf: _dotted("action", *leaf.path))


def inputs(observation_space: Space) -> dict[str, Leaf]:
    """A Dict's own keys, joined by dots where it nests; otherwise `observation`, `observation.0` and so on."""

    def name(leaf: Leaf) -> str:
        own = _dotted(*leaf.path)
        free = isinstance(observation_space, spaces.Dict) and own.split(".")[0] not in ("", "action", MASK)
        return own if free else _dotted("observation", *leaf.path)

    return _named(observation_space, name)


def _named(space: Space, name: Callable[[Leaf], str]) -> dict[str, Leaf]:
    named = {name(leaf): leaf for leaf in leaves(space)}
    if len(named) < len(leaves(space)):
        raise UsageError(f"two keys of {space} give the same name once joined by dots: rename one")
    return named
