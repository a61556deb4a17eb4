"""Finding runs, and grouping those that differ only by seed."""

from __future__ import annotations

import json
import os
import string
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from upslope.errors import UsageError
from upslope.evaluation.certificate import recorded_in
from upslope.evaluation.requirements import RequirementResult
from upslope.interfaces import Array, Metrics
from upslope.settings import disturbances
from upslope.settings.config_file import BOOKKEEPING
from upslope.settings.options import EnvOptions, Options
from upslope.settings.private import holds_text, masked
from upslope.storage import run_folder
from upslope.storage.run_folder import JOURNAL
from upslope.training import identity
from upslope.training.identity import Identity

_INCIDENTAL = {*Options.names(reported=False), *BOOKKEEPING}
_OF_THE_TASK = {"env", "env_kwargs", "wrapper", "eval_env", "eval_env_kwargs"}


def _task(config: dict[str, Any], role: str) -> tuple[Any, EnvOptions, Any]:
    """What a config says of the environment that a run was trained on, or evaluated on."""
    names = (*_OF_THE_TASK - {"env"}, "env_schedule", *disturbances.NAMES, "require")
    options = Options(**{name: config[name] for name in names if name in config})
    if role == "training":
        options = replace(options, eval_env=None, eval_env_kwargs=None)
    separate = role == "evaluation" and "eval_env" in config.get("needed_again", ())
    env, made_by = options.for_evaluation(None if separate else config.get("env"))
    return env, made_by, config.get("max_episode_steps")


@dataclass
class RunRecord:
    """One run as its folder has it."""

    name: str
    path: Path
    config: dict[str, Any]
    rows: list[Metrics]
    identities: dict[str, Identity]  # none for a run of 0.1.0
    parent: Path | None  # the folder of the `--seeds` that it is one of

    def shares_task(self, other: RunRecord, role: str = "evaluation") -> bool:
        """Whether both are known to have played the same task, in training or in evaluation."""
        if _task(self.config, role) != _task(other.config, role):
            return False
        if self is other or (self.parent and self.parent == other.parent):
            return True
        ours, theirs = self.identities.get(role), other.identities.get(role)
        if ours and theirs and ours.changes(theirs):
            return False
        # What was a Python object is known only by what its copies hold.
        objects = {*self.config.get("needed_again", ()), *other.config.get("needed_again", ())} & _OF_THE_TASK
        return not objects or bool(ours and theirs and ours.data is not None and theirs.data is not None)

    @property
    def holds_out(self) -> bool:
        """Whether it is known to be evaluated on another task than it trains on."""
        ours, theirs = self.identities.get("training"), self.identities.get("evaluation")
        return "eval_env_kwargs" in self.config or bool(ours and theirs and ours.changes(theirs))

    def certificate(self) -> list[RequirementResult]:
        return recorded_in(self.path) if self.config.get("require") else []

    def series(self, x: str, y: str) -> Array:
        """(2, points), from the rows that have both."""
        return np.array([(row[x], row[y]) for row in self.rows if x in row and y in row], float).reshape(-1, 2).T

    def score(self, name: str) -> float | None:
        """The last evaluation, or the mean of the last few training returns."""
        values = self.series("steps", name)[1]
        return float(values[-1 if name == "eval_return" else -10 :].mean()) if len(values) else None


@dataclass
class Group:
    settings: dict[str, Any]
    runs: list[RunRecord] = field(default_factory=list)
    letter: str = ""

    @property
    def env(self) -> str:
        run = self.runs[0]
        env, _, _ = _task(run.config, "evaluation")
        known = run.identities.get("evaluation")
        return str(env or (known.name if known else "An environment passed from Python"))

    @property
    def name(self) -> str:
        first = self.runs[0].name
        if len(self.runs) == 1:
            return first
        parents = {run.name.rpartition("/seed-")[0] for run in self.runs}
        return parents.pop() if len(parents) == 1 and "" not in parents else f"{first} and {len(self.runs) - 1} more"

    def scores(self, name: str) -> list[float]:
        """One for each seed: a seed that was run twice is not evidence twice."""
        by_seed = {run.config.get("seed"): score for run in self.runs if (score := run.score(name)) is not None}
        return list(by_seed.values())


