"""Going on in Python from the last verified state, when a class that `auto` compiled turns out to differ."""

from __future__ import annotations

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
        saved, self._saved, self._blocks = self._saved, None, {}
        what = str(error).partition("\n")[0].rstrip(".:")
        what = what if isinstance(error, RunError) else f"{type(error).__name__}: {what}"
        step = f"{int(saved['history']['totals']['steps']):,}"
        log.warning("Compiled training stopped: %s. It goes on in Python from step %s, the last verified.", what, step)
        self._recorder.components.restart_in_python(saved)
        self._recorder.rewind(saved, self._rows)
        return True


def _copied(value: Any) -> Any:
    """With the types that a checkpoint would give back."""
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(part) for part in value]
    return value.item() if isinstance(value, np.generic) else copy.copy(value)
