"""Looking through Gymnasium's wrappers."""

from __future__ import annotations

from typing import Any

import gymnasium


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, then the environment."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]
