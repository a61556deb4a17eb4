"""Finding runs, and grouping those that differ only by seed."""

from __future__ import annotations

import os
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from upslope.errors import UsageError
from upslope.interfaces import Array, Metrics
from upslope.search.results import JOURNAL
from upslope.settings.config_file import BOOKKEEPING
from upslope.settings.options import Options
from upslope.storage import run_folder

_INCIDENTAL = {*Options.names(reported=False), *BOOKKEEPING}


@dataclass
class Logged:
    """One run as its folder has it."""

    name: str
    config: dict[str, Any]
    rows: list[Metrics]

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
    runs: list[Logged] = field(default_factory=list)
    letter: str = ""

    @property
    def env(self) -> str:
        return str(self.settings.get("env", "An environment passed from Python"))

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
        run = Logged(
            path.relative_to(root).as_posix(),
            run_folder.read_config(path / run_folder.CONFIG),
            run_folder.read_metrics(path),
        )
        settings = {name: value for name, value in run.config.items() if name not in _INCIDENTAL}
        group = next((group for group in groups if group.settings == settings), None)
        if group is None:
            lap, letter = divmod(len(groups), 26)
            groups.append(group := Group(settings, letter=f"{string.ascii_uppercase[letter]}{lap or ''}"))
        group.runs.append(run)
    return groups


def find_searches(folders: Sequence[str | os.PathLike[str]]) -> list[Path]:
    found = {path.resolve(): path.parent for given in folders for path in sorted(Path(given).rglob(JOURNAL))}
    return list(found.values())


def differences(groups: list[Group]) -> dict[str, list[str]]:
    """Each setting in which the groups differ, with its value in each."""
    names = dict.fromkeys(name for group in groups for name in group.settings)
    table = {name: [str(group.settings.get(name, "-")) for group in groups] for name in names}
    return {name: values for name, values in table.items() if len(set(values)) > 1}
