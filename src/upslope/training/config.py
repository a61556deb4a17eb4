"""A run's config: every setting and option, as `resolve` decided them, and how that is written down."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

import tomli_w

from upslope.algorithms.base import Algorithm
from upslope.interfaces import Needs
from upslope.policy.origin import Origin
from upslope.registry import algorithm_class
from upslope.schedules import Schedule
from upslope.settings import disturbances
from upslope.settings.common import Settings
from upslope.settings.options import Options
from upslope.storage.migrations import FORMAT


@dataclass(frozen=True)
class Config:
    env: Any
    settings: Settings
    options: Options
    network: str = "mlp"  # or "cnn", or "custom" for the user's model
    engine: str = "compiled"
    preset: Literal["tuned", "automatic"] | None = None
    from_preset: tuple[str, ...] = ()  # the settings that it decided
    given: frozenset[str] = frozenset()  # the settings and options that the user set
    couplings: tuple[str, ...] = ()  # in words: where a setting that was given changed another
    warnings: tuple[str, ...] = ()

    @property
    def algorithm(self) -> type[Algorithm[Any]]:
        return algorithm_class(self.settings.name)

    @property
    def needs(self) -> Needs:
        return self.algorithm.needs(self.settings)

    def with_settings(self, **values: Any) -> Config:
        return replace(self, settings=self.settings.complete(**self.settings.values() | values))

    def with_options(self, **values: Any) -> Config:
        return replace(self, options=replace(self.options, **values))

    def storable(self) -> tuple[dict[str, Any], list[str]]:
        """The values that a file can hold, and the names of those that it cannot, such as a factory."""
        stored: dict[str, Any] = {"algorithm": self.settings.name}
        needed, unstored = [], Options.names(stored=False) + self.settings.names(stored=False)
        for name, value in {"env": self.env, **self.options.values(), **self.settings.values()}.items():
            plain = str(value) if isinstance(value, Schedule) else list(value) if isinstance(value, tuple) else value
            if name == "against":  # which changes nothing that is trained
                continue
            if not _is_json(plain):
                needed.append(name)
            elif name not in unstored:
                stored[name] = plain
        return stored, needed

    def origin(self) -> Origin:
        """That of a policy that this config has yet to train."""
        stored, needed = self.storable()
        names = (
            "algorithm",
            "env",
            "env_kwargs",
            "wrapper",
            "env_schedule",
            *disturbances.NAMES,
            "eval_env",
            "eval_env_kwargs",
            "max_episode_steps",
        )
        return Origin(**{name: stored[name] for name in names if name in stored}, needed_again=needed)

    def to_toml(self) -> str:
        stored, needed = self.storable()
        unset = {
            field.name for kind in (Options, type(self.settings)) for field in kind.fields() if field.default is None
        }
        # TOML has no null: keyword arguments may hold one, so they go as JSON, as on the command line.
        table = {
            name: json.dumps(value) if isinstance(value, dict) else "none" if value is None else value
            for name, value in stored.items()
            if value is not None or name not in unset
        }
        return tomli_w.dumps(
            table | {"no_preset": True, "format": FORMAT} | ({"needed_again": needed} if needed else {})
        )


def _is_json(value: Any) -> bool:
    try:
        # Encoding fails on the name of a file that is not UTF-8.
        return bool(json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) == value)
    except (TypeError, ValueError):
        return False
