"""What the runs of a search come to."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from upslope import notebook
from upslope.evaluation.scoring import Evaluation
from upslope.formatting import format_duration, format_interval, format_number


class TrialResult(NamedTuple):
    """One run of a search."""

    stage: str  #: trial, race or verdict
    trial: int  #: the trial whose settings it has; 0 is the preset
    seed: int
    values: dict[str, Any]  #: the values of the settings that are searched; a schedule's is its peak
    score: float | None = None  #: the mean return over the search's episodes, which all runs share
    unseen: float | None = None  #: in the verdict, that over episodes of this seed's own
    seconds: float = 0.0
    failure: str | None = None  #: why it has no score
    violation: float = 0.0  #: 0 if it looks as if it would meet every requirement, which comes before any score

    @property
    def key(self) -> tuple[str, int, int]:
        return self.stage, self.trial, self.seed

    @property
    def merit(self) -> float:
        """A run that failed is the worst."""
        return -math.inf if self.score is None else self.score

    @property
    def rank(self) -> tuple[float, float]:
        return -math.inf if self.failure else -self.violation, self.merit


class Verdict(NamedTuple):
    """The best trial against the preset, on seeds and episodes that had no part in choosing it."""

    trial: int  #: the number of the best trial
    seeds: int  #: the seeds that each side was run on
    mean_return: float  #: the mean return of the best trial
    preset_return: float  #: that of the preset, or of the rule as given
    low: float  #: the lower end of the 95% interval of their difference
    high: float  #: its upper end
    gain: bool  #: whether that shows a gain
    kept: int = 0  #: how many of its runs looked within the requirements
    preset_kept: int = 0


@dataclass(frozen=True)
class Study:
    """What a search found. Unless a trial proved better, the settings are those that it started from."""

    settings: Any  #: an algorithm's Settings, or a dict of a rule's parameters
    policy: Any = field(repr=False)  #: the tuned rule, or the best Policy of the winner's runs; a signal may leave None
    verdict: Verdict | None  #: the best trial against the start
    trials: list[TrialResult] = field(repr=False)  #: the first run of each trial
    runs: int  #: the runs in all, with those of the race and the verdict
    seconds: float  #: the time spent, without start-up and compilation
    stop_reason: str  #: finished, interrupted or terminated
    out: Path | None  #: the folder, if there is one
    evaluation: Evaluation | None = field(default=None, repr=False)  #: a final evaluation, with `against` or `require`

    @property
    def improved(self) -> bool:
        """Whether a trial proved better than the start."""
        return bool(self.verdict and self.verdict.gain)

    def _repr_html_(self) -> str:
        said = [f"{self.stop_reason.capitalize()} after {len(self.trials)} trials in {format_duration(self.seconds)}."]
        if verdict := self.verdict:
            returns = f"{format_number(verdict.mean_return)}, and the start {format_number(verdict.preset_return)}"
            gain = format_interval((verdict.low, verdict.high))
            said.append(f"On fresh episodes the best trial returns {returns} (95% interval of the gain: {gain}).")
        said.append(
            "It proved better." if self.improved else "No trial proved better, so these are the start's values."
        )
        searched = {name for trial in self.trials for name in trial.values}
        rows = [[name, str(value)] for name, value in self.summary()["settings"].items() if name in searched]
        table = notebook.table([["setting", "value"], *rows], headings=1) * bool(rows)
        return (
            notebook.paragraphs([" ".join(said)]) + table + (self.evaluation._repr_html_() if self.evaluation else "")
        )

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data."""
        settings = self.settings if isinstance(self.settings, dict) else self.settings.values()
        results = self.evaluation.requirements if self.evaluation else []
        return {
            "improved": self.improved,
            "verdict": self.verdict and self.verdict._asdict(),
            "settings": {name: _plain(value) for name, value in settings.items()},
            "trials": len(self.trials),
            "runs": self.runs,
            "seconds": self.seconds,
            "stop_reason": self.stop_reason,
            "out": self.out and str(self.out),
        } | ({"requirements": [each._asdict() for each in results]} if results else {})


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | float | tuple | None) else str(value)
