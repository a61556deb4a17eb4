"""One-sided confidence bounds for a certificate, and the episodes that it takes to settle a claim."""

from __future__ import annotations

import functools
import math
from statistics import NormalDist

import numpy as np

from upslope.evaluation import stats
from upslope.interfaces import Array

_POWER = NormalDist().inv_cdf(0.98)


def _z(risk: float) -> float:
    return NormalDist().inv_cdf(1 - risk)


@functools.lru_cache(4096)
def upper_rate(events: int, count: int, risk: float) -> float:
    """The exact upper bound on a rate (Clopper and Pearson, 1934).

    >>> upper_rate(0, 299, 0.05) < 0.01 < upper_rate(0, 298, 0.05)
    True
    """
    k = np.arange(events + 1)
    log_ways = np.append(0, np.cumsum(np.log((count - k[:-1]) / k[1:])))
    low, high = events / count, 1.0
    while high - low > 1e-12:
        rate = (low + high) / 2
        as_few = np.exp(log_ways + k * math.log(rate) + (count - k) * math.log1p(-rate)).sum()
        low, high = (rate, high) if as_few > risk else (low, rate)
    return high


def upper_mean(values: Array, risk: float, worst: float) -> float:
    """The larger of two upper bounds on a mean. `worst` is the most that an episode is taken to be able to give.

    Student's is too low where a few episodes hold most of the total, since a sample tends to lack them. So the other
    adds one at `worst`, and weighs all at random (Gaffke, 2005). Its quantile comes from its first three moments.
    """
    count, sample = len(values), np.append(values, worst)
    if not (scale := float(np.ptp(sample))):
        return worst
    student = values.mean() + stats.t_quantile(count - 1, 1 - risk) * scale * (values / scale).std(ddof=1) / count**0.5
    centered = (sample - sample.mean()) / scale
    variance = (centered**2).mean() / (count + 2)
    skew = max(2 * (centered**3).mean() / ((count + 2) * (count + 3)) / variance**1.5, 1e-6)
    z = 2 / skew * ((1 - skew**2 / 36 + _z(risk) * skew / 6) ** 3 - 1)  # Wilson and Hilferty (1931)
    return float(max(student, sample.mean() + scale * z * math.sqrt(variance)))


def clean_episodes(share: float, risk: float) -> int:
    """The fewest that can show a share.

    >>> [clean_episodes(share, 0.05) for share in (0.95, 0.99, 0.999)]
    [59, 299, 2995]
    """
    return math.ceil(math.log(risk) / math.log(share))


def episodes_for_rate(rate: float, allowed: float, risk: float) -> float:
    """About how many tell a true `rate` of violations from the one that is `allowed`, 49 times in 50."""
    fewest = clean_episodes(1 - allowed if rate < allowed else allowed, risk)
    if (1 - rate if rate < allowed else rate) ** fewest >= 0.98:
        return fewest
    if not (gap := abs(allowed - rate)):
        return math.inf
    spread = _z(risk) * math.sqrt(allowed * (1 - allowed)) + _POWER * math.sqrt(rate * (1 - rate))
    return max((spread / gap) ** 2 + 1 / gap, fewest)


def episodes_for_mean(gap: float, deviation: float, reach: float, risk: float) -> float:
    """Likewise for a mean that is `gap` from its limit. An unseen episode may lie `reach` beyond the mean."""
    if gap <= 0:
        return math.inf
    return ((_z(risk) + _POWER) * min(deviation / gap, 1e9)) ** 2 - 1.05 * math.log(risk) * reach / gap
