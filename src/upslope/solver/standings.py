"""Who is ahead, and which recipes go on. These are pure functions of the candidates' returns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from upslope.solver.recipes import Recipe
from upslope.solver.results import CONSTANT, Candidate

_LEVEL = 0.03  # of the leader's gain over a constant action: less than this is no gain
CLEAR_FROM = 3  # episodes; fewer say nothing of the noise
_IN_REACH = 0.75  # likewise: a recipe with less does not get the longest runs


def lead(returns: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """The mean difference on the episodes that both have played, and its standard error.

    >>> lead([3, 5, 9], [1, 1])
    (3.0, 1.0)
    """
    count = min(len(returns), len(others))
    gaps = np.subtract(returns[:count], others[:count], dtype=float)
    return float(gaps.mean()), float(gaps.std(ddof=1) / math.sqrt(count)) if count > 1 else 0.0


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those with a policy, best first, by their leads over the one that has played most. Ties go to longer runs.

    Any that keeps the requirements comes before any that does not.
    """
    scored = [each for each in candidates if each.returns]
    most = max((each.returns for each in scored), key=len, default=())
    unscored = [each for each in candidates if not (each.returns or each.failure)]
    return [
        *sorted(scored, key=lambda each: (each.violation, -lead(each.returns, most)[0], -each.round, each.slot)),
        *sorted(unscored, key=lambda each: (each.recipe == CONSTANT, -each.round, each.slot)),
    ]


def champion(finalists: Sequence[Candidate], holder: Candidate | None) -> Candidate:
    """The best, except that the `holder`, an earlier winner, must be beaten clearly."""
    best = ranked(finalists)[0]
    if not holder or not (holder.returns and best.returns):
        return holder if holder and not best.returns else best
    if best.violation != holder.violation:
        return best
    gap, error = lead(best.returns, holder.returns)
    return best if gap > 2 * error and min(len(best.returns), len(holder.returns)) >= CLEAR_FROM else holder


def promoted(
    candidates: Sequence[Candidate], recipes: Sequence[Recipe], count: int, last: bool, random_length: float
) -> list[Recipe]:
    """The recipes of the next round's `count` runs, out of `recipes`, which are in order of priority.

    Leaders go on. A run that is no better than a constant action has collapsed, or is a slow learner, and its score
    cannot tell which. So its place goes to another family, and one place always does until the last round.
    """
    by_name, order = {recipe.name: recipe for recipe in recipes}, ranked(candidates)
    floor = next((each for each in order if each.recipe == CONSTANT and each.returns), None)
    runs = [each for each in order if each.recipe in by_name and each.returns]
    if runs and runs[0].violation < 1:  # a return that came from breaking the requirements is no yardstick
        runs = [each for each in runs if each.violation < 1]
    gains = _gains(runs, floor if floor and floor.violation < 1 and not (runs and runs[0].violation >= 1) else None)
    leaders = [by_name[name] for name, gain in gains.items() if gain >= (_IN_REACH if last else _LEVEL)]
    if survivor := _survivor(runs, random_length):
        leaders = [by_name[survivor.recipe], *(recipe for recipe in leaders if recipe.name != survivor.recipe)]
    if last and leaders:
        return list(itertools.islice(itertools.cycle(leaders[: max(count // 2, 2)]), count))

    tried = {each.recipe for each in candidates}
    chosen = leaders[: count - 1] or list(recipes[:1])
    others = [*leaders, *(recipe for recipe in recipes if recipe.name not in tried), *recipes]
    for recipe in others:
        chosen += [recipe] * (recipe.family not in {each.family for each in chosen})
    for recipe in others:
        chosen += [recipe] * (recipe not in chosen)
    return list(itertools.islice(itertools.cycle(chosen), count))


def _survivor(runs: list[Candidate], random_length: float) -> Candidate | None:
    """Where every step costs and any play soon ends an episode, a run that quits leads one that is learning to last."""
    if not (runs and (runs[0].score or 0) < 0):
        return None
    best = max(runs, key=lambda each: (each.score or 0) / each.length)
    return best if best.length > 2 * max(runs[0].length, random_length) else None


def _gains(runs: list[Candidate], floor: Candidate | None) -> dict[str, float]:
    """Each recipe's best gain over the floor, as a share of the largest, best first. Within noise, it is zero."""
    if not floor:
        return dict.fromkeys((each.recipe for each in runs), 1.0)
    leads = [lead(each.returns, floor.returns) for each in runs]
    gaps = [gap if gap > error else 0.0 for gap, error in leads]
    scale = max(gaps, default=0) or 1
    gains: dict[str, float] = {}
    for run, gap in zip(runs, gaps, strict=True):
        gains.setdefault(run.recipe, gap / scale)
    return gains
