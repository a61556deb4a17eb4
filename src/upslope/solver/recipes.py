"""The recipes: ways to train that fail differently."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from types import MappingProxyType
from typing import Any, NamedTuple

from upslope.envs.task import EnvSpec
from upslope.spaces.actions import Actions


class Recipe(NamedTuple):
    """recipes.toml says what each field means."""

    name: str
    algorithm: str
    family: str
    learning: float
    episodes: int = 0
    start: str | None = None
    settings: Mapping[str, Any] = MappingProxyType({})
    continuous: Mapping[str, Any] = MappingProxyType({})

    def flags(self, env: EnvSpec) -> dict[str, Any]:
        return {**self.settings, **(self.continuous if Actions(env.action_space).n_continuous else {})}


@functools.cache
def recipes() -> dict[str, Recipe]:
    tables = tomllib.loads((resources.files("upslope.solver") / "recipes.toml").read_text(encoding="utf-8"))
    return {name: Recipe(name, **{"family": table["algorithm"]} | table) for name, table in tables.items()}
