"""Spaces as JSON, for a policy file."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.interfaces import Array
from upslope.spaces.tree import LONGEST_SEQUENCE, Space


def _bounds(values: Array) -> Any:
    """One value if all are alike, else a flat list. JSON has no infinity, so that is a string."""
    flat = values.flat[:1] if values.size and (values == values.flat[0]).all() else values.ravel()
    listed = [x if np.isfinite(x) else str(x) for x in flat.tolist()]
    return listed[0] if len(listed) == 1 else listed


class _Choices(dict[str, Any]):
    """The description of a Discrete or a MultiBinary. A policy fits any that has the same choices."""

    def __eq__(self, other: object) -> bool:
        blank = {"dtype": None}
        return isinstance(other, dict) and self | blank == other | blank

    def __ne__(self, other: object) -> bool:
        return not self == other


def _key(key: Any) -> Any:
    """A Dict's key on its way to JSON or back, where a tuple is a list."""
    return (
        tuple(map(_key, key)) if isinstance(key, tuple | list) else key.item() if isinstance(key, np.generic) else key
    )


def describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[_key(key), describe(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(part) for part in space.spaces]}
    if isinstance(space, spaces.Sequence):
        return {"type": "Sequence", "space": describe(space.feature_space), "stack": space.stack}
    if isinstance(space, spaces.Discrete):
        unusual = {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}
        return _Choices(type="Discrete", n=int(space.n), start=int(space.start), **unusual)
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
    if isinstance(space, spaces.MultiBinary):
        # Gymnasium tells MultiBinary(3) from MultiBinary([3]) by the type of `n`.
        unusual = {"dtype": "tuple"} if isinstance(space.n, tuple) and len(space.n) == 1 else {}
        return _Choices(type="MultiBinary", shape=list(space.shape), **unusual)
    assert isinstance(space, spaces.Box)
    bounds = {"low": _bounds(space.low), "high": _bounds(space.high)}
    return {"type": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}


def rebuild(description: dict[str, Any]) -> Space:
    match description:
        case {"type": "Dict", "spaces": parts}:
            return spaces.Dict([(_key(key), rebuild(part)) for key, part in parts])
        case {"type": "Tuple", "spaces": parts}:
            return spaces.Tuple(rebuild(part) for part in parts)
        case {"type": "Sequence", "space": {"type": "Box"} as member, "stack": bool(stack)}:
            return spaces.Sequence(rebuild(member), stack=stack)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"type": "MultiDiscrete", "dtype": dtype, "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, dtype=dtype, start=start)
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 and "dtype" not in description else shape)
        case {"type": "Box", "dtype": dtype, "shape": shape, "low": low, "high": high}:
            if np.dtype(dtype).kind not in "biuf" or {np.size(low), np.size(high)} - {1, math.prod(shape)}:
                raise ValueError(f"no Box of {dtype} and shape {shape} has these bounds")
            low, high = (np.resize(np.array(side, object).astype(dtype), shape) for side in (low, high))
            return spaces.Box(low, high, tuple(shape), dtype)
    raise ValueError(f"unknown space {description!r}")


def measure(description: dict[str, Any]) -> tuple[int, int]:
    """The numbers in a member of the space, and its width with each Discrete one-hot. Nothing is allocated."""
    match description:
        case {"type": "Dict" | "Tuple" as kind, "spaces": parts}:
            sizes = [measure(part[1] if kind == "Dict" else part) for part in parts]
            return sum(numbers for numbers, _ in sizes), sum(width for _, width in sizes)
        case {"type": "Sequence", "space": member}:
            return (LONGEST_SEQUENCE * (measure(member)[0] + 1),) * 2
        case {"type": "Discrete", "n": n}:
            return 1, sum(_counts([n]))
        case {"type": "MultiDiscrete", "nvec": nvec}:
            counts = _counts(np.array(nvec, object).ravel().tolist())
            return len(counts), sum(counts)
        case {"type": "MultiBinary" | "Box", "shape": shape}:
            return (math.prod(_counts(shape)),) * 2
    raise ValueError(f"unknown space {description!r}")


def _counts(values: list[Any]) -> list[int]:
    if not all(type(value) is int and value >= 0 for value in values):
        raise ValueError(f"a space cannot have the sizes {values}")
    return values
