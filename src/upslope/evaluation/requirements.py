"""What some episodes say of each requirement: met, broken, or not shown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from upslope.algorithms.safety_margin import aimed_rate, shortfall, upper_tail
from upslope.evaluation import bounds, stats
from upslope.formatting import format_number, format_verdict
from upslope.interfaces import Array
from upslope.settings.requirements import Requirement, parse
from upslope.storage.validation import conform

RISK = 0.05  # that any requirement which is called met is not. Several share it (Bonferroni).
FEWEST_FOR_A_MEAN = 30  # episodes
_FOR_AN_UNSEEN_COST = 1000  # episodes, in which one that comes once in 300 would show
_HOPELESS = 10**9  # episodes

Figures: TypeAlias = Mapping[str, Sequence[float]]  # by a requirement's text, its figure in each episode


class RequirementResult(NamedTuple):
    """The statistical test of one requirement."""

    text: str  #: the requirement
    met: bool | None  #: True, False, or None for "not shown"
    value: float  #: the figure's mean; or for a requirement with a share, the share of the episodes that kept the limit
    interval: tuple[float, float] | None  #: one-sided bounds on that. None if the episodes cannot give any.
    episodes: int  #: the episodes that were played
    needed: int | None = None  #: if it is not shown: about how many episodes would settle it, if any number would
    identical: bool = False  #: whether the simulator played the same episode every time

    @property
    def verdict(self) -> str:
        """In words: met, broken or not shown."""
        return format_verdict(self.met)


def judge(figures: Figures, identical: bool = False) -> list[RequirementResult]:
    """This is a test only if the controller and the number of episodes were fixed before they were played."""
    return [_judge(parse(text), np.array(each), RISK / len(figures), identical) for text, each in figures.items()]


def restored_results(stored: Iterable[Sequence[Any]]) -> list[RequirementResult]:
    """From their fields, as a file holds them. Raises ValueError or TypeError if they are no such."""
    results = [RequirementResult(*each) for each in stored]
    for text, met, value, interval, episodes, needed, _ in results:
        parts = [
            parse(str(text)).text,
            False if met is None else met,
            value,
            [*(interval or (0, 0))],
            episodes,
            needed or 0,
        ]
        conform(parts, ["", False, 0.0, [0.0, 0.0], 0, 0], "a certificate")
    return [each._replace(interval=each.interval and (each.interval[0], each.interval[1])) for each in results]


def estimate(requirement: Requirement, figures: Sequence[float] | Array) -> float:
    """A result's `value`."""
    if requirement.share is None:
        return math.fsum(figures) / len(figures) if np.ptp(figures) else float(figures[0])
    return float(np.mean(requirement.sign * np.asarray(figures) <= requirement.sign * requirement.limit))


def violation(figures: Figures, doubt: float = 1.3) -> float:
    """For ranking controllers: 0 if all requirements look certifiable, and more the further they are from that.

    Each adds up to 1 for being too close to its limit, and beyond that if it is past it.
    """
    total = 0.0
    for requirement, each in ((parse(text), np.array(each)) for text, each in figures.items() if len(each)):
        if (short := shortfall(requirement, each, doubt)) > 0:
            size = abs(requirement.limit) or 1.0
            total += (not _looks_met(requirement, each)) + short / (short + size)
    return total


def enough_episodes(texts: Iterable[str]) -> int:
    """For `violation` to be trusted. A runaway gives no warning, so a share takes enough for one to have shown."""
    return math.ceil(max(1 / aimed_rate(share) if (share := parse(text).share) else 0 for text in texts))


def episodes_to_settle(figures: Figures) -> float:
    """Going by a pilot's `figures`, and with some room for their luck."""
    return max(_planned(parse(text), np.array(each), RISK / len(figures)) for text, each in figures.items())


def _planned(requirement: Requirement, figures: Array, risk: float) -> float:
    """A mean that a few episodes decide takes more, so that those show up: Cochran's rule of 25 skewness squared."""
    needed = _needed(requirement, figures, risk, doubt=1.7)
    if requirement.share:
        return needed
    if np.ptp(figures):
        return max(needed, 25 * float(stats.skewness(figures)) ** 2)
    if needed == math.inf:  # more of the same would show nothing new
        return FEWEST_FOR_A_MEAN
    return max(needed, _FOR_AN_UNSEEN_COST * _looks_met(requirement, figures))


def _looks_met(requirement: Requirement, figures: Array) -> bool:
    value = estimate(requirement, figures)
    return value >= requirement.share if requirement.share else requirement.sign * (value - requirement.limit) <= 0


