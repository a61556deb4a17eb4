"""The figures that requirements are about, followed step by step through the episodes of N environments."""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.interfaces import FILLER, RUNNING, Array
from upslope.jit.compiling import kernel

LAST, SUM, MEAN, MAX, MIN = range(5)  # as in settings.requirements.REDUCTIONS
REWARD, STEP, TRAVEL = -1, -2, -3  # the sources of the built-in figures


class MissingFigureError(Exception):
    """`Gauges.fault` says where."""


class Gauges(NamedTuple):
    """For R requirements."""

    sources: Array  # (R,): a column of the infos, or a built-in source
    reductions: Array  # (R,)
    inverse_ranges: Array  # (A,): of each continuous action, and 0 for a choice
    previous: Array  # (N, A): the last step's controls
    ages: Array  # (N,): the steps of the episode so far; 0 once it has ended
    signals: Array  # (N, R): the last step's own values
    sums: Array  # (N, R)
    figures: Array  # (N, R): of the episode up to the last step
    fault: Array  # the environment and the requirement whose value was missing or not finite


@kernel
def measure(gauges: Gauges, infos: Array, rewards: Array, controls: Array, outcomes: Array) -> None:
    """After a step. `infos` has NaN for a number that is missing."""
    for n in range(len(outcomes)):
        if outcomes[n] == FILLER:
            continue
        age, travel = gauges.ages[n] + 1, 0.0
        for j in range(controls.shape[1]):
            if age > 1:
                travel += abs(controls[n, j] - gauges.previous[n, j]) * gauges.inverse_ranges[j]
            gauges.previous[n, j] = controls[n, j]
        for r in range(len(gauges.sources)):
            source, reduction = gauges.sources[r], gauges.reductions[r]
            x = infos[n, source] if source >= 0 else rewards[n] if source == REWARD else 1 if source == STEP else travel
            if not math.isfinite(x) and (reduction != LAST or outcomes[n] != RUNNING):
                gauges.fault[0], gauges.fault[1] = n, r
                raise MissingFigureError
            gauges.signals[n, r], figure = x, gauges.figures[n, r]
            gauges.sums[n, r] = total = x if age == 1 else gauges.sums[n, r] + x
            if reduction in (SUM, MEAN):
                gauges.figures[n, r] = total if reduction == SUM else total / age
            elif reduction == LAST or age == 1 or (x > figure if reduction == MAX else x < figure):
                gauges.figures[n, r] = x
        gauges.ages[n] = age if outcomes[n] == RUNNING else 0
