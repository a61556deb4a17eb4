"""What a run shows as it goes."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable

from upslope.evaluation.requirements import beside_limit
from upslope.formatting import format_duration, format_number
from upslope.settings.options import Options
from upslope.settings.requirements import parse
from upslope.status_line import StatusLine
from upslope.training.run import Run

log = logging.getLogger("upslope")


class Progress(StatusLine):
    """A watcher of the run. `spare_cores` is how many workers it could use, were they worth suggesting."""

    def __init__(
        self, run: Run, options: Options, spare_cores: int, compilable: Callable[[], bool] | None = None
    ) -> None:
        self.run, self.options, self._from = run, options, (run.steps, run.seconds)
        self._suggestion = spare_cores if run.env_backend == "gymnasium" and not (options.workers or options.ray) else 0
        self._may_advise, self._compilable = run.env_backend == "gymnasium", compilable
        super().__init__(transient=False)

    def __exit__(self, *error: object) -> None:
        if self.run.stop_reason:
            self._show()
        super().__exit__(*error)

    def __call__(self, run: Run) -> None:
        if self.is_due():
            self._show()

    def _seconds_left(self) -> float:
        steps, seconds = self.run.steps - self._from[0], self.run.seconds - self._from[1]
        by_steps = (self.options.steps - self.run.steps) * seconds / max(steps, 1)
        return max(min(by_steps, (self.options.max_seconds or math.inf) - seconds), 0)

    def _advise(self, share: float, left: float) -> None:
        """Say once how to wait less on the environment."""
        waiting = f"The environment takes {share:.0%} of the time"
        if self._compilable and self._compilable():
            log.info("%s, and its class looks as if it would compile: try --env-backend native.", waiting)
            self._may_advise = False
        elif self._suggestion > 1 and share > 0.8 and left > 30:
            log.info("%s: try --workers %d.", waiting, self._suggestion)
            self._may_advise = False
        self._compilable = None

    def _show(self) -> None:
        run, metrics, left = self.run, self.run.metrics, self._seconds_left()
        share = metrics["collect_seconds"] / max(run.seconds, 1e-9)
        if self._may_advise and share > 0.6 and run.seconds > 5 and left > 10 and not run.stop_reason:
            self._advise(share, left)
        done = run.steps / self.options.steps
        done = min(max(done, (run.seconds - self._from[1]) / (self.options.max_seconds or math.inf)), 1)
        parts = [f"{run.steps:,} steps", f"{metrics['steps_per_second']:,.0f}/s"]
        parts += [] if run.stop_reason else [f"{format_duration(left)} left"]
        labels = {"episode_return": "return", "eval_return": "eval", "against_return": "rule"}
        parts += [f"{label} {format_number(metrics[name])}" for name, label in labels.items() if name in metrics]
        for each in map(parse, self.options.require or ()):
            if (figure := metrics.get(f"figure/{each.text}")) is not None:
                parts.append(f"{each.figure} {beside_limit(each, figure)}")
        self.show(done, "  ".join(parts))
