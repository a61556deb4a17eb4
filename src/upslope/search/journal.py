"""The record of a search by `tune`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

from optuna import distributions

from upslope.search.journal_file import JournalFile
from upslope.search.results import TrialResult, Verdict
from upslope.settings.ranges import Choices, Range, Span, spelt
from upslope.settings.search import SearchOptions
from upslope.storage.validation import conform, conform_each


class SearchState(NamedTuple):
    """How far the search has come under these bounds. Larger ones take it up again from its trials."""

    bounds: list[float | None]
    trials: int | None = None  # how many there were, once the race has begun
    winner: TrialResult | None = None  # the run whose policy was kept, once it has finished
    verdict: Verdict | None = None
    conclusion: str = ""
    earlier: SearchState | None = None  # where it finished under lesser bounds, until it finishes again


class Journal(JournalFile):
    def __init__(self, folder: Path | None) -> None:
        self.ranges: dict[str, Range] = {}
        self.results: dict[tuple[str, int, int], TrialResult] = {}
        self.standing = SearchState([])
        super().__init__(folder)

    def trials(self) -> list[TrialResult]:
        """In order, without any beyond those that the race was run on."""
        return sorted(result for result in self.results.values() if result.stage == "trial")[: self.standing.trials]

    def asks_for_more(self, options: SearchOptions) -> bool:
        """Whether these bounds allow more than it has had. Lesser ones must not replace a finished one's result."""
        trials, seconds = options.most_trials, options.tune_seconds or math.inf
        if self.standing.bounds == [trials, options.tune_seconds]:
            return False
        earlier_seconds = (self.standing.bounds[1:] or [None])[0] or 0
        return trials > len(self.trials()) and seconds > max(self.seconds, earlier_seconds)

    def begin(self, about: dict[str, Any], ranges: dict[str, Range]) -> None:
        self._begin(about, ranges={name: vars(each) for name, each in ranges.items()})
        self.ranges = ranges

    def add(self, result: TrialResult, seconds: float) -> None:
        shown = {name: pair for name, each in self.ranges.items() if (pair := _shown(each, result.values[name]))}
        params, spaces = ({name: pair[side] for name, pair in shown.items()} for side in (0, 1))
        self._append(result._asdict(), result.score, seconds, params=params, distributions=spaces)
        self.results[result.key] = result

    def stand(self, standing: SearchState) -> None:
        self._set("standing", _plain(standing))
        self.standing = standing

    def _load(self, attributes: dict[str, Any], records: list[dict[str, Any]]) -> None:
        if self.about["algorithm"] == "solve":
            self._refuse_kind()
        self.ranges = {name: _range(**ends) for name, ends in attributes["search"]["ranges"].items()}
        self.results = {result.key: result for result in map(self._result, records)}
        self.standing = self._standing(attributes.get("standing", {"bounds": []}))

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
        conform_each([result.seconds, result.score or 0, result.unseen or 0, result.violation], 0.0, "a run's numbers")
        scored = [result.score] + [result.unseen] * (result.stage == "verdict")
        if any((score is None) != bool(result.failure) for score in scored):
            raise ValueError("a run has neither a score nor a failure")
        return result._replace(values={name: _hashable(result.values[name]) for name in self.ranges})


def _plain(record: Any) -> dict[str, Any]:
    return {name: _plain(part) if hasattr(part, "_asdict") else part for name, part in record._asdict().items()}


def _verdict(stored: Any) -> Verdict:
    verdict = Verdict(**stored)
    conform(list(verdict), [0, 0, math.nan, math.nan, math.nan, math.nan, False, 0, 0], "its verdict")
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
