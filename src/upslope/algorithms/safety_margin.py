"""How far some episodes are from meeting a requirement with enough room to be certified."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from upslope.interfaces import Array
from upslope.settings.requirements import Requirement

_MEAN_MARGIN = 0.08  # standard deviations of an episode's figure, which about 2,000 episodes can show
_SHOWN_BY = 1500  # episodes, that should be able to show a share


def aimed_rate(share: float) -> float:
    """The rate of violations to aim at, where `1 - share` is allowed.

    >>> round(aimed_rate(0.99), 4), round(aimed_rate(0.9), 3)
    (0.0025, 0.077)
    """
    return max(1 - share - 3 * math.sqrt(share * (1 - share) / _SHOWN_BY), (1 - share) / 4)


def upper_tail(values: Array) -> tuple[float, float, float]:
    """A high value, the share of `values` above it, and their mean excess: an exponential tail (Weissman, 1978)."""
    ordered, count = np.sort(values), min(max(math.isqrt(len(values)), 3), len(values) - 1)
    start = float(ordered[-count - 1])
    return start, max(count, 1) / len(values), float((ordered[-count - 1 :] - start).sum() / max(count, 1))


def shortfall(requirement: Requirement, figures: Array, doubt: float) -> float:
    """In the figure's units. It is above zero if the limit is broken, or too close.

    `doubt` is how many standard errors are added, for the luck of these episodes.
    """
    values, limit = requirement.sign * np.asarray(figures, float), requirement.sign * requirement.limit
    if values.min() == values.max():
        return float(values[0] - limit)
    if requirement.share is None:
        return float(values.mean() + (_MEAN_MARGIN + doubt / math.sqrt(len(values))) * values.std() - limit)
    rate, (start, above, excess) = aimed_rate(requirement.share), upper_tail(values)
    if rate >= above:
        rate = np.clip(rate - doubt * math.sqrt(rate * (1 - rate) / len(values)), 0, 1)
        return float(np.quantile(values, 1 - rate, method="higher") - limit)
    return start + excess * max(math.log(above / rate) + doubt / math.sqrt(above * len(values)), 0) - limit


def headline(requirement: Requirement, figures: Array | Sequence[float]) -> float:
    """The number to show beside the limit: the mean, or the quantile at the requirement's share."""
    values = requirement.sign * np.asarray(figures)
    figure = np.quantile(values, requirement.share, method="inverted_cdf") if requirement.share else values.mean()
    return requirement.sign * float(figure) + 0.0
