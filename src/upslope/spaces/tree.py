"""The one walk over nested spaces: from Dict and Tuple to their leaves, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError

Space: TypeAlias = spaces.Space[Any]
LONGEST_SEQUENCE = 256
_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    space: Any
    path: tuple[Any, ...]  # the keys that lead to it in an observation or an action
    is_sequence: bool = False  # then `space` is its padded form: a row for each member, which ends in a 1

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return self._padded(value) if self.is_sequence else value

    def _padded(self, members: Any) -> Any:
        if getattr(members, "shape", ())[-2:] == self.space.shape:  # it is padded already, as for an export
            return members
        if len(members) > LONGEST_SEQUENCE:
            raise UsageError(
                f"{self.name('observation')} has {len(members):,} members, and a Sequence may have {LONGEST_SEQUENCE}."
                " For more, pad it with zeros into a Box, and pass --entities."
            )
        rows, count = np.zeros(self.space.shape, np.float32), len(members)
        rows[:count, :-1], rows[:count, -1] = np.reshape(members, (count, rows.shape[1] - 1)), 1
        return rows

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
    if isinstance(space, spaces.Sequence) and isinstance(member := space.feature_space, spaces.Box):
        return [Leaf(_padded_space(member), path, is_sequence=True)]
    if (inner := parts(space)) is None:
        return [Leaf(space, path)]
    return [leaf for key, part in inner.items() for leaf in leaves(part, (*path, key))]


def _padded_space(member: spaces.Box) -> spaces.Box:
    low, high = np.append(member.low, 0).clip(max=0), np.append(member.high, 1).clip(min=0)
    with np.errstate(over="ignore"):
        low, high = (np.tile(side.astype(np.float32), (LONGEST_SEQUENCE, 1)) for side in (low, high))
    return spaces.Box(low, high)


def has_sequence(space: Space) -> bool:
    return any(leaf.is_sequence for leaf in leaves(space))


def nest(space: Space, values: Iterator[Any]) -> Any:
    """One of `values` for each leaf, in the structure of `space`."""
    if (inner := parts(space)) is None:
        return next(values)
    nested = {key: nest(part, values) for key, part in inner.items()}
    return nested if isinstance(space, spaces.Dict) else tuple(nested.values())


def refuse_unknown(space: Space, root: str) -> None:
    """`root` is "observation" or "action"."""
    for leaf in leaves(space):
        if leaf.is_sequence and root == "action":
            raise UsageError(f"{leaf.name(root)} is a Sequence, and an action must have a fixed size")
        if not isinstance(leaf.space, _SIMPLE):
            fix = ""
            if type(leaf.space).__module__.startswith("gym."):
                fix = " It comes from the old gym package: import spaces from gymnasium."
            elif isinstance(leaf.space, spaces.Sequence) and root == "observation":
                fix = " A Sequence is taken as a set of rows if each member is a Box."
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