def find(folders: Sequence[str | os.PathLike[str]]) -> list[Group]:
    """The runs in these folders or below them."""
    found: dict[Path, Path] = {}
    for given in map(Path, folders):
        inside = sorted(
            path.parent for path in given.rglob(run_folder.METRICS) if path.with_name(run_folder.CONFIG).exists()
        )
        if not (inside or find_searches([given])):
            raise UsageError(f"there is no run in {given}")
        found |= {path.resolve(): path for path in inside}

    if not found:
        return []
    root = Path(os.path.commonpath([path.parent for path in found]))
    root = root.parent if any(path.parent == root and path.name.startswith("seed-") for path in found) else root
    groups: list[Group] = []
    for path in found:
        config, rows = run_folder.read_config(path / run_folder.CONFIG), run_folder.read_metrics(path)
        parent = path.parent if path.name.startswith("seed-") else None
        run = RunRecord(path.relative_to(root).as_posix(), path, config, rows, identity.read(path), parent)
        settings = {name: value for name, value in run.config.items() if name not in _INCIDENTAL}
        group = next((group for group in groups if group.settings == settings and _alike(group.runs[0], run)), None)
        if group is None:
            lap, letter = divmod(len(groups), 26)
            groups.append(group := Group(settings, letter=f"{string.ascii_uppercase[letter]}{lap or ''}"))
        group.runs.append(run)
    return groups


def _alike(run: RunRecord, other: RunRecord) -> bool:
    return run.shares_task(other) and run.shares_task(other, "training")


def by_task(groups: list[Group]) -> list[list[Group]]:
    """Returns compare only within one task."""
    tasks: list[list[Group]] = []
    for group in groups:
        if (same := next((task for task in tasks if task[0].runs[0].shares_task(group.runs[0])), None)) is None:
            tasks.append(same := [])
        same.append(group)
    return tasks


def find_searches(folders: Sequence[str | os.PathLike[str]]) -> list[Path]:
    found = {path.resolve(): path.parent for given in folders for path in sorted(Path(given).rglob(JOURNAL))}
    return list(found.values())


def differences(groups: list[Group]) -> dict[str, list[str]]:
    """Each setting in which the groups differ, with its value in each."""
    names = dict.fromkeys(name for group in groups for name in group.settings)
    texts: list[str] = []
    table = {name: [_shown(name, group.settings.get(name), texts) for group in groups] for name in names}
    return {name: values for name, values in table.items() if len(set(values)) > 1}


def titles(tasks: list[list[Group]]) -> list[str]:
    """Each task's environment, and where several have one, what tells them apart."""
    names, texts, found = [task[0].env for task in tasks], list[str](), []
    for index, (name, task) in enumerate(zip(names, tasks, strict=True)):
        _, made_by, limit = _task(task[0].runs[0].config, "evaluation")
        values = made_by.values() | {"max_episode_steps": limit}
        details = [f"{option} {_shown(option, value, texts)}" for option, value in values.items() if value]
        numbered = f"{name}, task {names[: index + 1].count(name)}" + f": {', '.join(details)}" * bool(details)
        found.append(numbered if names.count(name) > 1 else name)
    return found


def _shown(name: str, value: Any, texts: list[str]) -> str:
    """A report is passed on, so text among the environment's arguments stays out of it."""
    if value is None:
        return "-"
    value = Options.read(name, value) if name in _OF_THE_TASK - {"env"} else value
    if name in ("require", "vary"):
        return ", ".join(value)
    value = masked(value, texts) if holds_text(name, value) else list(value) if isinstance(value, tuple) else value
    return json.dumps(value) if isinstance(value, dict) else str(value)
