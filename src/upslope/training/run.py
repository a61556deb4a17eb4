"""What a caller sees of a run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from upslope.evaluation.evaluate import Evaluation
from upslope.interfaces import Metrics
from upslope.policy.policy import Policy
from upslope.records.history import History
from upslope.settings.common import Settings


class Run:
    """A training run, in progress or finished."""

    def __init__(self, policy: Policy, settings: Settings, history: History, engine: str, env_backend: str) -> None:
        self.policy, self.settings, self.engine, self.env_backend = policy, settings, engine, env_backend
        self.out: Path | None = None
        self.stop_reason: str | None = None
        self.evaluation: Evaluation | None = None  # the final one
        self.best_return: float | None = None
        self.best_policy = policy  # the one that evaluated best, or the latest if there has been no evaluation
        self._history = history

    @property
    def steps(self) -> int:
        return int(self._history.totals["steps"])

    @property
    def seconds(self) -> float:
        """Time spent, over every sitting, not counting start-up and compilation."""
        return self._history.stopwatch.seconds

    @property
    def mean_return(self) -> float | None:
        """Of the final evaluation, if there was one."""
        return self.evaluation.mean_return if self.evaluation else None

    @property
    def metrics(self) -> Metrics:
        return self._history.latest()

    @property
    def history(self) -> list[Metrics]:
        return self._history.rows

    def summary(self) -> dict[str, Any]:
        names = ("steps", "seconds", "engine", "env_backend", "mean_return", "best_return", "stop_reason")
        return {name: getattr(self, name) for name in names} | {"out": self.out and str(self.out)}

    def __repr__(self) -> str:
        return f"Run({', '.join(f'{name}={value!r}' for name, value in self.summary().items())})"
