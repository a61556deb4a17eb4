"""Means, their confidence intervals, and verdicts in words. Seeds are summarised as by Agarwal et al. (2021)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from upslope.formatting import format_number

ENOUGH_SEEDS, ENOUGH_EPISODES = 5, 10  # with fewer, one unusual return would decide a verdict


def iqm(values: Any, axis: int = 0) -> Any:
    """The interquartile mean: what is left after the lowest and highest quarter, rounded down, are dropped.

    >>> float(iqm([1, 2, 4, 100]))
    3.0
    """
    ordered = np.sort(values, axis)
    count = ordered.shape[axis]
    return ordered.take(range(count // 4, count - count // 4), axis).mean(axis)


def t_quantile(df: int, level: float = 0.975) -> float:
    """A quantile of Student's t distribution, above its median.

    >>> round(t_quantile(9), 3)
    2.262
    """
    if df > 300:  # Fisher's expansion, which is good to five digits from here
        z = NormalDist().inv_cdf(level)
        return z + (z**3 + z) / (4 * df) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * df**2)
    return _exact_t_quantile(df, level)


@functools.cache
def _exact_t_quantile(df: int, level: float) -> float:
    """With t = sqrt(df) * tan(angle), the density is cos(angle)^(df - 1), which is smooth on a finite range."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (df - 1)))
    return math.sqrt(df) * math.tan(np.interp((2 * level - 1) * mass[-1], mass, edges))


def _estimate(values: Any, trimmed: bool) -> tuple[Any, Any, int]:
    """Over the first axis: the mean or the interquartile mean, its variance, and that one's degrees of freedom.

    The variance of a trimmed mean comes from the winsorised values (Yuen, 1974). That is a little low for few
    values, and covers 93.9% at five, so it is taken 1 / kept larger. With no trimming, this is the usual variance.
    """
    ordered = np.sort(np.asarray(values, float), 0)
    cut = len(ordered) // 4 * trimmed
    kept = ordered[cut : len(ordered) - cut]
    squares = ordered.clip(kept[0], kept[-1]).var(axis=0) * len(ordered)
    count = len(kept)
    return kept.mean(axis=0), squares / (count * (count - 1)) * (1 + bool(cut) / count), count - 1


def interval(values: Any, trimmed: bool = False) -> Any:
    """Student's 95% confidence interval of the mean over the first axis, or if `trimmed` of the interquartile mean.

    That of a mean is widened on the side of the longer tail, by the correction for skewness of Johnson (1978).

    >>> interval([1, 2, 3]).round(3).tolist()
    [-0.484, 4.484]
    """
    middle, variance, df = _estimate(values, trimmed)
    t, error = t_quantile(df), np.sqrt(variance)
    shift = 0 if trimmed else skewness(values) * (2 * t**2 + 1) / (6 * math.sqrt(len(values)))
    return np.array([middle + error * (np.minimum(shift, 0) - t), middle + error * (np.maximum(shift, 0) + t)])


def skewness(values: Any) -> Any:
    centered = np.asarray(values, float) - np.mean(values, axis=0)
    deviation = centered.std(axis=0)
    return ((centered / np.where(deviation, deviation, 1)) ** 3).mean(axis=0)


def of_episodes(returns: Sequence[float]) -> str:
    mean, count = format_number(float(np.mean(returns))), len(returns)
    if count == 1:
        return f"{mean} (one episode)"
    if min(returns) == max(returns):
        return f"{mean} (all {count} episodes returned the same, so there is no interval to give)"
    low, high = map(format_number, interval(returns))
    return f"{mean} (95% interval {low} to {high}, over {count} episodes)"


class Difference(NamedTuple):
    """One controller's return minus another's, episode by episode."""

    mean: float  #: the mean difference
    interval: tuple[float, float] | None  #: its 95% confidence interval; None if every episode gave the same difference
    wins: int  #: episodes in which the first did better
    losses: int  #: episodes in which it did worse
    episodes: int  #: the episodes in all


def paired(returns: Sequence[float], others: Sequence[float]) -> Difference:
    """Pairing takes out the luck that both had in an episode.

    >>> paired([11, 52, 33], [10, 51, 32])
    Difference(mean=1.0, interval=None, wins=3, losses=0, episodes=3)
    """
    gaps = np.subtract(returns, others, dtype=float)
    span = tuple(interval(gaps).tolist()) if np.ptp(gaps) else None
    return Difference(float(gaps.mean()), span, int((gaps > 0).sum()), int((gaps < 0).sum()), len(gaps))


def of_pairs(name: str, other_name: str, difference: Difference) -> str:
    """A plain verdict on two controllers that played the same episodes."""
    mean, span, wins, losses, count = difference
    gap, tally = f"{'+' * (mean > 0)}{format_number(mean)}", f"better in {wins} of {count} episodes, worse in {losses}"
    if count < ENOUGH_EPISODES:
        return f"{name} minus {other_name} is {gap} ({tally}): it takes {ENOUGH_EPISODES} episodes to judge."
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
    low, high = map(format_number, interval(scores, trimmed=True))
    doubt = "" if count >= ENOUGH_SEEDS else ", which is few"
    return f"{middle} (95% interval {low} to {high}, over {count} seeds{doubt})"


def compare(name: str, scores: Sequence[float], other_name: str, others: Sequence[float]) -> str:
    """A plain verdict on two groups of seeds."""
    if min(len(scores), len(others)) < ENOUGH_SEEDS:
        counts = f"{len(scores)} and {len(others)}; at least {ENOUGH_SEEDS} each are needed"
        return f"There are too few seeds to tell {name} from {other_name} ({counts})."
    (ours, a, a_df), (theirs, b, b_df) = _estimate(scores, True), _estimate(others, True)
    welch_df = int((a + b) ** 2 / (a**2 / a_df + b**2 / b_df) + 1e-9) if a + b else 1
    margin = t_quantile(welch_df) * math.sqrt(a + b)
    low, high = ours - theirs - margin, ours - theirs + margin
    span = f"95% interval of the difference {format_number(low)} to {format_number(high)}"
    if low <= 0 <= high:
        return f"These seeds do not tell {name} from {other_name} ({span})."
    return f"{name} is {'ahead of' if low > 0 else 'behind'} {other_name} ({span})."
