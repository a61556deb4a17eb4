"""What a caller sees of a run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from upslope import notebook
from upslope.errors import UsageError
from upslope.evaluation import drawing
from upslope.evaluation.scoring import Evaluation
from upslope.formatting import format_algorithm, format_duration
from upslope.interfaces import Metrics
from upslope.policy.policy import Policy
from upslope.settings.common import Settings
from upslope.settings.imitation import Imitation
from upslope.training.history import History

# How the names of those metrics begin that a run may not have yet.
_OF_EVALUATION = ("eval_info/", "eval_return", "eval_length", "against_return")
_COME_LATER = ("info/", "figure/", "multiplier/", "episode_return", "episode_length", "plateau_cuts", *_OF_EVALUATION)
_CURVES = {"episode_return": "training return", "eval_return": "evaluation return", "against_return": "rule's return"}
_POINTS = 100  # along a curve in a notebook


class Run:
    """A training run, in progress or finished."""

    def __init__(self, policy: Policy, settings: Settings, history: History, engine: str, env_backend: str) -> None:
        self.policy = policy  #: the last policy, or the best if the last is clearly worse
        self.settings = settings  #: every setting, so that they train the same way again
        self.engine = engine  #: compiled or torch
        self.env_backend = env_backend  #: native, gymnasium or envpool
        self.out: Path | None = None  #: the run folder, if there is one
        self.require: tuple[str, ...] = ()  #: the requirements, whose results are in the evaluation
        self.certificate_seconds = 0.0  #: the time spent testing them, on top of `seconds`
        self.evaluates = True  # unless evaluation is turned off
        #: steps, target_return, max_seconds, callback, interrupted, terminated or diverged
        self.stop_reason: str | None = None
        self.evaluation: Evaluation | None = None  #: the final evaluation
        self.last_policy = policy  #: the policy at the last step
        self.best_policy = policy  #: the one that evaluated best, or the latest if there has been no evaluation
        self.best_return: float | None = None  #: its return on the final episodes, once the run has ended
        self.diagnosis: list[str] = []  #: what is wrong with the policy or the run, in words
        self._history = history
        self._logged: Metrics = {}

    @property
    def steps(self) -> int:
        """Environment steps trained, without those of evaluation."""
        return int(self._history.totals["steps"])

    @property
    def seconds(self) -> float:
        """Time spent, over every resume, not counting start-up and compilation."""
        return self._history.stopwatch.seconds

    @property
    def mean_return(self) -> float | None:
        """Of the final evaluation, if there was one."""
        return self.evaluation.mean_return if self.evaluation else None

    @property
    def metrics(self) -> Metrics:
        """The latest values, with episode figures averaged over the last 100 episodes."""
        return self._history.latest() | self._logged

    @property
    def history(self) -> list[Metrics]:
        """The logged rows of metrics."""
        return self._history.rows

    def log(self, numbers: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """From `on_iteration`, add numbers of your own to the metrics. A row keeps the last value of each."""
        if not isinstance(numbers, Mapping | None):
            raise UsageError("run.log takes numbers by name, as in run.log(wear=0.3) or run.log({'a/b': 1})")
        for name, value in {**(numbers or {}), **named}.items():
            if name not in self._logged and not self._is_free(name):
                raise UsageError(f"run.log cannot take the name {name!r}: choose text that names no metric of the run")
            try:
                self._logged[name] = number = float(np.asarray(value).item() + 0)
            except (TypeError, ValueError, OverflowError):
                raise UsageError(f"run.log takes one number for {name}, not {value!r:.100}") from None
            self._history.means.sums[name] = [number, 1]

    def _is_free(self, name: object) -> bool:
        return isinstance(name, str) and not name.startswith(_COME_LATER) and name not in self._history.latest()

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data."""
        names = ("steps", "seconds", "engine", "env_backend", "mean_return", "best_return", "stop_reason", "diagnosis")
        results = self.evaluation.requirements if self.evaluation else []
        certificate = {"requirements": [each._asdict() for each in results]} if self.require else {}
        return {name: getattr(self, name) for name in names} | {"out": self.out and str(self.out)} | certificate

    def __repr__(self) -> str:
        return f"Run({', '.join(f'{name}={value!r}' for name, value in self.summary().items())})"

    def _repr_html_(self) -> str:
        trained = f"{format_algorithm(self.settings.name)}: {self.steps:,} steps in {format_duration(self.seconds)}"
        return (
            notebook.paragraphs([f"{trained} (stop_reason: {self.stop_reason})."])
            + ("" if isinstance(self.settings, Imitation) else _learning_curve(self.history))  # its teacher plays too
            + (self.evaluation._repr_html_() if self.evaluation else "")
            + notebook.paragraphs(self.diagnosis)
        )


def _learning_curve(rows: list[Metrics]) -> str:
    """The returns against the steps."""
    curves = {
        label: drawing.thinned(points.T, _POINTS)
        for name, label in _CURVES.items()
        if len(points := np.array([(row["steps"], row[name]) for row in rows if np.isfinite(row.get(name, np.nan))]))
    }
    if not curves:
        return ""
    steps, returns = np.hstack(list(curves.values()))
    chart = drawing.Chart((0, max(steps.max(), 1)), drawing.padded(returns), whole=True)
    for index, curve in enumerate(curves.values()):
        chart.line(index, *curve)
    return chart.image(list(curves), "environment steps")
