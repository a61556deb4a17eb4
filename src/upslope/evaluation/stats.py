"""Summaries that stay honest with few samples (after Agarwal et al., 2021)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.formatting import format_number
from upslope.interfaces import Array

RESAMPLES = 2000
ENOUGH_SEEDS, ENOUGH_EPISODES = 5, 10  # below these a bootstrap interval is far too narrow


def iqm(values: Any, axis: int = 0) -> Any:
    """The interquartile mean: what is left after the lowest and highest quarter, rounded down, are dropped.

    >>> float(iqm([1, 2, 4, 100]))
    3.0
    """
    ordered = np.sort(values, axis)
    count = ordered.shape[axis]
    return ordered.take(range(count // 4, count - count // 4), axis).mean(axis)


def _resampled(values: Array, statistic: Callable[..., Any], rng: np.random.Generator) -> Array:
    batch = min(max(4_000_000 // values.size, 1), RESAMPLES)  # bounds the memory
    draws = (rng.integers(len(values), size=(batch, len(values))) for _ in range(RESAMPLES // batch))
    return np.concatenate([statistic(values[rows], axis=1) for rows in draws])


def interval(values: Any, statistic: Callable[..., Any]) -> Any:
    """The 95% percentile bootstrap interval of `statistic` over the first axis. It is the same every time."""
    return np.percentile(_resampled(np.sort(values, 0), statistic, np.random.default_rng(0)), [2.5, 97.5], axis=0)


def of_episodes(returns: Sequence[float]) -> str:
    mean, count = format_number(float(np.mean(returns))), len(returns)
    if count == 1:
        return f"{mean} (one episode)"
    if min(returns) == max(returns):
        return f"{mean} (all {count} episodes returned the same, so there is no interval to give)"
    low, high = map(format_number, interval(returns, np.mean))
    return f"{mean} (95% interval {low} to {high}, over {count} episodes)"


class Difference(NamedTuple):
    """One controller's return less another's, episode by episode."""

    mean: float
    interval: tuple[float, float] | None  # 95%; None if every episode gave the same difference
    wins: int
    losses: int
    episodes: int


def paired(returns: Sequence[float], others: Sequence[float]) -> Difference:
    """Pairing takes out the luck that both had in an episode.

    >>> paired([11, 52, 33], [10, 51, 32])
    Difference(mean=1.0, interval=None, wins=3, losses=0, episodes=3)
    """
    gaps = np.subtract(returns, others, dtype=float)
    span = tuple(interval(gaps, np.mean).tolist()) if np.ptp(gaps) else None
    return Difference(float(gaps.mean()), span, int((gaps > 0).sum()), int((gaps < 0).sum()), len(gaps))


def of_pairs(name: str, other_name: str, difference: Difference) -> str:
    """A plain verdict on two controllers that played the same episodes."""
    mean, span, wins, losses, count = difference
    gap, tally = f"{'+' * (mean > 0)}{format_number(mean)}", f"better in {wins} of {count} episodes, worse in {losses}"
    if count < ENOUGH_EPISODES:
        return f"{name} less {other_name} is {gap} ({tally}): it takes {ENOUGH_EPISODES} episodes to judge."
    low, high = span or (mean, mean)
    doubt = (
        f"95% interval {format_number(low)} to {format_number(high)}; {tally}"
        if span
        else f"the same in all {count} episodes"
    )
    if low <= 0 <= high:
        return f"These episodes do not tell {name} from {other_name}: paired difference {gap} ({doubt})."
    return f"{name} is {'ahead of' if low > 0 else 'behind'} {other_name}: paired difference {gap} ({doubt})."


def of_seeds(scores: Sequence[float]) -> str:
    middle, count = format_number(iqm(scores)), len(scores)
    if count == 1:
        return f"{middle} (one seed, which proves little)"
    if min(scores) == max(scores):
        return f"{middle} (all {count} seeds scored the same, so there is no interval to give)"
    low, high = map(format_number, interval(scores, iqm))
    doubt = "" if count >= ENOUGH_SEEDS else ", too few to trust it"
    return f"{middle} (95% interval {low} to {high}, over {count} seeds{doubt})"


def compare(name: str, scores: Sequence[float], other_name: str, others: Sequence[float]) -> str:
    """A plain verdict on two groups of seeds."""
    if min(len(scores), len(others)) < ENOUGH_SEEDS:
        counts = f"{len(scores)} and {len(others)}; at least {ENOUGH_SEEDS} each are needed"
        return f"There are too few seeds to tell {name} from {other_name} ({counts})."
    rng = np.random.default_rng(0)
    gaps = _resampled(np.sort(scores), iqm, rng) - _resampled(np.sort(others), iqm, rng)
    low, high = np.percentile(gaps, [2.5, 97.5])
    span = f"95% interval of the difference {format_number(low)} to {format_number(high)}"
    if low <= 0 <= high:
        return f"These seeds do not tell {name} from {other_name} ({span})."
    return f"{name} is {'ahead of' if low > 0 else 'behind'} {other_name} ({span})."
