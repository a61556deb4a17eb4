"""One line of progress: redrawn in place on a terminal or in a notebook, and printed ever more rarely elsewhere."""

from __future__ import annotations

import importlib
import sys
import time
from typing import Any, Self

from upslope import notebook

_TERMINAL_SECONDS, _NOTEBOOK_SECONDS, _FIRST_LOG_SECONDS, _LONGEST_LOG_SECONDS = 0.1, 0.25, 2.0, 60.0


class StatusLine:
    """A `transient` line is erased when it is closed."""

    def __init__(self, transient: bool) -> None:
        self._transient, self._interval = transient, _FIRST_LOG_SECONDS
        self._bar: Any = None
        self._cell: Any = None
        if notebook.is_running():
            self._cell = importlib.import_module("IPython.display").DisplayHandle()
            self._cell.display(_bundle(0, "starting"), raw=True)
            self._interval = _NOTEBOOK_SECONDS
        elif sys.stderr.isatty():
            from rich import console, progress, table  # a tenth of a second that a batch job need not pay

            self._bar = progress.Progress(
                progress.BarColumn(12),
                progress.TextColumn("{task.description}", markup=False, table_column=table.Column(no_wrap=True)),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=transient,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("starting", total=1.0)
            self._bar.start()
            self._interval = _TERMINAL_SECONDS
        self._next = time.monotonic() + self._interval * (not transient)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()
        if self._cell and self._transient:
            self._cell.update({"text/html": "", "text/plain": ""}, raw=True)

    @property
    def is_live(self) -> bool:
        return bool(self._bar or self._cell)

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def show(self, share: float, text: str) -> None:
        text = f"{share:4.0%}  {text}"
        if self._cell:
            self._cell.update(_bundle(share, text), raw=True)
        elif self._bar:
            self._bar.update(self._task, completed=share, description=text, refresh=True)
        else:
            print(text, file=sys.stderr, flush=True)
            self._interval = min(1.3 * self._interval, _LONGEST_LOG_SECONDS)  # a long job should not leave a long log
        self.wait()

    def wait(self) -> None:
        self._next = time.monotonic() + self._interval


def _bundle(share: float, text: str) -> dict[str, str]:
    return {"text/html": notebook.progress_bar(share, text), "text/plain": text}
