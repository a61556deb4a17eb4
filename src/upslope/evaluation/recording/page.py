"""A recording as one page of charts."""

from __future__ import annotations

import itertools
from html import escape

import numpy as np

from upslope.evaluation import drawing, stats
from upslope.evaluation.recording import columns
from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Evaluation
from upslope.formatting import format_number
from upslope.interfaces import Array
from upslope.settings.requirements import parse

MOST_CHARTS = 36  # of each kind: actions, observations, and numbers in info
_POINTS = 400  # stretches that a longer episode is cut into, each drawn by its least and its greatest
_REQUIRED = "require."  # how the names of their columns begin


def render(
    env: str, tables: dict[str, dict[str, Array]], results: dict[str, Evaluation], named: dict[str, list[str]]
) -> str:
    titles = _titles(results)
    means = "".join(
        f"<div>{drawing.key(index, name)}: mean return {stats.of_episodes(result.returns)}</div>"
        + "".join(f"<p>{escape(explained(each))}</p>" for each in result.requirements)
        for index, (name, result) in enumerate(results.items())
    )
    sections = "".join(_section(titles[episode], tables, episode, named) for episode in titles)
    return drawing.page("upslope recording, drawn step by step", env, f'<div class="card">{means}</div>{sections}')


def _titles(results: dict[str, Evaluation]) -> dict[int, str]:
    """The first episode, and the first controller's worst: for each requirement, or by its lead over the second."""
    (name, first), *others = results.items()
    if first.figures:
        worst: dict[int, list[str]] = {}
        for text, figures in first.figures.items():
            worst.setdefault(int(np.argmax(parse(text).sign * np.array(figures))), []).append(text)
        titles = {n: f"Episode {n}, the worst for {name} under {' and '.join(texts)}" for n, texts in worst.items()}
        return titles | {0: titles.get(0, "Episode 0")}
    number = int(np.argmin(np.subtract(first.returns, others[0][1].returns if others else 0)))
    against = f" against {others[0][0]}" if others else ""
    return {0: "Episode 0"} | ({number: f"Episode {number}, the worst for {name}{against}"} if number else {})


def _section(title: str, tables: dict[str, dict[str, Array]], episode: int, named: dict[str, list[str]]) -> str:
    played, keys = [], ""
    for index, (name, table) in enumerate(tables.items()):
        rows = table["episode"] == episode
        own = columns.as_columns(
            {field: values[rows] for field, values in table.items() if values.dtype != object}, named
        )
        played.append(own | {"return so far": own["reward"].cumsum()})
        ending = f"{'terminated' if own['terminated'][-1] else 'truncated'} after {len(own['step']):,} steps"
        keys += f"<span>{drawing.key(index, name)} {format_number(own['reward'].sum())} <small>{ending}</small></span>"
    names, longest = dict.fromkeys(itertools.chain(*played)), max(len(own["step"]) for own in played)
    groups = {"Requirements": [name for name in names if name.startswith(_REQUIRED)]}
    groups["Rewards"] = ["reward", "return so far"]
    for heading, root in {"Actions": "action", "Observations": "observation", "Info": "info"}.items():
        groups[heading] = [name for name in names if name.partition(".")[0] == root]
    parts = [f'<section><h2>{escape(title)}</h2><p class="keys">{keys}</p>']
    for heading, group in groups.items():
        more = f" <small>the first {MOST_CHARTS} of {len(group):,}</small>" if len(group) > MOST_CHARTS else ""
        charts = "".join(_chart(name, [own.get(name) for own in played], longest) for name in group[:MOST_CHARTS])
        parts += [f'<h3>{heading}{more}</h3><div class="charts">{charts}</div>'] if charts else []
    return "\n".join([*parts, "</section>"])


def _chart(name: str, series: list[Array | None], longest: int) -> str:
    curves = {index: values.astype(float) for index, values in enumerate(series) if values is not None}
    every = np.concatenate(list(curves.values()))
    if not (every := every[np.isfinite(every)]).size:
        return ""
    required = parse(name.removeprefix(_REQUIRED)) if name.startswith(_REQUIRED) else None
    up = drawing.padded(np.append(every, required.limit) if required else every)
    chart = drawing.Chart((0, longest), up, whole=True)
    for index, values in reversed(curves.items()):  # the first controller lies on top
        chart.line(index, *_points(values, held=name.startswith(("action", "reward"))))
    if required:
        chart.level(required.limit)
        shown = required.name if required.reduction in ("max", "min", "last") else f"{required.figure} so far"
        name = f"{shown}, with its limit of {required.limit:,.12g}"
    return chart.figure(name)


def _points(values: Array, held: bool) -> tuple[Array, Array]:
    """What is `held` lasts until the next step. Thinning keeps every spike."""
    if len(values) > 2 * _POINTS:
        starts = np.linspace(0, len(values), _POINTS, endpoint=False).astype(int)
        extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        return starts.repeat(2), np.ravel(extremes, order="F")
    steps = np.arange(len(values) + held)
    return (steps.repeat(2)[1:-1], values.repeat(2)) if held else (steps, values)
