"""Spaces as JSON, for a policy file."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.interfaces import Array
from upslope.spaces.tree import Space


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
