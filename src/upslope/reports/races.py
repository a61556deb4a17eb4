"""A race's part of the report."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from upslope.evaluation.controllers import RANDOM
from upslope.evaluation.scoring import Comparison
from upslope.formatting import format_duration, format_number
from upslope.reports import behaviour
from upslope.reports.charts import COLOURS, label_ticks, new_axes, to_svg
from upslope.solver import messages
from upslope.solver.journal import RaceJournal
from upslope.solver.results import CONSTANT, LABELS, Candidate, table
from upslope.solver.standings import lead, ranked

_DROPPED, _INK = "#b8c0cc", "#5b6472"


def section(folder: Path) -> dict[str, Any]:
    journal = RaceJournal(folder)
    candidates, result = sorted(journal.candidates.values()), journal.state.result
    scored = [each for each in ranked(candidates) if each.returns]
    first = min((each.round for each in candidates), default=0)
    leaders = dict.fromkeys(each.recipe for each in scored if each.round > first or each is scored[0])
    colours = dict(zip(leaders, COLOURS, strict=False))
    winner, evaluation = (result.winner, result.evaluation) if result else (None, None)
    note = "each run's score; ★ is the winner, a dashed line the best constant action, and ▼ far below"
    charts = [("The race", note, _race(scored, colours, winner))] if scored else []
    if evaluation and evaluation.against:
        rival = next(iter(evaluation.against))
        label = "the rule" if rival not in (CONSTANT, RANDOM) else LABELS[rival]
        charts.append((f"The winner against {label}", "its lead in each fresh episode", _leads(evaluation, rival)))
    return {
        "is_race": True,
        "name": folder.as_posix(),
        "about": journal.about,
        "runs": len(candidates),
        "time": format_duration(journal.seconds),
        "winner": winner,
        "verdicts": messages.verdicts(journal, result) if result else ["This race has not finished."],
        "comparison": evaluation and table(evaluation),
        "charts": charts,
        "behaviour": [behaviour.section(folder, winner)] if winner else [],
        "rows": [_row(each, colours) for each in candidates],
    }


def _row(candidate: Candidate, colours: dict[str, str]) -> dict[str, str]:
    return {
        "name": candidate.name,
        "colour": colours.get(candidate.recipe, _DROPPED),
        "score": (candidate.failure or ("none" if candidate.score is None else format_number(candidate.score)))
        + messages.figures(candidate),
        "episodes": f"{len(candidate.returns):,}",
        "steps": f"{candidate.steps:,}",
        "time": format_duration(candidate.seconds),
        "start": candidate.start or "",
    }


def _race(scored: list[Candidate], colours: dict[str, str], winner: str | None) -> str:
    """A line joins a recipe's best runs, round by round, and a dotted one leads from a run's start."""
    axes, most = new_axes(3), max((each.returns for each in scored), key=len)
    scores = {each.name: statistics.fmean(most) + lead(each.returns, most)[0] for each in scored}
    lowest, lower, top = np.percentile([*scores.values()], [0, 25, 100])
    floor = max(lowest, lower - (top - lower)) if top > lower else lowest
    rounds = sorted({each.round for each in scored})
    points = {each.name: (rounds.index(each.round), max(scores[each.name], floor)) for each in scored}
    for recipe in dict.fromkeys(each.recipe for each in reversed(scored)):
        runs, colour = [each for each in scored if each.recipe == recipe], colours.get(recipe, _DROPPED)
        if recipe == CONSTANT:
            axes.axhline(points[runs[0].name][1], color=_INK, linestyle="dashed", linewidth=1)
            continue
        best = {each.round: points[each.name] for each in reversed(runs)}
        axes.plot(
            *zip(*sorted(best.values()), strict=True), color=colour, linewidth=1.3, label=recipe * (recipe in colours)
        )
        for each in runs:
            if each.start in points:
                axes.plot(*zip(points[each.start], points[each.name], strict=True), ":", color=colour, linewidth=1.3)
            marker, size = ("*", 14) if each.name == winner else ("v" if scores[each.name] < floor else "o", 5)
            axes.plot(*points[each.name], marker, color=colour, markersize=size)
    if colours.keys() - {CONSTANT}:
        axes.legend(loc="lower right", fontsize=8, frameon=False, labelcolor=_INK, reverse=True, borderaxespad=1.5)
    axes.set_xticks(range(len(rounds)), map(str, rounds))
    axes.set_xlim(-0.3, len(rounds) - 0.7)
    label_ticks(axes.yaxis)
    return to_svg(axes, "round")


def _leads(evaluation: Comparison, rival: str) -> str:
    axes, gaps = new_axes(3), np.subtract(evaluation.returns, evaluation.against[rival].returns)
    low, high = min(gaps.min(), 0), max(gaps.max(), 0)
    margin = (high - low) / 10 or 1
    axes.hist(gaps, 31, range=(low - margin, high + margin), color=COLOURS[0])
    axes.axvline(0, color=_INK, linewidth=1)
    label_ticks(axes.xaxis)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return to_svg(axes, "difference in return")
