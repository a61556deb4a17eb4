"""Which settings mattered in a search, judged by the ranks of its trials, since a few may score wildly low."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from upslope.interfaces import Array
from upslope.search.results import TrialResult
from upslope.settings.ranges import Range

ENOUGH_TRIALS, _SHUFFLES = 8, 1000


class Influence(NamedTuple):
    name: str
    share: float  # of the ranks' variance that its value explains, beyond what any such fit would
    evident: bool  # shuffled scores give some setting as much less than once in ten times


def influences(ranges: dict[str, Range], trials: list[TrialResult]) -> list[Influence]:
    """The greatest first. Each setting is fitted alone: a parabola along its range, or a mean for each choice."""
    scores = np.array([trial.merit for trial in trials])
    ordered = np.sort(scores)
    ranks = (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2
    if len(trials) < ENOUGH_TRIALS or not np.ptp(ranks):
        return [Influence(name, 0.0, False) for name in ranges]
    shuffled = np.random.default_rng(0).permuted(np.tile(ranks, (_SHUFFLES, 1)), axis=1)
    columns = np.vstack([ranks, shuffled]).T - ranks.mean()
    shares = np.array(
        [_explained(_features(each, [t.values[name] for t in trials]), columns) for name, each in ranges.items()]
    )
    luck = np.quantile(shares[:, 1:].max(axis=0), 0.9)
    found = [
        Influence(name, max(float(share), 0.0), share > luck) for name, share in zip(ranges, shares[:, 0], strict=True)
    ]
    return sorted(found, key=lambda influence: -influence.share)


def _features(each: Range, values: list[object]) -> Array:
    places = np.array([-1 if (place := each.place(value)) is None else place for value in values])
    if each.ordered:
        return np.stack([np.ones_like(places), places < 0, places, places**2], axis=1)
    return np.array(places[:, None] == np.unique(places), float)


def _explained(features: Array, columns: Array) -> Array:
    """The adjusted R squared of a least-squares fit to each column, whose mean is zero."""
    fit, _, rank, _ = np.linalg.lstsq(features, columns)
    left, count = np.square(columns - features @ fit).sum(axis=0) / np.square(columns).sum(axis=0), len(columns)
    return np.array(1 - left * (count - 1) / (count - rank) if rank < count else 0 * left)
