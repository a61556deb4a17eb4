"""A recording as one page of charts, which needs no plotting library and holds no script."""

from __future__ import annotations

import itertools
import math
from html import escape

import numpy as np

from upslope.evaluation import stats
from upslope.evaluation.recording import columns
from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Evaluation
from upslope.formatting import format_number
from upslope.interfaces import Array
from upslope.settings.requirements import parse

MOST_CHARTS = 36  # of each kind: actions, observations, and numbers in info
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")  # Okabe and Ito's
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 420, 170, 62, 404, 8, 148
_POINTS = 400  # stretches that a longer episode is cut into, each drawn by its least and its greatest
_REQUIRED = "require."  # how the names of their columns begin
_STYLE = """
body { margin: 0; background: #f5f6f8; color: #1d232b; font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 1280px; margin: auto; padding: 20px 16px 40px; overflow-wrap: anywhere; }
h1 { margin: 4px 0 12px; font-size: 26px; }
h2 { margin: 28px 0 0; font-size: 19px; }
h3 { margin: 14px 0 6px; font-size: 15px; }
header, small { color: #5b6472; }
figure, .card { margin: 0; padding: 10px 12px; border: 1px solid #e1e4e9; border-radius: 8px; background: #fff; }
.charts { display: grid; gap: 10px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); }
.keys { position: sticky; top: 0; margin: 0; padding: 6px 0; background: #f5f6f8; }
.keys span { display: inline-block; margin-right: 20px; }
i { display: inline-block; width: 20px; margin-right: 6px; border-top: 3px; vertical-align: middle; }
svg { display: block; width: 100%; font-size: 12px; fill: #5b6472; }
line { stroke: #e8eaee; }
line.limit { stroke: #c62828; stroke-width: 1.4; stroke-dasharray: 6 3; }
.card p { margin: 2px 0 2px 26px; }
path { fill: none; stroke-width: 1.6; stroke-linecap: round; stroke-linejoin: round; }
"""


def render(env: str, tables: dict[str, dict[str, Array]], results: dict[str, Evaluation]) -> str:
    titles = _titles(results)
    means = "".join(
        f"<div>{_key(index, name)}: mean return {stats.of_episodes(result.returns)}</div>"
        + "".join(f"<p>{escape(explained(each))}</p>" for each in result.requirements)
        for index, (name, result) in enumerate(results.items())
    )
    sections = "".join(_section(titles[episode], tables, episode) for episode in titles)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>upslope: {escape(env)}</title><style>{_STYLE}</style></head><body><main>"
        f"<header>upslope recording, drawn step by step</header><h1>{escape(env)}</h1>"
        f'<div class="card">{means}</div>{sections}</main></body></html>\n'
    )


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


def _line_style(index: int) -> tuple[str, bool]:
    """A colour, and whether it is dashed."""
    return _COLOURS[index % len(_COLOURS)], index >= len(_COLOURS)


def _key(index: int, name: str) -> str:
    colour, dashed = _line_style(index)
    return f'<i style="border-top: 3px {"dashed" if dashed else "solid"} {colour}"></i><b>{escape(name)}</b>'


def _section(title: str, tables: dict[str, dict[str, Array]], episode: int) -> str:
    played, keys = [], ""
    for index, (name, table) in enumerate(tables.items()):
        rows = table["episode"] == episode
        own = columns.as_columns({field: values[rows] for field, values in table.items() if values.dtype != object})
        played.append(own | {"return so far": own["reward"].cumsum()})
        ending = f"{'terminated' if own['terminated'][-1] else 'truncated'} after {len(own['step']):,} steps"
        keys += f"<span>{_key(index, name)} {format_number(own['reward'].sum())} <small>{ending}</small></span>"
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


def _ticks(low: float, high: float, least: float = 0.0) -> list[float]:
    """A few round numbers from `low` to `high`."""
    rough = max((high - low) / 5, least)
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [gap * i for i in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def _chart(name: str, series: list[Array | None], longest: int) -> str:
    curves = {index: values.astype(float) for index, values in enumerate(series) if values is not None}
    every = np.concatenate(list(curves.values()))
    if not (every := every[np.isfinite(every)].clip(-1e300, 1e300)).size:
        return ""
    required = parse(name.removeprefix(_REQUIRED)) if name.startswith(_REQUIRED) else None
    every = np.append(every, np.clip(required.limit, -1e300, 1e300)) if required else every
    low, high = float(every.min()), float(every.max())
    margin = max((high - low) / 20, 1e-12 * abs(high), 1e-300) if high > low else abs(high) / 10 or 1.0
    low, high = low - margin, high + margin

    def x(step: Array | float) -> Array:
        return np.asarray(np.interp(step, (0, longest), (_LEFT, _RIGHT)))

    def y(value: Array | float) -> Array:
        return np.asarray(np.interp(value, (low, high), (_BOTTOM, _TOP)))

    ticks, parts = _ticks(low, high), []
    digits = next((n for n in range(6, 17) if len({f"{tick:.{n}g}" for tick in ticks}) == len(ticks)), 17)
    for tick in ticks:
        parts.append(f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y(tick):.1f}" y2="{y(tick):.1f}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{tick:,.{digits}g}</text>')
    for tick in _ticks(0, longest, 1):
        parts.append(f'<text x="{x(tick):.1f}" y="{_HEIGHT - 5}" text-anchor="middle">{tick:,.0f}</text>')
    for index, values in reversed(curves.items()):  # the first controller lies on top
        steps, values = _points(values, held=name.startswith(("action", "reward")))
        colour, dashed = _line_style(index)
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        parts.append(f'<path stroke="{colour}"{dashes} d="{_path(x(steps), y(values))}"/>')
    if required:
        height = f"{y(required.limit):.1f}"
        parts.append(f'<line class="limit" x1="{_LEFT}" x2="{_RIGHT}" y1="{height}" y2="{height}"/>')
        shown = required.name if required.reduction in ("max", "min", "last") else f"{required.figure} so far"
        name = f"{shown}, with its limit of {required.limit:,.12g}"
    drawing = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{escape(name)}</figcaption>{drawing}</figure>"


def _points(values: Array, held: bool) -> tuple[Array, Array]:
    """What is `held` lasts until the next step. Thinning keeps every spike."""
    if len(values) > 2 * _POINTS:
        starts = np.linspace(0, len(values), _POINTS, endpoint=False).astype(int)
        extremes = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        return starts.repeat(2), np.ravel(extremes, order="F")
    steps = np.arange(len(values) + held)
    return (steps.repeat(2)[1:-1], values.repeat(2)) if held else (steps, values)


def _path(xs: Array, ys: Array) -> str:
    """A line with gaps where there is no number. A point on its own is a small circle."""
    known = np.isfinite(ys)
    before, after = np.append(False, known[:-1]), np.append(known[1:], False)
    return "".join(
        f"{'L' if before[i] else 'M'}{xs[i]:.1f} {ys[i]:.1f}"
        + "m-1 -1a1.4 1.4 0 1 0 .1 -.1" * (not (before[i] or after[i]))
        for i in np.flatnonzero(known)
    )
