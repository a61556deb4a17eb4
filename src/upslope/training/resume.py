"""Squaring a request to continue with the run that a folder holds."""

from __future__ import annotations

import dataclasses
import logging
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from upslope import schedules
from upslope.errors import UsageError
from upslope.settings.config_file import BOOKKEEPING, read_toml
from upslope.settings.options import Options
from upslope.storage import run_folder
from upslope.training.config import Config, resolve

log = logging.getLogger("upslope")


def stored_config(path: Path, env: Any, options: dict[str, Any]) -> Config:
    """The config that continues the run in `path`."""
    if not (path / run_folder.CONFIG).is_file():
        advice = ""
        if any(path.glob(f"seed-*/{run_folder.CONFIG}")):
            advice = " It holds several: resume one seed's folder, or repeat the train command with --resume."
        elif any((path / name).exists() for name in run_folder.NAMES):
            advice = f" Put that back. {run_folder.way_on(path)}"
        raise UsageError(f"{path} holds no run: it has no {run_folder.CONFIG}.{advice}")
    stored = _read_config(path)
    if env is None and "env" not in stored:
        raise UsageError(f"the environment of {path} was a Python object: pass it again, as upslope.resume(..., env=)")
    begun = {"init": None} if (path / run_folder.CHECKPOINT).exists() else {}
    flags = begun | options | {"config": path / run_folder.CONFIG, "out": path, "resume": True}
    return resolve(stored["env"] if env is None else env, stored.get("algorithm", ""), flags)


def _read_config(path: Path) -> dict[str, Any]:
    table = read_toml(path / run_folder.CONFIG)
    if table.get("algorithm") == "imitate":
        raise UsageError(f"{path} holds an imitation, which cannot be resumed. {run_folder.way_on(path)}")
    if missing := [name for name in ("algorithm", "env") if name not in (*table, *table.get("needed_again", ()))]:
        raise UsageError(
            f"{path / run_folder.CONFIG} is not a run's whole config: it has no {missing[0]}. Put that line back."
            f" {run_folder.way_on(path)}"
        )
    return table


class Stored:
    """The config in a run's folder."""

    def __init__(self, path: Path) -> None:
        self.path, self.table = path, _read_config(path)
        self.unknown = set(self.table.get("needed_again", ()))
        flags = {"config": path / run_folder.CONFIG} | dict.fromkeys(self.unknown - {"env"})
        self.config = resolve(self.table.get("env", ""), self.table.get("algorithm", ""), flags)

    def keep_settings(self, config: Config) -> Config:
        """A run goes on under the preset that it began with, whatever this release or a new total would choose."""
        if not config.preset:
            return config
        kept = {name: value for name, value in self.config.settings.values().items() if name not in config.chosen}
        return dataclasses.replace(config.with_settings(**kept), preset=None)

    def keep_schedules(self, config: Config) -> tuple[Config, str | None]:
        """A new total leaves the schedules their length. Also gives the folder's config, if that changes."""
        before = self.config.options
        if config.options.steps == before.steps:
            return config.with_options(schedule_steps=before.schedule_steps), None
        lengths = {"steps": config.options.steps, "schedule_steps": before.schedule_steps or before.steps}
        return config.with_options(**lengths), tomli_w.dumps(self.table | lengths)

    def check_same(self, config: Config, settled: bool) -> None:
        """Until the environment and the first policy are made, the settings that they decide are not `settled`."""
        old, new = (tomllib.loads(each.to_toml()) for each in (self.config, config))
        free = {*Options.names(on_resume="free"), *Options.names(on_resume="ignored"), *BOOKKEEPING}
        free |= {
            *self.unknown,
            *new.get("needed_again", ()),
            *(() if settled else config.settings.names(overruled=True)),
        }
        if differing := [name for name in old | new if name not in free and old.get(name) != new.get(name)]:
            changes = ", ".join(f"{name} is {old.get(name)} there and {new.get(name)} here" for name in differing[:3])
            raise UsageError(f"{self.path} holds a different run: {changes}")


def tell_of_schedules(config: Config, steps: int) -> None:
    """Say what the schedules will do from `steps` to the new total."""
    total, length = config.options.steps, config.options.schedule_steps
    for name, value in config.settings.values().items():
        if schedules.is_schedule(value):
            schedule = schedules.over(value, length)
            now, end = schedule(steps), schedule(total)
            course = f"stays at {end:g}" if now == end else f"goes from {now:g} to {end:g}"
            log.info("  %s %s: its schedule keeps its first length", name, course)
            if end == 0 and name in config.settings.names(halts_at_zero=True):
                log.warning(
                    "The schedule of %s %s zero, and from there on nothing is learned. To go on, set %s in %s.",
                    name,
                    "has reached" if now == 0 else f"will by step {length:,} reach",
                    name,
                    Path(config.options.out or "", run_folder.CONFIG),
                )
