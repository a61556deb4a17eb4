"""A stress test as one page: the return and each requirement against each thing that was moved."""

from __future__ import annotations

import math
from collections.abc import Callable
from html import escape

import numpy as np

from upslope import notebook
from upslope.evaluation import drawing
from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.stress.playing import Swept
from upslope.evaluation.stress.result import StressTest
from upslope.settings.disturbances import as_flags
from upslope.settings.options import EnvOptions
from upslope.settings.requirements import parse

Measure = Callable[[Evaluation], tuple[float | None, tuple[float, float] | None]]  # a value, and its interval
_NOTE = (
    "Bars are confidence intervals. The dotted line is the nominal case, and green is the range that was trained on."
)


def render(env: str, test: StressTest, swept: list[Swept], episodes: int) -> str:
    said = "".join(f"<div>{escape(verdict)}</div>" for verdict in test.verdicts)
    if test.train_with:
        said += f"<div>To train against that, add <code>{escape(as_flags(EnvOptions(**test.train_with)))}</code></div>"
    names = dict.fromkeys(row["controller"] for row in test.rows)
    keys = "".join(f"<span>{drawing.key(index, name)}</span>" for index, name in enumerate(names))
    body = (
        f'<div class="card">{said}</div><p class="keys">{keys}</p><small>{_NOTE}</small>{"".join(map(_section, swept))}'
        f'<h2>Every case</h2><div class="card wide">{notebook.table(test._table(), headings=2)}</div>'
    )
    return drawing.page(f"upslope stress test, on {episodes:,} shared episodes of each case", env, body)


def _section(swept: Swept) -> str:
    played = (result for case in swept.results.values() for result in case.values() if isinstance(result, Evaluation))
    charts = [_chart(swept, "return", lambda result: (result.mean_return, result.interval))]
    for place, text in enumerate(next((result.figures for result in played), ())):
        required = parse(text)
        caption = f"{text}: {'the share of episodes' if required.share else 'the mean'}"
        measure: Measure = lambda result, place=place: result.requirements[place][2:4]  # type: ignore[misc]  # noqa: E731
        charts.append(_chart(swept, caption, measure, required.share or required.limit))
    charts.append(_chart(swept, "action travel", lambda result: (result.action_travel, None)))
    unit = f" <small>as a share {swept.sweep.unit}</small>" * bool(swept.sweep.unit)
    return (
        f'<section><h2>{escape(swept.sweep.name)}{unit}</h2><div class="charts wide">{"".join(charts)}</div></section>'
    )


def _chart(swept: Swept, caption: str, measure: Measure, limit: float | None = None) -> str:
    (sweep, results), xs = swept, np.array(list(swept.results), float)
    curves = [
        [(None, None) if isinstance(case[name], str) else measure(case[name]) for case in results.values()]  # type: ignore[arg-type]
        for name in next(iter(results.values()))
    ]
    drawn = [
        y for curve in curves for value, interval in curve if value is not None for y in (value, *(interval or ()))
    ]
    if not drawn:
        return ""
    up = drawing.padded(np.array(drawn + [limit] * (limit is not None)))
    chart = drawing.Chart(drawing.padded(xs), up, whole=bool((xs == xs.round()).all()))
    if sweep.trained:
        chart.shade(*sweep.trained)
    if sweep.nominal is not None:
        chart.mark(sweep.nominal)
    if limit is not None:
        chart.level(limit)
    for index, curve in reversed(list(enumerate(curves))):  # the first controller lies on top
        chart.line(index, xs, np.array([math.nan if value is None else value for value, _ in curve]))
        for x, (value, interval) in zip(xs, curve, strict=True):
            if value is not None:
                chart.point(index, x, value, interval)
    return chart.figure(caption)
