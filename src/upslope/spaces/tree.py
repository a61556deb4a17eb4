"""The one walk over nested spaces: from Dict and Tuple to their leaves, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from gymnasium import spaces

from upslope.errors import UsageError

Space: TypeAlias = spaces.Space[Any]
_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    space: Any
    path: tuple[Any, ...]  # the keys that lead to it in an observation or an action

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    def name(self, root: str) -> str:
        """Such as `observation['goal'][0]`."""
        return root + "".join(f"[{key!r}]" for key in self.path)


def parts(space: Space) -> dict[Any, Space] | None:
    """The spaces inside a Dict or a Tuple, by key or by index. None for any other space."""
    if isinstance(space, spaces.Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def leaves(space: Space, path: tuple[Any, ...] = ()) -> list[Leaf]:
    """Each space inside `space` that holds no other, in Gymnasium's order."""
    if (inner := parts(space)) is None:
        return [Leaf(space, path)]
    return [leaf for key, part in inner.items() for leaf in leaves(part, (*path, key))]


def nest(space: Space, values: Iterator[Any]) -> Any:
    """One of `values` for each leaf, in the structure of `space`."""
    if (inner := parts(space)) is None:
        return next(values)
    nested = {key: nest(part, values) for key, part in inner.items()}
    return nested if isinstance(space, spaces.Dict) else tuple(nested.values())


def refuse_unknown(space: Space, root: str) -> None:
    """`root` is "observation" or "action"."""
    for leaf in leaves(space):
        if not isinstance(leaf.space, _SIMPLE):
            fix = ""
            if type(leaf.space).__module__.startswith("gym."):
                fix = " It comes from the old gym package: import spaces from gymnasium."
            elif root == "observation" and leaf.path:
                fix = " Leave it out with gymnasium.wrappers.FilterObservation, or encode it in a wrapper."
            raise UsageError(
                f"{leaf.name(root)} is a {type(leaf.space).__name__}; upslope takes Box, Discrete, MultiDiscrete and"
                f" MultiBinary, alone or nested in Dict and Tuple.{fix}"
            )


def choices(leaf: Space) -> list[tuple[int, int]]:
    """(options, first option) for each categorical choice in a simple space."""
    if isinstance(leaf, spaces.Discrete):
        return [(int(leaf.n), int(leaf.start))]
    if isinstance(leaf, spaces.MultiDiscrete):
        return list(zip(leaf.nvec.ravel().tolist(), leaf.start.ravel().tolist(), strict=True))
    return [(2, 0)] * math.prod(leaf.shape) if isinstance(leaf, spaces.MultiBinary) else []