def _judge(requirement: Requirement, figures: Array, risk: float, identical: bool) -> RequirementResult:
    text, value, count, share = requirement.text, estimate(requirement, figures), len(figures), requirement.share
    interval: tuple[float, float] | None = None
    if identical and share:  # one episode says nothing of a share of many
        return RequirementResult(text, None if value else False, value, None, count, None, True)
    if share:
        kept = round(value * count)
        interval = low, high = 1 - bounds.upper_rate(count - kept, count, risk), bounds.upper_rate(kept, count, risk)
        met = True if low >= share else False if high < share else None
    elif count > 1:
        least, most = _extremes(requirement, figures)
        interval = low, high = 0.0 - bounds.upper_mean(-figures, risk, -least), bounds.upper_mean(figures, risk, most)
        best, worst = sorted(requirement.sign * (end - requirement.limit) for end in interval)
        met = True if worst <= 0 and count >= FEWEST_FOR_A_MEAN else False if best > 0 else None
    else:
        met = None
    needed = _needed(requirement, figures, risk, 0) if met is None else math.inf
    more = _more(needed, count) if needed < _HOPELESS else None
    return RequirementResult(text, met, value, interval, count, more, identical)


def _more(needed: float, count: int) -> int:
    return math.ceil(needed) if needed > count else 2 * count


def _extremes(requirement: Requirement, figures: Array) -> tuple[float, float]:
    """A figure that has yet to change may still do so: toward its limit, by its own size, or by 1 as a flag does."""
    least, most = float(figures.min()), float(figures.max())
    if least < most:
        return least, most
    other = most + requirement.sign * (1 if _looks_met(requirement, figures) else -1) * (abs(most) or 1)
    return min(most, other), max(most, other)


def _needed(requirement: Requirement, figures: Array, risk: float, doubt: float) -> float:
    """`doubt` moves the estimate toward the limit, by so many standard errors."""
    values, limit, count = requirement.sign * figures, requirement.sign * requirement.limit, len(figures)
    if requirement.share is None:
        least, most = sorted(requirement.sign * end for end in _extremes(requirement, figures))
        mean, deviation = requirement.sign * estimate(requirement, figures), float(values.std())
        gap = abs(mean - limit) - doubt * deviation / math.sqrt(count)
        reach = most - mean if mean <= limit else mean - least
        return max(bounds.episodes_for_mean(gap, deviation, reach, risk), FEWEST_FOR_A_MEAN)
    rate, allowed = float((values > limit).mean()), 1 - requirement.share
    if not rate:
        start, above, excess = upper_tail(values)
        rate = doubt * min(1 / count, 100 * above * math.exp((start - limit) / excess) if excess else 1)
        return bounds.episodes_for_rate(min(rate, allowed / 2), allowed, risk)
    error = doubt * math.sqrt(rate * (1 - rate) / count)
    rate = min(rate + error, allowed) if rate < allowed else max(rate - error, allowed)
    return bounds.episodes_for_rate(rate, allowed, risk)


def shown(requirement: Requirement, value: float) -> str:
    """A result's value, or an end of its interval, with the digits that tell it from the limit."""
    if not requirement.share:
        return _figure_text(value, requirement.limit)
    digits = next((n for n in range(1, 6) if round(value, n + 2) not in (requirement.share, 1)), 0)
    return f"{value:.{digits}%}"


def beside_limit(requirement: Requirement, figure: float) -> str:
    """
    >>> beside_limit(parse("max(heat) <= 375 in 99%"), 381.26)
    '381.3 > 375'
    """
    sign = "<" if figure < requirement.limit else ">" if figure > requirement.limit else "="
    return f"{_figure_text(figure, requirement.limit)} {sign} {requirement.limit:,.12g}"


def _figure_text(value: float, limit: float) -> str:
    if value == limit or abs(value - limit) > 0.01 * abs(limit):
        return format_number(value)
    return f"{value:,.{min(2 + math.ceil(math.log10(abs(limit / (value - limit)))), 17)}g}"


def explained(result: RequirementResult) -> str:
    """The verdict on one requirement, and its grounds."""
    requirement, count = parse(result.text), f"{result.episodes:,} episode{'s' * (result.episodes != 1)}"
    value = shown(requirement, result.value)
    grounds = f"it held in {value} of {count}" if requirement.share else f"the mean is {value} over {count}"
    if result.interval:
        low, high = (shown(requirement, end) for end in result.interval)
        at_least = (bool(requirement.share) or requirement.sign < 0) != (result.met is False)
        grounds += (
            f" ({low} to {high})" if result.met is None else f" (at least {low})" if at_least else f" (at most {high})"
        )
    return f"{result.text} is {result.verdict}: {grounds}.{_advice(result, requirement)}"


def _advice(result: RequirementResult, requirement: Requirement) -> str:
    if result.identical and result.met is None and not result.needed:
        return (
            " But the simulator played the same episode every time, which proves nothing about other episodes."
            " Draw its start or its parameters at random, as with --vary."
        )
    if result.met is not None:
        return " The simulator played the same episode every time." * result.identical
    if result.needed:
        return f" About {result.needed:,} episodes would settle it."
    if requirement.share:
        return " That is too close to the limit for any number of episodes to settle."
    return f' No number of episodes can settle a mean that is at its limit: ask for "{result.text} in 99%".'
