"""Layering settings (defaults, preset, config file, flags) and writing the result down."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import tomli_w

from upslope.algorithms.base import Algorithm
from upslope.errors import UsageError
from upslope.interfaces import Needs
from upslope.policy.origin import Origin
from upslope.registry import algorithm_class, owners, settings_class
from upslope.schedules import Schedule
from upslope.settings.common import Settings
from upslope.settings.config_file import read_toml
from upslope.settings.fields import boolean, read_as, refuse_unknown
from upslope.settings.options import Options
from upslope.settings.zoo.translation import SUFFIXES, read_zoo
from upslope.training.presets import preset_values


@dataclass(frozen=True)
class Config:
    env: Any
    settings: Settings
    options: Options
    preset: Literal["tuned", "automatic"] | None = None  # an automatic one is filled in once the task is known
    chosen: frozenset[str] = frozenset()  # the names that the user set, by file or by flag
    std_in_action_units: bool = False  # as a Zoo file gives log_std_init; it is converted once the task is known
    imitated: bool = False  # whether it starts from a policy that imitation made; known once that is read

    @property
    def algorithm(self) -> type[Algorithm[Any]]:
        return algorithm_class(self.settings.name)

    @property
    def needs(self) -> Needs:
        return self.algorithm.needs(self.settings)

    @property
    def memory(self) -> dict[str, Any]:
        """The settings that say what the policy remembers."""
        return {name: getattr(self.settings, name, None) for name in ("recurrent", "frame_stack", "observe_action")}

    def asks_for(self, name: str) -> bool:
        """Whether the user set this to other than its default, by name or in a settings object."""
        default = next((field.default for field in self.settings.fields() if field.name == name), None)
        return (name in self.chosen or not self.preset) and getattr(self.settings, name, None) != default

    def with_settings(self, **values: Any) -> Config:
        return replace(self, settings=replace(self.settings, **values))

    def with_options(self, **values: Any) -> Config:
        return replace(self, options=replace(self.options, **values))

    def storable(self) -> tuple[dict[str, Any], list[str]]:
        """The values that a file can hold, and the names of those that it cannot, such as a factory."""
        stored: dict[str, Any] = {"algorithm": self.settings.name}
        needed = []
        for name, value in {"env": self.env, **self.options.values(), **self.settings.values()}.items():
            plain = str(value) if isinstance(value, Schedule) else list(value) if isinstance(value, tuple) else value
            if not _is_json(plain):
                needed.append(name)
            elif name not in Options.names(stored=False):
                stored[name] = plain
        return stored, needed

    def origin(self) -> Origin:
        """That of a policy that this config has yet to train."""
        stored, needed = self.storable()
        names = "algorithm", "env", "env_kwargs", "wrapper", "env_schedule", "max_episode_steps"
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
        return tomli_w.dumps(table | {"no_preset": True} | ({"needed_again": needed} if needed else {}))


def _is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def resolve(env: Any, algorithm: str | Settings, flags: dict[str, Any]) -> Config:
    """An algorithm's name starts from its preset; a settings object stands for exactly itself."""
    flags = dict(flags)
    path = flags.pop("config", None)
    kind = type(algorithm) if isinstance(algorithm, Settings) else settings_class(algorithm)
    of_zoo = path is not None and Path(path).suffix.lower() in SUFFIXES
    wrapped = bool(flags.get("wrapper"))
    from_file = read_zoo(path, env, kind, wrapped) if of_zoo else {} if path is None else read_toml(path)
    if of_zoo and (flags.get("init") is not None or "log_std_init" in flags):
        from_file.pop("log_std_init", None)

    from_file.pop("env", None)  # a run's own config names its environment; the caller's stands
    if (written_for := settings_class(from_file.pop("algorithm", kind.name))) is not kind:
        raise UsageError(f"{path} is for {written_for.name}, not {kind.name}")
    if needed := [name for name in from_file.pop("needed_again", []) if name not in (*flags, "env")]:
        raise UsageError(f"{path} could not hold {', '.join(needed)}: pass that again")
    chosen = from_file | flags
    _check_names(from_file, kind, f" (in {path})")
    _check_names(flags, kind, "")

    no_preset = read_as("no_preset", boolean, chosen.pop("no_preset", False))
    by_name = not (no_preset or isinstance(algorithm, Settings))
    tuned = preset_values(env, kind) if by_name else {}
    values = (algorithm.values() if isinstance(algorithm, Settings) else tuned) | chosen
    options = Options(**{name: values.pop(name) for name in Options.names() if name in values})
    config = Config(
        env, kind(**values), options, "tuned" if tuned else "automatic" if by_name else None, frozenset(chosen)
    )
    return replace(config, std_in_action_units=of_zoo and "log_std_init" in from_file)


def _check_names(values: dict[str, Any], kind: type[Settings], where: str) -> None:
    known = [*kind.names(), *Options.names(), "no_preset"]
    for name in values:
        if name not in known and (others := owners(name)):
            raise UsageError(f"{name!r}{where} is a setting of {' and '.join(others)}, not of {kind.name}")
    refuse_unknown(values, known, kind.name + where)
