"""Fast, repeatable A2C, PPO, SAC, DQN and evolution strategies for Gymnasium environments."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from upslope.errors import RunError, UsageError
from upslope.settings import A2C, DQN, ES, PPO, SAC

if TYPE_CHECKING:
    from upslope.api import resume, train, tune
    from upslope.envs.native.env import NativeEnv
    from upslope.evaluation.evaluate import Evaluation, evaluate
    from upslope.imitation.run import imitate
    from upslope.policy.policy import Policy, load
    from upslope.policy.sb3 import from_sb3
    from upslope.training.presets import preset
    from upslope.training.run import Run

__version__ = "0.1.0"
__all__ = [
    "A2C",
    "DQN",
    "ES",
    "PPO",
    "SAC",
    "Evaluation",
    "NativeEnv",
    "Policy",
    "Run",
    "RunError",
    "UsageError",
    "evaluate",
    "from_sb3",
    "imitate",
    "load",
    "preset",
    "resume",
    "train",
    "tune",
]

# These bring in Numba, so they load on first use and `upslope --help` stays instant.
_HOMES = {
    "Evaluation": "evaluation.evaluate",
    "NativeEnv": "envs.native.env",
    "Policy": "policy.policy",
    "Run": "training.run",
    "evaluate": "evaluation.evaluate",
    "imitate": "imitation.run",
    "from_sb3": "policy.sb3",
    "load": "policy.policy",
    "preset": "training.presets",
    "resume": "api",
    "train": "api",
    "tune": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'upslope' has no attribute {name!r}")
        return getattr(importlib.import_module(f"upslope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
