"""Squaring a request to continue with the run that a folder holds."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from upslope import schedules
from upslope.errors import UsageError
from upslope.settings.options import Options
from upslope.storage import run_folder
from upslope.training.config import Config
from upslope.training.request import Request, read_request

log = logging.getLogger("upslope")


def resume_request(path: Path, env: Any, options: Mapping[str, Any]) -> Request:
    """The request that continues the run in `path`."""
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
    flags = begun | dict(options) | {"config": path / run_folder.CONFIG, "out": path, "resume": True}
    return read_request(stored["env"] if env is None else env, stored.get("algorithm", ""), flags)


def _read_config(path: Path) -> dict[str, Any]:
    table = run_folder.read_config(path / run_folder.CONFIG)
    if table.get("algorithm") == "imitate":
        raise UsageError(f"{path} holds an imitation, which cannot be resumed. {run_folder.way_on(path)}")
    if missing := [name for name in ("algorithm", "env") if name not in (*table, *table.get("needed_again", ()))]:
        raise UsageError(
            f"{path / run_folder.CONFIG} is not a run's whole config: it has no {missing[0]}. Put that line back."
            f" {run_folder.way_on(path)}"
        )
    return table


class StoredConfig:
    """The config in a run's folder."""

    def __init__(self, path: Path) -> None:
        self.path, self.table = path, _read_config(path)
        self._objects = set(self.table.get("needed_again", ()))
        flags = {"config": path / run_folder.CONFIG} | dict.fromkeys(self._objects - {"env"})
        self.request = read_request(self.table.get("env", ""), self.table.get("algorithm", ""), flags)
        self._settings = self.request.pinned | self.request.given

    def continued_by(self, request: Request) -> tuple[Request, str | None]:
        """The request, with the settings that the run began with in place of whatever a preset would choose now.

        A new total leaves the schedules their length. The folder's config is given too, if that changes.
        """
        if request.kind is not self.request.kind:
            self._refuse({"algorithm": (self.request.kind.name, request.kind.name)})
        request = dataclasses.replace(request, pinned=self._settings | request.pinned, use_preset=False)
        before = self.request.options
        if request.options.eval_episodes is None:
            request = request.with_options(eval_episodes=before.eval_episodes)
        if request.options.steps == before.steps:
            return request.with_options(schedule_steps=before.schedule_steps), None
        lengths = {"steps": request.options.steps, "schedule_steps": before.schedule_steps or before.steps}
        table = {name: "none" if value is None else value for name, value in self.table.items()}
        return request.with_options(**lengths), tomli_w.dumps(table | lengths)

    def check_same(self, config: Config) -> None:
        stored = Config(self.request.env, self.request.kind.complete(**self._settings), self.request.options)
        (old, _), (new, objects) = stored.storable(), config.storable()
        free = {*Options.names(on_resume="free"), *Options.names(on_resume="ignored"), *self._objects, *objects}
        self._refuse({name: (old[name], new[name]) for name in old if name not in free and old[name] != new[name]})

    def _refuse(self, differences: dict[str, tuple[Any, Any]]) -> None:
        if changes := [f"{name} is {old} there and {new} here" for name, (old, new) in differences.items()]:
            raise UsageError(f"{self.path} holds a different run: {', '.join(changes[:3])}")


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
