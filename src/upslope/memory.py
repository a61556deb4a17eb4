"""Refusing work that cannot fit, before anything is allocated."""

from __future__ import annotations

import psutil

from upslope.errors import UsageError


def check_memory(need: float, cause: str) -> None:
    have = psutil.virtual_memory().total
    if need > have:
        raise UsageError(
            f"this needs at least {need / 1e9:,.0f} GB of memory, and the machine has {have / 1e9:,.0f} GB:"
            f" lower {cause}"
        )
