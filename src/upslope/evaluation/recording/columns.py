"""The names under which a recording holds observations and actions."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upslope.interfaces import Array
from upslope.spaces.names import by_leaf, distinct
from upslope.spaces.tree import Leaf, Space, leaves

MASK = "action_mask"
# Where a spreadsheet would see a formula, a number or a date begin. Some split cells at semicolons, quoted or not.
_NOT_TEXT = re.compile(r"""^(?=[\s"]*[-=+@\d])|(?<=;)(?=[\s"]*[-=+@])""")


def as_text(cell: str) -> str:
    """For a CSV file."""
    return _NOT_TEXT.sub("'", cell)


def fields(space: Space, root: str) -> dict[str, Leaf]:
    """`root`, or for nested spaces `root.key`, `root.0` and so on."""
    found = leaves(space)
    return dict(zip(distinct(".".join(map(str, (root, *leaf.path))) for leaf in found), found, strict=True))


def numbered(name: str, shape: Any) -> list[str]:
    """The columns of one field. An array's numbers are counted in row order."""
    count = math.prod(shape)
    return [name] if count == 1 else [f"{name}.{i}" for i in range(count)]


def named(space: Space, root: str, names: Sequence[str] | None) -> dict[str, list[str]]:
    """The columns of each field whose numbers have names."""
    each = zip(fields(space, root), by_leaf(space, names), strict=True)
    return {field: [f"{root}.{name}" for name in own] for field, own in each if own}


def as_columns(table: dict[str, Array], given: Mapping[str, list[str]] | None = None) -> dict[str, Array]:
    """A table of fields, each with a row for each step, as columns of single numbers. `given` is `named`."""
    each = ((given or {}).get(name) or numbered(name, values.shape[1:]) for name, values in table.items())
    names = distinct(column for own in each for column in own)
    flat = (values.reshape(len(values), math.prod(values.shape[1:])) for values in table.values())
    return dict(zip(names, (column for values in flat for column in np.transpose(values)), strict=True))
