"""The record of a search: an Optuna journal, with one line of JSON for each finished run.

Optuna unpickles only the snapshots of a Redis journal. Its file backend has none.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna import distributions
from optuna.storages.journal import JournalFileBackend

from upslope.errors import RunError, UsageError
from upslope.search.results import TrialResult, Verdict
from upslope.settings.ranges import Choices, Range, Span, spelt
from upslope.storage.migrations import JOURNAL_FORMAT, migrate_search
from upslope.storage.run_folder import JOURNAL
from upslope.storage.validation import conform, conform_each

_STUDY, _OPENING = "upslope", b'{"op_code":'
_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class SearchState(NamedTuple):
    """How far the search has come under these bounds. Larger ones take it up again from its trials."""

    bounds: list[float | None]
    trials: int | None = None  # how many there were, once the race has begun
    winner: TrialResult | None = None  # the run whose policy was kept, once it has finished
    verdict: Verdict | None = None
    conclusion: str = ""
    earlier: SearchState | None = None  # where it finished under lesser bounds, until it finishes again


def new_study(**options: Any) -> optuna.Study:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each one
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(level)


class Journal:
    """With no folder it is kept in memory. Opening one changes nothing, so a search that is going can be read."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder / JOURNAL
        self.format = JOURNAL_FORMAT
        self.about: dict[str, Any] = {}  # what is searched; empty until the search has begun
        self.ranges: dict[str, Range] = {}
        self.results: dict[tuple[str, int, int], TrialResult] = {}
        self.standing, self.seconds = SearchState([]), 0.0
        if self.path and self.path.exists():
            try:
                self._read()
            except OSError as error:
                raise UsageError(f"cannot read {self.path}: {error.strerror}") from error
            except UsageError:
                raise
            except _MALFORMED as error:
                raise UsageError(f"{self.path} is damaged ({error}). To search again, use another --out.") from None

    def trials(self) -> list[TrialResult]:
        """In order, without any beyond those that the race was run on."""
        return sorted(result for result in self.results.values() if result.stage == "trial")[: self.standing.trials]

    def begin(self, about: dict[str, Any], ranges: dict[str, Range]) -> None:
        """The caller holds the folder's lock."""
        with self._writing():
            if self.path and self.path.exists():  # Optuna skips a line that a crash cut short, but would append to it
                os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)
            self._study = new_study(storage=self._storage(), study_name=_STUDY, load_if_exists=True)
            if not self.about:
                ends = {name: vars(each) for name, each in ranges.items()}
                self._study.set_user_attr("search", {"format": JOURNAL_FORMAT, "about": about, "ranges": ends})
        self.about, self.ranges = about, ranges

    def add(self, result: TrialResult, seconds: float) -> None:
        """`seconds` is the search's time so far. The parameters are there for Optuna's own tools."""
        shown = {name: _shown(each, result.values[name]) for name, each in self.ranges.items()}
        trial = optuna.trial.create_trial(
            state=optuna.trial.TrialState.FAIL if result.failure else optuna.trial.TrialState.COMPLETE,
            value=result.score,
            params={name: pair[0] for name, pair in shown.items() if pair},
            distributions={name: pair[1] for name, pair in shown.items() if pair},
            user_attrs={"run": result._asdict(), "seconds": seconds},
        )
        with self._writing():
            self._study.add_trial(trial)
        self.results[result.key], self.seconds = result, seconds

    def stand(self, standing: SearchState) -> None:
        with self._writing():
            self._study.set_user_attr("standing", _plain(standing))
        self.standing = standing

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
        if not study.user_attrs and not study.trials:
            return
        search = study.user_attrs["search"]
        if search["format"] not in range(1, JOURNAL_FORMAT + 1):
            raise UsageError(f"{self.path} is of format {search['format']!r:.20}: it needs a newer upslope")
        self.about = {**search["about"]}
        self.format = search["format"]
        migrate_search(self.format, self.about)
        self.ranges = {name: _range(**ends) for name, ends in search["ranges"].items()}
        for trial in study.get_trials(deepcopy=False):
            result, self.seconds = self._result(trial.user_attrs["run"]), float(trial.user_attrs["seconds"])
            self.results[result.key] = result
        self.standing = self._standing(study.user_attrs.get("standing", {"bounds": []}))

    def _standing(self, plain: Any) -> SearchState:
        stored = SearchState(**plain)
        conform([stored.trials or 0, stored.conclusion], [0, ""], "its standing")
        conform_each([bound or 0 for bound in stored.bounds], 0.0, "its bounds")
        return stored._replace(
            winner=self._result(stored.winner) if stored.winner else None,
            verdict=_verdict(stored.verdict) if stored.verdict else None,
            earlier=self._standing(stored.earlier) if stored.earlier else None,
        )

    def _result(self, stored: Any) -> TrialResult:
        result = TrialResult(**stored)
        conform(list(result.key), ["", 0, 0], "a run")
        conform_each([result.seconds, result.score or 0, result.unseen or 0], 0.0, "a run's numbers")
        scored = [result.score] + [result.unseen] * (result.stage == "verdict")
        if any((score is None) != bool(result.failure) for score in scored):
            raise ValueError("a run has neither a score nor a failure")
        return result._replace(values={name: _hashable(result.values[name]) for name in self.ranges})

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror}. The trials so far are kept.") from error


def _plain(record: Any) -> dict[str, Any]:
    return {name: _plain(part) if hasattr(part, "_asdict") else part for name, part in record._asdict().items()}


def _verdict(stored: Any) -> Verdict:
    verdict = Verdict(**stored)
    conform(list(verdict), [0, 0, math.nan, math.nan, math.nan, math.nan, False], "its verdict")
    return verdict


def _range(values: Any = None, **ends: Any) -> Range:
    if values is not None:
        return Choices(tuple(map(_hashable, values)))
    conform_each(ends, 0.0, "a range")
    if not ends["low"] < ends["high"]:
        raise ValueError("a range is empty")
    return Span(**ends)


def _hashable(value: Any) -> Any:
    value = tuple(value) if isinstance(value, list) else value
    hash(value)
    return value


def _shown(each: Range, value: Any) -> tuple[Any, distributions.BaseDistribution] | None:
    """As a parameter of Optuna's, unless it is the preset's and outside the range."""
    if isinstance(each, Choices):
        names = {choice: spelt(choice) if isinstance(choice, tuple) else choice for choice in each.values}
        return (names[value], distributions.CategoricalDistribution([*names.values()])) if value in names else None
    inside = isinstance(value, int | float) and each.low <= value <= each.high
    return (value, distributions.FloatDistribution(each.low, each.high, log=each.low > 0)) if inside else None
