"""A name for each number of an observation or an action."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from upslope.errors import UsageError
from upslope.spaces.tree import Space, leaves


def distinct(names: Iterable[str]) -> list[str]:
    """Printable names, with a number after any that came before."""
    found: dict[str, None] = {}
    for given in names:
        name = stem = "".join(letter if letter.isprintable() else "\ufffd" for letter in given)
        copies = 1
        while name in found:
            name = f"{stem} ({(copies := copies + 1)})"
        found[name] = None
    return list(found)


def _counts(space: Space) -> list[int]:
    return [math.prod(leaf.space.shape or ()) for leaf in leaves(space)]


def fitting(space: Space, names: Any) -> list[str] | None:
    """The names, if there is one for each number. A bare number would be taken for a place, so it is no name."""
    if isinstance(names, str) or not (isinstance(names, Sequence) or getattr(names, "ndim", 0) == 1):
        return None
    are_texts = all(isinstance(name, str) and name.strip() and not name.isdecimal() for name in names)
    return distinct(names) if are_texts and len(names) == sum(_counts(space)) else None


def checked(root: str, space: Space, names: Any) -> list[str] | None:
    if names is not None and not fitting(space, names):
        raise UsageError(f"{root}_names must list {sum(_counts(space))} texts, one for each number, not {names!r:.200}")
    return fitting(space, names)


def by_leaf(space: Space, names: Any) -> list[list[str]]:
    """Each leaf's names, which are none unless they fit."""
    found, edges = fitting(space, names) or [], itertools.accumulate(_counts(space), initial=0)
    return [found[start:stop] for start, stop in itertools.pairwise(edges)]
