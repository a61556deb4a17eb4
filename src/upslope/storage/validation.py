"""Holding a checkpoint's values to those that a run has of itself, so that a new field needs no new check."""

from __future__ import annotations

from typing import Any

import numpy as np

_MOST_COUNTED, _LARGEST = 2**53, 1e300  # beyond these, sums overflow


def conform(stored: Any, live: Any, name: str) -> None:
    """Raise ValueError unless `stored` has the structure and types of `live`, the state before any step.

    What is None or empty in `live` says nothing. A missing key is left to its reader.
    """
    if isinstance(live, dict) and isinstance(stored, dict):
        for key in live:
            if key in stored:
                conform(stored[key], live[key], f"{name}/{key}")
    elif isinstance(live, list) and isinstance(stored, list) and len(live) in (0, len(stored)):
        for index, part in enumerate(live):
            conform(stored[index], part, f"{name}/{index}")
    elif not _is_like(stored, live):
        raise ValueError(f"{name} is {_shown(stored)}, where something like {_shown(live)} belongs")


def conform_each(stored: Any, example: Any, name: str) -> None:
    """Likewise for a list of any length, or a dict of any keys, whose values are like `example`."""
    like = dict.fromkeys(stored, example) if isinstance(stored, dict) else [example] * len(stored)
    conform(stored, like, name)


def check_row(row: dict[str, Any]) -> None:
    """One row of a run's metrics."""
    conform_each(row, 0.0, "a row")
    if not 0 <= row["steps"] < 2**63:
        raise ValueError(f"a row cannot be at step {row['steps']}")


def _is_like(stored: Any, live: Any) -> bool:
    if live is None or (isinstance(live, dict) and stored is None):  # a part that was switched off
        return True
    if isinstance(live, np.ndarray):
        alike = isinstance(stored, np.ndarray) and stored.dtype == live.dtype
        return alike and (stored.shape == live.shape or not live.size)
    if isinstance(live, float):
        unbounded = type(stored) is float and not abs(live) < _LARGEST  # NaN stands for any float
        return unbounded or (type(stored) in (int, float) and abs(stored) < _LARGEST)
    if type(live) is int:  # one that starts at zero is a count
        return type(stored) is int and (0 <= stored < _MOST_COUNTED if live == 0 else -(2**63) <= stored < 2**64)
    return not isinstance(live, list) and type(stored) is type(live)


def _shown(value: Any) -> str:
    return f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.60}"
