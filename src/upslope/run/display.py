"""What a run shows on stderr: a live line on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from upslope.kernels.jit import clock
from upslope.run.result import Run

STOP_REASONS = {
    "steps": "Finished",
    "target_return": "Reached the target return",
    "max_seconds": "Ran out of time",
    "callback": "Stopped by on_iteration",
    "interrupted": "Interrupted",
    "terminated": "Terminated",
    "diverged": "Diverged",
}


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def figure(x: float) -> str:
    return f"{x:,.1f}" if abs(x) >= 10 else f"{x:.3g}"


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)  # looked up now: a live display replaces it


@contextlib.contextmanager
def notices() -> Iterator[None]:
    """Print what upslope logs, information included, for the length of a block."""
    log, handler = logging.getLogger("upslope"), _Stderr()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


class Progress:
    def __init__(self, total_steps: int, max_seconds: float | None) -> None:
        self.total_steps, self.max_seconds = total_steps, max_seconds
        self._bar: Any = None
        if sys.stderr.isatty():
            from rich import console, progress, table  # a tenth of a second that a batch job need not pay

            text = progress.TextColumn("{task.description}", markup=False, table_column=table.Column(no_wrap=True))
            self._bar = progress.Progress(
                progress.BarColumn(12),
                text,
                console=console.Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("starting", total=1.0)
            self._bar.start()
        self._interval = 0.1 if self._bar else 2.0
        self._next = clock() + self._interval

    def update(self, run: Run) -> None:
        if clock() >= self._next:
            self.show(run)
            if not self._bar:
                self._interval = min(1.3 * self._interval, 60)  # a long job should not leave a long log
            self._next = clock() + self._interval

    def show(self, run: Run) -> None:
        metrics, seconds = run.metrics, run.seconds
        done = min(max(run.steps / self.total_steps, seconds / self.max_seconds if self.max_seconds else 0), 1)
        parts = [f"{done:4.0%}", f"{run.steps:,} steps", f"{metrics['steps_per_second']:,.0f}/s"]
        if done and not run.stop_reason:
            parts.append(f"{duration(seconds * (1 - done) / done)} left")
        labels = {"episode_return": "return", "eval_return": "eval"}
        line = "  ".join(
            parts + [f"{label} {figure(metrics[name])}" for name, label in labels.items() if name in metrics]
        )
        if self._bar:
            self._bar.update(self._task, completed=done, description=line, refresh=True)
        else:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def summary(run: Run) -> str:
    metrics, seconds = run.metrics, max(run.seconds, 1e-9)
    phases = ", ".join(f"{name} {metrics[f'{name}_seconds'] / seconds:.0%}" for name in ("collect", "update", "eval"))
    lines = [
        f"{STOP_REASONS[run.stop_reason or 'steps']} after {run.steps:,} steps in {duration(seconds)}",
        f"  speed   {metrics['steps_per_second']:,.0f} steps/s ({phases})",
    ]
    if result := run.evaluation:
        spread = f"std {figure(result.std_return)}, {len(result.returns)} episodes in the real environment"
        lines.append(f"  return  {figure(result.mean_return)} ({spread})")
    if run.out:
        lines.append(f"  saved   {run.out}")
    return "\n".join(lines)
