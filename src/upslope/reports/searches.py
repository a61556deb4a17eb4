"""A search's part of the report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from upslope.evaluation.certificate import recorded_in
from upslope.evaluation.requirements import explained
from upslope.formatting import format_duration
from upslope.reports.charts import COLOURS, label_ticks, new_axes, to_svg
from upslope.reports.influence import ENOUGH_TRIALS, influences
from upslope.search.journal import Journal
from upslope.search.results import TrialResult
from upslope.settings.ranges import Choices, Range, spelt

_TRIAL, _PRESET, _CHALLENGER = "#9db4d0", COLOURS[1], COLOURS[0]


def section(folder: Path) -> dict[str, Any]:
    journal = Journal(folder)
    trials, (*_, verdict, conclusion, _) = journal.trials(), journal.standing
    scored = [trial for trial in trials if not trial.failure]
    best = verdict.trial if verdict else max(scored, key=lambda trial: trial.merit).trial if scored else 0
    values = {trial.trial: trial.values for trial in trials}
    rows = [
        {
            **influence._asdict(),
            "range": str(each := journal.ranges[influence.name]),
            "values": [spelt(values[trial][influence.name]) if trial in values else "" for trial in (0, best)],
            "chart": scored and _by_value(influence.name, each, trials, best),
        }
        for influence in influences(journal.ranges, trials)
    ]
    charts = [("Score by trial", "and the best so far", _by_trial(trials, best))] if scored else []
    if verdict and (pairs := _pairs(journal, verdict.trial, verdict.seeds)):
        charts.append(("The verdict", "unseen seeds and episodes", _by_seed(pairs)))
    return {
        "name": folder.as_posix(),
        "about": journal.about,
        "rule": journal.about.get("rule"),
        "steps": f"{steps:,}" if isinstance(steps := journal.about.get("steps"), int) else steps,
        "runs": len(journal.results),
        "trials": len(trials),
        "failed": len(trials) - len(scored),
        "time": format_duration(journal.seconds),
        "conclusion": conclusion or "This search has not finished.",
        "certificate": list(map(explained, recorded_in(folder))),
        "best": best,
        "colours": {"preset": _PRESET, "best": _CHALLENGER},
        "charts": charts,
        "rows": rows,
        "enough": len(trials) >= ENOUGH_TRIALS,
    }


def _pairs(journal: Journal, trial: int, seeds: int) -> list[tuple[TrialResult, TrialResult]]:
    runs = [result for result in journal.results.values() if result.stage == "verdict" and result.trial == trial]
    pairs = [(run, journal.results.get(("verdict", 0, run.seed))) for run in runs[-seeds:]]
    return [(run, other) for run, other in pairs if other and not (run.failure or other.failure)]


def _dots(axes: Any, across: list[float], trials: list[TrialResult], best: int) -> None:
    """A score far below the rest would flatten them, so it lies on the chart's floor, as a failure does."""
    scores = np.array([trial.merit for trial in trials])
    lowest, lower, top = np.percentile(scores[np.isfinite(scores)], [0, 25, 100])
    floor = max(lowest, lower - (top - lower)) if top > lower else lowest
    kinds = np.array(
        [_PRESET if not trial.trial else _CHALLENGER if trial.trial == best else _TRIAL for trial in trials]
    )
    markers = np.where(np.isinf(scores), "x", np.where(scores < floor, "v", "o"))
    for colour, size in ((_TRIAL, 4.5), (_CHALLENGER, 7), (_PRESET, 7)):
        for marker in "ovx":
            if (chosen := (kinds == colour) & (markers == marker)).any():
                points = np.array(across)[chosen], np.maximum(scores[chosen], floor)
                axes.plot(*points, marker, color=colour, markersize=size)
    margin = 0.07 * ((top - floor) or abs(top) or 1)
    axes.set_ylim(floor - margin, top + margin)
    label_ticks(axes.yaxis)


def _by_trial(trials: list[TrialResult], best: int) -> str:
    axes, numbers = new_axes(), [float(trial.trial) for trial in trials]
    so_far = np.maximum.accumulate([trial.merit for trial in trials])
    axes.step(numbers, so_far, where="post", color="#c9ced6", linewidth=1.5)
    _dots(axes, numbers, trials, best)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return to_svg(axes, "trial")


def _by_value(name: str, each: Range, trials: list[TrialResult], best: int) -> str:
    axes, placed = new_axes(1.9), [(each.place(trial.values[name]), trial) for trial in trials]
    _dots(axes, [np.nan if place is None else place for place, _ in placed], trials, best)
    shown = (
        each.values[:: -(-len(each.values) // 6)] if isinstance(each, Choices) else map(each.at, np.linspace(0, 1, 4))
    )
    ticks = {each.place(value): spelt(value)[:14] for value in shown}
    axes.set_xticks(list(ticks), list(ticks.values()), parse_math=False)
    axes.set_xlim(-0.05, 1.05)
    return to_svg(axes, "")


def _by_seed(pairs: list[tuple[TrialResult, TrialResult]]) -> str:
    axes, seeds = new_axes(), np.arange(1, len(pairs) + 1)
    ours, theirs = np.array([[run.unseen for run in pair] for pair in sorted(pairs)], float).T
    axes.vlines(seeds, ours, theirs, color="#c9ced6", linewidth=1.5)
    for returns, colour in ((theirs, _PRESET), (ours, _CHALLENGER)):
        axes.plot(seeds, returns, "o", color=colour, markersize=5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    label_ticks(axes.yaxis)
    return to_svg(axes, "seed")
