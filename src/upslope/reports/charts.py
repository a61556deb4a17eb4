"""The report's charts, as SVG. They hold no user's text: the page names everything around them."""

from __future__ import annotations

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from upslope.evaluation import stats
from upslope.evaluation.drawing import thinned
from upslope.formatting import digits_to_tell_apart
from upslope.interfaces import Array
from upslope.reports.groups import Group
from upslope.settings.requirements import parse

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
DASHES = ("solid", "dashed", "dotted")
PHASES = {"collect": "#4c6a92", "update": "#9db4d0", "eval": "#e0c391"}
POINTS = 120  # along a curve, however long the run
_INK, _LIMIT = "#5b6472", "#c62828"


def style(index: int) -> tuple[str, str]:
    lap, colour = divmod(index, len(COLOURS))
    return COLOURS[colour], DASHES[lap % len(DASHES)]


def new_axes(height: float = 2.5) -> Any:
    figure = Figure(figsize=(4.6, height))
    axes = figure.add_axes((0.135, 0.46 / height, 0.83, 1 - 0.62 / height))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c9ced6")
    axes.tick_params(length=0, labelsize=9.5, labelcolor=_INK)
    axes.grid(axis="y", color="#e8eaee")
    axes.set_axisbelow(True)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    return axes


def label_ticks(axis: Any) -> None:
    """With four digits, or as many more as tell the ticks apart."""

    def label(value: float, place: int) -> str:
        digits = digits_to_tell_apart(axis.get_majorticklocs(), 4)
        return min(f"{value:.{digits}g}", f"{value:.{digits + 2}g}", key=len).replace("-", "\N{MINUS SIGN}")

    axis.set_major_formatter(label)


def to_svg(axes: Any, label: str) -> str:
    axes.set_xlabel(label, fontsize=9.5, color=_INK)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "upslope"}):
        axes.figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _aligned(group: Group, x: str, y: str) -> tuple[Array, Array] | None:
    """Every seed's curve on one grid, which ends where the shortest does."""
    curves = [curve for run in group.runs if (curve := run.series(x, y)).size]
    if not curves:
        return None
    end = min(curve[0, -1] for curve in curves)
    count = min(POINTS, max(curve.shape[1] for curve in curves))
    grid = np.linspace(min(max(curve[0, 0] for curve in curves), end), end, count)
    if len(curves) == 1 and curves[0].shape[1] <= POINTS:
        return curves[0][0], curves[0][1:]
    return grid, np.array([np.interp(grid, *thinned(curve, POINTS)) for curve in curves])


def _line(axes: Any, index: int, grid: Array, values: Array, band: bool, **look: Any) -> None:
    """A group's interquartile mean, with its interval if `band`."""
    (colour, dashes), marker = style(index), "o" if len(grid) < 12 else None
    look = {"linewidth": 1.5} | look
    axes.plot(grid, stats.iqm(values), color=colour, linestyle=dashes, marker=marker, markersize=3, **look)
    if band and len(values) > 2:  # that of two seeds would be 13 times as wide as their gap
        axes.fill_between(grid, *stats.interval(values, trimmed=True), color=colour, alpha=0.16, linewidth=0)


def _label_axes(axes: Any, x: str) -> str:
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if x == "steps" else "{x:g}")
    label_ticks(axes.yaxis)
    axes.set_xlim(left=0)
    return "environment steps" if x == "steps" else "seconds"


def returns(groups: list[Group], x: str) -> str | None:
    """Training and evaluation on the same axes, so that a gap between them shows, and the rule's return."""
    axes = new_axes()
    for index, group in enumerate(groups):
        trained, evaluated = (_aligned(group, x, y) for y in ("episode_return", "eval_return"))
        if trained and evaluated:
            _line(axes, index, *trained, band=False, linewidth=1, alpha=0.4, gid="training")
            _line(axes, index, *evaluated, band=True, linewidth=2, gid="evaluation")
        elif only := trained or evaluated:
            _line(axes, index, *only, band=True)
        if rule := _aligned(group, x, "against_return"):  # the final episodes are others, so it need not be level
            grid, values = rule[0], stats.iqm(rule[1])
            axes.plot(np.append(0, grid), np.append(values[0], values), "--", color=_INK, linewidth=1, gid="rule")
    return to_svg(axes, _label_axes(axes, x)) if axes.lines else None


def curves(groups: list[Group], x: str, y: str, band: bool) -> str | None:
    drawn = [(index, group, aligned) for index, group in enumerate(groups) if (aligned := _aligned(group, x, y))]
    if not drawn:
        return None
    axes = new_axes()
    for index, group, (grid, values) in drawn:
        colour, _ = style(index)
        _line(axes, index, grid, values, band)
        if y.startswith("figure/"):
            limit = parse(y.removeprefix("figure/")).limit
            axes.axhline(limit, color=_LIMIT, linestyle="dashed", linewidth=1.2, gid="limit")
        if y == "fitness_mean":
            spread = (_aligned(group, x, f"fitness_{side}") for side in ("min", "max"))
            axes.fill_between(
                grid, *(stats.iqm(side[1]) for side in spread if side), color=colour, alpha=0.16, linewidth=0
            )
        for run in group.runs if y == "learning_rate" else ():
            steps, cuts = run.series("steps", "plateau_cuts")
            at = steps[np.diff(cuts, prepend=0) > 0]
            axes.plot(at, np.interp(at, grid, stats.iqm(values)), "v", color=colour, markersize=5, gid="plateau-cuts")
    label = _label_axes(axes, x)
    peaks = [values.max() for _, _, (_, values) in drawn]
    if y == "learning_rate" and 0 < 20 * min(peaks) < max(peaks):  # or the lower rate would lie along the axis
        axes.set_yscale("log")
        axes.set_ylim(min(peaks) / 100, 2 * max(peaks))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    if y == "explained_variance" and axes.get_ylim()[0] < -1 < max(peaks):  # an untrained critic can be far below
        axes.set_ylim(-1, 1.05)
    return to_svg(axes, label)


def phases(groups: list[Group]) -> str:
    """The mean time that each group's runs spent in each phase."""
    axes, left = new_axes(max(2.5, 0.2 * len(groups))), np.zeros(len(groups))
    for phase, colour in PHASES.items():
        spent = [
            np.mean([run.rows[-1].get(f"{phase}_seconds", 0) if run.rows else 0 for run in group.runs])
            for group in groups
        ]
        axes.barh(range(len(groups)), spent, 0.55, left, color=colour)
        left = left + spent
    axes.set_yticks(range(len(groups)), [group.letter for group in groups])
    axes.set_ylim(max(len(groups), 3) - 0.5, -0.5)
    axes.grid(visible=False)
    return to_svg(axes, "seconds")
