"""RandomState's binomial, whose draws NumPy keeps as they were while it corrects a Generator's.

It inverts the distribution for a small mean, and otherwise uses the BTPE of Kachitvichyanukul and Schmeiser (1988).
"""

from __future__ import annotations

import math
from typing import Any


def draw(source: Any, n: Any, p: Any) -> Any:
    rarer = p if p <= 0.5 else 1 - p
    count = _by_inversion(source, n, rarer) if rarer * n <= 30 else _by_rejection(source, n, rarer)
    return count if p <= 0.5 else n - count


def _by_inversion(source: Any, n: Any, p: Any) -> Any:
    most = min(n, int(n * p + 10 * math.sqrt(n * p * (1 - p) + 1)))
    while True:
        left, chance = source.double(), math.exp(n * math.log(1 - p))
        for count in range(most + 1):
            if left <= chance:
                return count
            left, chance = left - chance, (n - count) * p * chance / ((count + 1) * (1 - p))


def _by_rejection(source: Any, n: Any, p: Any) -> Any:
    """Under a hat made of a triangle, two parallelograms and two exponential tails."""
    peak = n * p + p
    mode = math.floor(peak)
    half, height = math.floor(2.195 * math.sqrt(n * p * (1 - p)) - 4.6 * (1 - p)) + 0.5, 0.134 + 20.5 / (15.3 + mode)
    low, high = mode + 0.5 - half, mode + 0.5 + half
    below, above = (peak - low) / (peak - low * p), (high - peak) / (high * (1 - p))
    below, above = below * (1 + below / 2), above * (1 + above / 2)
    body = half * (1 + 2 * height)
    with_tail = body + height / below
    while True:
        u, v = source.double() * (with_tail + height / above), source.double()
        if u <= half:
            return math.floor(mode + 0.5 - half * v + u)
        if u <= body:
            x = low + (u - half) / height
            count, v = math.floor(x), v * height + 1 - abs(mode - x + 0.5) / half
            inside = v <= 1
        elif v == 0:
            continue
        elif u <= with_tail:
            count, v = math.floor(low + math.log(v) / below), v * (u - body) * below
            inside = count >= 0
        else:
            count, v = math.floor(high - math.log(v) / above), v * (u - with_tail) * above
            inside = count <= n
        if inside and (v <= 0 or _is_accepted(v, count, mode, n, p)):
            return count


def _is_accepted(v: Any, count: Any, mode: Any, n: Any, p: Any) -> Any:
    """Whether `v` is at most the chance of `count` over that of the mode."""
    away, variance, odds = abs(count - mode), n * p * (1 - p), p / (1 - p)
    if not 20 < away < variance / 2 - 1:
        ratio = 1.0
        for between in range(min(count, mode) + 1, max(count, mode) + 1):
            factor = odds * (n + 1) / between - odds
            ratio = ratio * factor if count > mode else ratio / factor
        return v <= ratio
    normal, doubt = (
        -away * away / (2 * variance),
        away / variance * ((away * (away / 3 + 0.625) + 1 / 6) / variance + 0.5),
    )
    if abs(math.log(v) - normal) > doubt:
        return math.log(v) < normal
    a, b, c, d = mode + 1.0, n + 1.0 - mode, count + 1.0, n + 1.0 - count
    bound = (mode + 0.5) * math.log(a / c) + (n - mode + 0.5) * math.log(b / d)
    bound += (count - mode) * math.log(d * p / (c * (1 - p)))
    return math.log(v) <= bound + _stirling(a) + _stirling(b) + _stirling(c) + _stirling(d)


def _stirling(x: Any) -> Any:
    """The remainder of Stirling's formula. Its 13,680 for 13,860 is NumPy's, as is adding all four above."""
    square = x * x
    return (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320
