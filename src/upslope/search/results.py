"""What the runs of a search come to. Unlike its journal, these load without Optuna."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

JOURNAL = "search.jsonl"


class Result(NamedTuple):
    """One run of a search."""

    stage: str  # trial, race or verdict
    trial: int  # whose settings it has; 0 is the preset
    seed: int
    values: dict[str, Any]  # of the settings that are searched; a schedule's is its peak
    score: float | None = None  # the mean return over the search's episodes, which all runs share
    unseen: float | None = None  # in the verdict, that over episodes of this seed's own
    seconds: float = 0.0
    failure: str | None = None  # why it has no score

    @property
    def key(self) -> tuple[str, int, int]:
        return self.stage, self.trial, self.seed

    @property
    def merit(self) -> float:
        """A run that failed is the worst."""
        return -math.inf if self.score is None else self.score


class Verdict(NamedTuple):
    """The best trial against the preset, on seeds and episodes that had no part in choosing it."""

    trial: int
    seeds: int
    mean_return: float
    preset_return: float
    low: float  # the 95% interval of the first less the second
    high: float
    gain: bool
