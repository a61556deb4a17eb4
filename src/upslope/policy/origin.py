"""Where a policy came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Origin:
    """What trained a policy, on which environment, and for how many steps. What is not known is None."""

    algorithm: str | None = None
    steps: int = 0
    env: str | None = None
    env_kwargs: dict[str, Any] | None = None
    wrapper: Sequence[str] | None = None
    env_schedule: Sequence[str] | None = None
    max_episode_steps: int | None = None
    needed_again: Sequence[str] = ()  # the options that were Python objects, which no file holds
