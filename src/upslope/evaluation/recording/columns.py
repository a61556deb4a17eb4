"""The names under which a recording holds observations and actions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from upslope.interfaces import Array
from upslope.spaces.tree import Leaf, Space, leaves

MASK = "action_mask"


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


def fields(space: Space, root: str) -> dict[str, Leaf]:
    """`root`, or for nested spaces `root.key`, `root.0` and so on."""
    found = leaves(space)
    return dict(zip(distinct(".".join(map(str, (root, *leaf.path))) for leaf in found), found, strict=True))


def numbered(name: str, shape: Any) -> list[str]:
    """The columns of one field. An array's numbers are counted in row order."""
    count = math.prod(shape)
    return [name] if count == 1 else [f"{name}.{i}" for i in range(count)]


def as_columns(table: dict[str, Array]) -> dict[str, Array]:
    """A table of fields, each with a row for each step, as columns of single numbers."""
    names = distinct(column for name, values in table.items() for column in numbered(name, values.shape[1:]))
    flat = (values.reshape(len(values), math.prod(values.shape[1:])) for values in table.values())
    return dict(zip(names, (column for values in flat for column in np.transpose(values)), strict=True))
