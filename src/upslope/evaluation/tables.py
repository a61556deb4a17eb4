"""Evaluations as rows of text, for a terminal, a page or a notebook."""

from __future__ import annotations

import statistics
from typing import TYPE_CHECKING

from upslope.evaluation import stats
from upslope.evaluation.requirements import shown
from upslope.formatting import format_interval, format_number
from upslope.settings.requirements import parse

if TYPE_CHECKING:
    from upslope.evaluation.scoring import Comparison, Evaluation


def side_by_side(results: dict[str, Evaluation]) -> list[list[str]]:
    """A row of names, and then one for each figure."""
    each = results.values()
    rows = {
        "": list(results),
        "mean return": [format_number(result.mean_return) for result in each],
        "95% interval": [format_interval(result.interval) for result in each],
        "worst episode": [format_number(min(result.returns)) for result in each],
        "mean length": [format_number(statistics.fmean(result.lengths)) for result in each],
    }
    if any(result.action_travel is not None for result in each):
        rows["action travel"] = ["-" if one.action_travel is None else format_number(one.action_travel) for one in each]
    for text in dict.fromkeys(one.text for result in each for one in result.requirements if len(results) > 1):
        rows[text] = [_verdict(text, result) for result in each]
    for name in dict.fromkeys(name for result in each for name in result.info):
        label = f"info/{name if name.isprintable() else ascii(name)}"
        rows[label] = [format_number(result.info[name]) if name in result.info else "-" for result in each]
    return [[label, *cells] for label, cells in rows.items()]


def _verdict(text: str, result: Evaluation) -> str:
    tested = (f"{one.verdict} ({shown(parse(text), one.value)})" for one in result.requirements if one.text == text)
    return next(tested, "-")


def verdicts(result: Comparison) -> list[str]:
    return [stats.of_pairs(result.name, name, result.minus(other)) for name, other in result.against.items()]
