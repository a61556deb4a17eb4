"""The file that `tune` and `solve` record their runs in: an Optuna journal, with one line of JSON for each.

Optuna unpickles only the snapshots of a Redis journal. Its file backend has none.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend

from upslope.errors import RunError, UsageError
from upslope.settings.search import BEST_CONFIG
from upslope.storage import outputs, run_folder
from upslope.storage.migrations import JOURNAL_FORMAT, migrate_search

_STUDY, _OPENING = "upslope", b'{"op_code":'
_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def new_study(**options: Any) -> optuna.Study:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each one
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(level)


class JournalFile:
    """With no folder it is kept in memory. Opening one changes nothing, so a search that is going can be read."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder / run_folder.JOURNAL
        self.format = JOURNAL_FORMAT
        self.about: dict[str, Any] = {}  # what is searched; empty until the search has begun
        self.seconds = 0.0
        if self.path and self.path.exists():
            try:
                self._read()
            except OSError as error:
                raise UsageError(f"cannot read {self.path}: {error.strerror}") from error
            except UsageError:
                raise
            except _MALFORMED as error:
                raise UsageError(f"{self.path} is damaged ({error}). To search again, use another --out.") from None

    def check_folder(self) -> None:
        """Refuse a folder that holds what no search wrote."""
        if not self.path:
            return
        folder, begun = self.path.parent, bool(self.about)
        for name in (run_folder.CONFIG, run_folder.CHECKPOINT) if begun else (BEST_CONFIG, *run_folder.NAMES):
            if os.path.lexists(folder / name):
                raise UsageError(f"{folder} already holds {name}, which no search wrote. Choose another folder.")
        if not begun:
            outputs.claim(folder / run_folder.ENVIRONMENT, "record of an environment")

    def _load(self, attributes: dict[str, Any], records: list[dict[str, Any]]) -> None:
        """Take up what `_set` and `_append` wrote."""

    def _begin(self, about: dict[str, Any], **more: Any) -> None:
        """The caller holds the folder's lock."""
        with self._writing():
            if self.path and self.path.exists():  # Optuna skips a line that a crash cut short, but would append to it
                os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)
            self._study = new_study(storage=self._storage(), study_name=_STUDY, load_if_exists=True)
        if not self.about:
            self._set("search", {"format": JOURNAL_FORMAT, "about": about, **more})
        self.about = about

    def _set(self, name: str, value: Any) -> None:
        with self._writing():
            self._study.set_user_attr(name, value)

    def _append(self, record: dict[str, Any], score: float | None, seconds: float, **parameters: Any) -> None:
        """`seconds` is the search's time so far. The score and the parameters are there for Optuna's own tools."""
        state = optuna.trial.TrialState.FAIL if score is None else optuna.trial.TrialState.COMPLETE
        attributes = {"run": record, "seconds": seconds}
        with self._writing():
            self._study.add_trial(
                optuna.trial.create_trial(state=state, value=score, user_attrs=attributes, **parameters)
            )
        self.seconds = seconds

    def _storage(self) -> optuna.storages.BaseStorage | None:
        """Optuna's own lock is a symbolic link, which takes rights on Windows and outlives a killed process."""
        lock: Any = threading.Lock()
        return optuna.storages.JournalStorage(JournalFileBackend(str(self.path), lock)) if self.path else None

    def _read(self) -> None:
        storage = self._storage()
        assert storage
        if _STUDY not in optuna.get_all_study_names(storage):
            first = self.path.read_bytes() if self.path else b""
            if b"\n" in first or not _OPENING.startswith(first[: len(_OPENING)]):
                raise ValueError("it holds no search")
            return
        study = optuna.load_study(study_name=_STUDY, storage=storage)
        attributes, trials = study.user_attrs, study.get_trials(deepcopy=False)
        if not attributes and not trials:
            return
        search = attributes["search"]
        if search["format"] not in range(1, JOURNAL_FORMAT + 1):
            raise UsageError(f"{self.path} is of format {search['format']!r:.20}: it needs a newer upslope")
        self.about, self.format = {**search["about"]}, search["format"]
        migrate_search(self.format, self.about)
        for trial in trials:
            self.seconds = float(trial.user_attrs["seconds"])
        self._load(attributes, [trial.user_attrs["run"] for trial in trials])

    def _refuse_kind(self) -> None:
        assert self.path
        raise UsageError(f"{self.path.parent} holds another kind of search. Choose another folder.")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror}. The trials so far are kept.") from error
