"""Where each algorithm's two classes live. They load on first use, so that `upslope --help` needs no Numba."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

from upslope.settings.common import Settings
from upslope.settings.fields import choice, read_as

if TYPE_CHECKING:
    from upslope.algorithms.base import Algorithm

ALGORITHMS = {
    "a2c": ("upslope.settings.a2c:A2C", "upslope.algorithms.a2c:A2CAlgorithm"),
    "ppo": ("upslope.settings.ppo:PPO", "upslope.algorithms.ppo:PPOAlgorithm"),
    "es": ("upslope.settings.es:ES", "upslope.algorithms.es:ESAlgorithm"),
    "sac": ("upslope.settings.sac:SAC", "upslope.algorithms.sac:SACAlgorithm"),
    "dqn": ("upslope.settings.dqn:DQN", "upslope.algorithms.dqn:DQNAlgorithm"),
}


def _classes(name: Any) -> tuple[str, str]:
    return ALGORITHMS[read_as("algorithm", choice(*ALGORITHMS), name)]


def settings_class(name: Any) -> type[Settings]:
    kind: type[Settings] = pkgutil.resolve_name(_classes(name)[0])
    return kind


def algorithm_class(name: str) -> type[Algorithm[Any]]:
    kind: type[Algorithm[Any]] = pkgutil.resolve_name(_classes(name)[1])
    return kind


def owners(setting: str) -> list[str]:
    """The algorithms that have a setting of this name."""
    return [name for name in ALGORITHMS if setting in settings_class(name).names(stored=True)]
