"""Gymnasium spaces as data: their leaves, and their description in a policy file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array

Space: TypeAlias = spaces.Space[Any]
Leaf: TypeAlias = "spaces.Box | spaces.Discrete[Any] | spaces.MultiDiscrete | spaces.MultiBinary"
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SMALLEST_IMAGE = 36


def leaves(space: Space, name: str) -> Iterator[tuple[str, Leaf]]:
    """Each simple space inside `space` in Gymnasium's order, named as in `observation['goal'][0]`."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, f"{name}[{index}]")
    elif isinstance(space, _LEAVES):
        yield name, space
    else:
        fix = ""
        if type(space).__module__.startswith("gym."):
            fix = " It comes from the old gym package: import spaces from gymnasium."
        elif name.startswith("observation["):
            fix = " Leave it out with gymnasium.wrappers.FilterObservation, or encode it in a wrapper."
        raise UsageError(
            f"{name} is a {type(space).__name__}; upslope takes Box, Discrete, MultiDiscrete and MultiBinary,"
            f" alone or nested in Dict and Tuple.{fix}"
        )


def choices(leaf: Leaf) -> list[tuple[int, int]]:
    """(options, first option) for each categorical choice in a space."""
    if isinstance(leaf, spaces.Discrete):
        return [(int(leaf.n), int(leaf.start))]
    if isinstance(leaf, spaces.MultiDiscrete):
        return list(zip(leaf.nvec.ravel().tolist(), leaf.start.ravel().tolist(), strict=True))
    return [(2, 0)] * math.prod(leaf.shape) if isinstance(leaf, spaces.MultiBinary) else []


def image_layout(shape: tuple[int, ...]) -> list[int]:
    """The axes of an image with height and width last. A short last axis holds the colours."""
    axes = list(range(len(shape)))
    return [*axes[:-3], axes[-1], *axes[-3:-1]] if len(shape) > 2 and shape[-1] < _SMALLEST_IMAGE else axes


def is_image(space: Space) -> bool:
    """Bytes over their whole range, large enough for the Nature CNN. A small integer grid is no image."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4):
        return False
    sides = [space.shape[axis] for axis in image_layout(space.shape)[-2:]]
    return min(sides) >= _SMALLEST_IMAGE and space.high.item(0) == 255


def _bounds(values: Array) -> Any:
    """One value if all are alike, else a flat list. JSON has no infinity, so that is a string."""
    flat = values.flat[:1] if values.size and (values == values.flat[0]).all() else values.ravel()
    listed = [x if np.isfinite(x) else str(x) for x in flat.tolist()]
    return listed[0] if len(listed) == 1 else listed


def describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, describe(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(part) for part in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    assert isinstance(space, spaces.Box)
    bounds = {"low": _bounds(space.low), "high": _bounds(space.high)}
    return {"type": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}


def rebuild(description: dict[str, Any]) -> Space:
    match description:
        case {"type": "Dict", "spaces": parts}:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
        case {"type": "Tuple", "spaces": parts}:
            return spaces.Tuple(rebuild(part) for part in parts)
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"type": "MultiDiscrete", "dtype": dtype, "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, dtype=dtype, start=start)
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case {"type": "Box", "dtype": dtype, "shape": shape, "low": low, "high": high}:
            low, high = (np.resize(np.array(side, object).astype(dtype), shape) for side in (low, high))
            return spaces.Box(low, high, tuple(shape), dtype)
    raise ValueError(f"unknown space {description!r}")
