"""Going on in Python from the last verified state, when a class that `auto` compiled turns out to differ."""

from __future__ import annotations

import contextlib
import copy
import functools
import logging
from typing import Any

import numpy as np

from upslope.errors import RunError, is_of_compiled_code
from upslope.interfaces import Metrics, State
from upslope.training.recorder import Recorder

log = logging.getLogger("upslope")


class Fallback:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._saved: State | None = None
        self._rows: list[Metrics] = []
        self._blocks: dict[str, State] = {}  # of a replay buffer. A full one never changes.

    def keep(self) -> None:
        """Take the run's present state as verified. Only between iterations."""
        if not self._recorder.components.may_fall_back:
            return
        state = self._recorder.state()
        if (blocks := state["algorithm"].get("blocks")) is not None:
            self._blocks = {name: self._blocks.get(name) or read() for name, read in blocks.items()}
            state["algorithm"]["blocks"] = {name: functools.partial(dict, x) for name, x in self._blocks.items()}
        self._saved, self._rows = _copied(state), self._recorder.history.rows[:-1]

    def recovers_from(self, error: Exception) -> bool:
        """Go back, if Python might not have raised `error`."""
        if self._saved is None or not is_of_compiled_code(error):
            return False
        what = str(error).partition("\n")[0].rstrip(".:")
        what = what if isinstance(error, RunError) else f"{type(error).__name__}: {what}"
        step = f"{int(self._saved['history']['totals']['steps']):,}"
        log.warning("Compiled training stopped: %s. It goes on in Python from step %s, the last verified.", what, step)
        self._go_back()
        return True

    def follow_changes(self) -> None:
        """Go on in Python from here, if the program has changed what compiled code read. Only between iterations."""
        run, inputs = self._recorder.run, self._recorder.components.shared_inputs
        if not (names := [name for each in inputs for name in each.changed()]):
            return
        message = "on_iteration changed %s, which compiled code reads only once. It goes on in Python from step %s."
        log.warning(message, names[0], f"{run.steps:,}")
        stop_reason, run.stop_reason = run.stop_reason, None
        with contextlib.ExitStack() as stack:  # the copies are made, and their episodes replayed, as they first were
            for each in inputs:
                stack.enter_context(each.as_they_were())
            self.keep()
            self._go_back()
        run.stop_reason = stop_reason

    def _go_back(self) -> None:
        assert self._saved is not None
        recorder, saved, self._saved, self._blocks = self._recorder, self._saved, None, {}
        recorder.components.restart_in_python(saved)
        recorder.rewind(saved, self._rows)
        recorder.components.evaluator.lengths = recorder.history.lengths


def _copied(value: Any) -> Any:
    """With the types that a checkpoint would give back."""
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(part) for part in value]
    return value.item() if isinstance(value, np.generic) else copy.copy(value)
