"""The recipes: ways to train that fail differently."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from types import MappingProxyType
from typing import Any, NamedTuple

from upslope.envs.task import EnvSpec
from upslope.spaces import entities
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations
from upslope.spaces.tree import leaves

_WITH_IMAGES, _USUAL_FEATURES = 2000, 100  # times as slow, and the features from which an MLP is slower


class Recipe(NamedTuple):
    """recipes.toml says what each field means."""

    name: str
    algorithm: str
    family: str
    learning: float
    episodes: int = 0
    start: str | None = None
    entities: bool = False
    settings: Mapping[str, Any] = MappingProxyType({})
    continuous: Mapping[str, Any] = MappingProxyType({})

    def learning_seconds(self, env: EnvSpec) -> float:
        """A first guess, for each step."""
        if any(is_image(leaf.space) for leaf in leaves(env.observation_space)):
            return 1e-6 * self.learning * _WITH_IMAGES
        return 1e-6 * self.learning * max(Observations(env.observation_space).size / _USUAL_FEATURES, 1)

    def flags(self, env: EnvSpec) -> dict[str, Any]:
        flags = {**self.settings, **(self.continuous if Actions(env.action_space).n_continuous else {})}
        return flags | ({"entities": suggested_entities(env)} if self.entities else {})


def suggested_entities(env: EnvSpec) -> str | bool | None:
    leaf = entities.suggested(env.observation_space, env.action_space)
    return entities.key_of(leaf) if leaf else None


@functools.cache
def recipes() -> dict[str, Recipe]:
    tables = tomllib.loads((resources.files("upslope.solver") / "recipes.toml").read_text(encoding="utf-8"))
    return {name: Recipe(name, **{"family": table["algorithm"]} | table) for name, table in tables.items()}
