"""What the user asked for, gathered from a settings object, a config file and flags, and checked name by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from upslope.errors import UsageError
from upslope.registry import owners, settings_class
from upslope.settings.common import Settings
from upslope.settings.fields import boolean, read_as, refuse_unknown
from upslope.settings.options import Options
from upslope.settings.zoo.translation import SUFFIXES, read_zoo
from upslope.storage.run_folder import read_config
from upslope.training.presets import tuned_preset


@dataclass(frozen=True)
class Request:
    env: Any
    kind: type[Settings]
    options: Options
    given: dict[str, Any]  # settings that the user set one by one
    pinned: dict[str, Any]  # those of a complete set, which replaces the preset: a stored config, say
    chosen: frozenset[str]  # the settings and options that count as the user's own choices
    use_preset: bool
    log_std_in_action_units: bool = False  # as a Zoo file pins it

    @property
    def max_episode_steps(self) -> int | None:
        """No preset has one, so it is known before the environment is made."""
        limit: int | None = (self.pinned | self.given).get("max_episode_steps")
        return limit

    def with_options(self, **values: Any) -> Request:
        return replace(self, options=replace(self.options, **values))


def read_request(env: Any, algorithm: str | Settings, flags: Mapping[str, Any]) -> Request:
    """`flags` are the keywords of `upslope.train`. They override the config file, and that a settings object."""
    flags = dict(flags)
    path = flags.pop("config", None)
    kind = type(algorithm) if isinstance(algorithm, Settings) else settings_class(algorithm)
    pinned, given = (algorithm.pinned(), algorithm.given()) if isinstance(algorithm, Settings) else ({}, {})
    of_zoo = path is not None and Path(path).suffix.lower() in SUFFIXES
    from_file = {} if path is None else _read_file(path, of_zoo, env, kind, flags)
    complete = from_file.pop("format", None) is not None or of_zoo
    _check_names(from_file, kind, f" (in {path})")
    _check_names(flags, kind, "")

    values = from_file | flags
    use_preset = not read_as("no_preset", boolean, values.get("no_preset", False))
    tuned = tuned_preset(env, kind) if use_preset else {}
    options = Options(**{name: value for name, value in (tuned | values).items() if name in Options.names()})
    (pinned if complete else given).update(_settings_in(from_file, kind))
    given |= _settings_in(flags, kind)
    # A complete set has every name, so of an object's settings and a file's options only unusual ones are choices.
    defaults = Options.defaults() | kind.defaults()
    usual = {name for name, value in (options.values() | pinned).items() if value == defaults[name]}
    chosen = {*flags, *given, *_settings_in(from_file, kind)} | {*pinned, *from_file} - (usual if pinned else set())
    in_action_units = of_zoo and "log_std_init" in from_file
    return Request(env, kind, options, given, pinned, frozenset(chosen), use_preset and not pinned, in_action_units)


def _read_file(path: Any, of_zoo: bool, env: Any, kind: type[Settings], flags: dict[str, Any]) -> dict[str, Any]:
    if of_zoo:
        values = read_zoo(path, env, kind, bool(flags.get("wrapper")))
        if flags.get("init") is not None or "log_std_init" in flags:
            values.pop("log_std_init", None)
        return values
    values = read_config(path)
    values.pop("env", None)  # a run's own config names its environment; the caller's stands
    if (written_for := settings_class(values.pop("algorithm", kind.name))) is not kind:
        raise UsageError(f"{path} is for {written_for.name}, not {kind.name}")
    if needed := [name for name in values.pop("needed_again", []) if name not in (*flags, "env")]:
        raise UsageError(f"{path} could not hold {', '.join(needed)}: pass that again")
    return values


def _settings_in(values: dict[str, Any], kind: type[Settings]) -> dict[str, Any]:
    return {name: kind.read(name, value) for name, value in values.items() if name in kind.names()}


def _check_names(values: dict[str, Any], kind: type[Settings], where: str) -> None:
    known = [*kind.names(), *Options.names(), "no_preset"]
    for name in values:
        if name not in known and (others := owners(name)):
            raise UsageError(f"{name!r}{where} is a setting of {' and '.join(others)}, not of {kind.name}")
    refuse_unknown(values, known, kind.name + where)
