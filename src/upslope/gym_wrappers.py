"""Looking through Gymnasium's wrappers."""

from __future__ import annotations

from typing import Any

import gymnasium

# Wrappers that change what a controller sees or how it acts, and leave rewards and endings alone.
PREPROCESSING = (gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.wrappers.FrameStackObservation)


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, then the environment."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def preprocessing(env: Any) -> list[str]:
    """The class names of an environment's observation and action wrappers."""
    return [type(layer).__name__ for layer in layers(env) if isinstance(layer, PREPROCESSING)]
