"""The cost of each step under each requirement, and the penalty that it takes from the step's reward."""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.interfaces import FILLER, RUNNING, Array, Rollout
from upslope.jit.compiling import inline, kernel

LINEAR, EXCESS, PREDICTED = range(3)  # kinds of cost: see algorithms.lagrangian
KNOTS = 42  # ages from 1 to a million steps, each sqrt(2) times the one before
_TRACE = 0.9  # about gamma times GAE's lambda, so that sums with this discount vary as advantages do
COUNT, X, XX, Y, XY = range(5)


class Costs(NamedTuple):
    """For R requirements. Figures and signals count with their requirement's sign, so that lower is better."""

    kinds: Array  # (R,)
    signs: Array  # (R,)
    thresholds: Array  # (R,): what is taken off each signal or figure
    floors: Array  # (R,): the least that a predicted cost can be
    multipliers: Array  # (R,)
    lines: Array  # (R, KNOTS, 2): the intercept and slope of an episode's cost on its figure so far
    sums: Array  # (R, KNOTS, 5): for fitting those
    ages: Array  # (N,): of each episode in progress
    potentials: Array  # (N, R): the cost that was last predicted for it
    passed: Array  # (N, R, KNOTS): its figure as it passed each knot
    traces: Array  # (N, R + 1): its discounted sum of each cost, and last of the rewards
    moments: Array  # (R + 1, 3): the count, sum and sum of squares of those
    figures: Array  # (episodes, R): of the last that ended, in a ring
    ended: Array  # (1,): how many have


@inline
def _knot(age: float) -> int:
    return min(int(2 * math.log2(age) + 1e-9), KNOTS - 2)


@inline
def _predicted(costs: Costs, n: int, r: int, figure: float, ended: bool) -> float:
    """This step's change in the cost that is predicted for the whole episode."""
    age, lines, sums = costs.ages[n], costs.lines[r], costs.sums[r]
    knot, before = _knot(age), costs.potentials[n, r] if age > 1 else 0.0
    for k in range(_knot(age - 1) + 1 if age > 1 else 0, knot + 1):
        costs.passed[n, r, k] = figure
    if ended:
        now = max(figure - costs.thresholds[r], costs.floors[r])
        for k in range(knot + 1):
            x = costs.passed[n, r, k] - costs.thresholds[r]
            if math.isfinite(x):
                sums[k, COUNT] += 1
                sums[k, X] += x
                sums[k, XX] += x * x
                sums[k, Y] += now
                sums[k, XY] += x * now
    elif math.isfinite(figure):
        first, second = math.ceil(2 ** (knot / 2) - 1e-9), math.ceil(2 ** (knot / 2 + 0.5) - 1e-9)
        x, weight = figure - costs.thresholds[r], min((age - first) / max(second - first, 1), 1)
        now = (1 - weight) * (lines[knot, 0] + lines[knot, 1] * x)
        now += weight * (lines[knot + 1, 0] + lines[knot + 1, 1] * x)
    else:
        now = before
    costs.potentials[n, r] = now
    return now - before  # type: ignore[no-any-return]


@inline
def _trace(costs: Costs, n: int, index: int, x: float) -> None:
    costs.traces[n, index] = total = x + (_TRACE * costs.traces[n, index] if costs.ages[n] > 1 else 0.0)
    costs.moments[index, COUNT] += 1
    costs.moments[index, X] += total
    costs.moments[index, XX] += total * total


@kernel
def penalize(costs: Costs, rollout: Rollout, rewards: Array, out: Array) -> None:
    """Write `rewards` less each multiplier times its cost, and keep the figures of the episodes that end."""
    count = len(costs.kinds)
    for t in range(len(rewards)):
        for n in range(rewards.shape[1]):
            if t == 0 and rollout.restarted[n]:
                costs.ages[n] = 0
            out[t, n], ended = rewards[t, n], rollout.outcomes[t, n] != RUNNING
            if rollout.outcomes[t, n] == FILLER:
                continue
            costs.ages[n] += 1
            _trace(costs, n, count, rewards[t, n])
            for r in range(count):
                figure = costs.signs[r] * rollout.figures[t, n, r]
                cost = costs.signs[r] * rollout.signals[t, n, r] - costs.thresholds[r]
                if costs.kinds[r] == EXCESS:
                    cost = max(cost, 0.0)
                elif costs.kinds[r] == PREDICTED:
                    cost = _predicted(costs, n, r, figure, ended)
                _trace(costs, n, r, cost)
                out[t, n] -= costs.multipliers[r] * cost
                if ended:
                    costs.figures[costs.ended[0] % len(costs.figures), r] = figure
            if ended:
                costs.ages[n] = 0
                costs.ended[0] += 1
