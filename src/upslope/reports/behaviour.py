"""The report's part on what a policy does: each action against the observations that matter most to it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from upslope.errors import DivergedError, UsageError
from upslope.evaluation import importance, visited
from upslope.evaluation.importance import Signal
from upslope.policy.core import PolicyCore
from upslope.reports.charts import COLOURS, label_ticks, new_axes, to_svg
from upslope.spaces.observations import MOST_FEATURES
from upslope.storage import run_folder

_MOST_ACTIONS, _MOST_OBSERVATIONS, _DOTS, _BINS = 6, 3, 400, 16
_LEAST_EFFECT = 0.02  # below which a chart would show noise
_INSTEAD = "upslope eval --record steps.html draws its episodes."
_UNKEPT = (
    "The folder has no observations from a final evaluation of this policy: its run is unfinished, was not evaluated,"
    f" or is from an earlier release. {_INSTEAD}"
)


def section(folder: Path, name: str) -> dict[str, Any]:
    """`notes` say how to read its `charts`, or why there are none."""
    try:
        notes, charts = _drawn(folder)
    except (UsageError, DivergedError) as error:
        notes, charts = [f"It cannot be drawn: {str(error).rstrip('.')}."], []
    return {"name": name, "notes": notes, "charts": charts}


def _drawn(folder: Path) -> tuple[list[str], list[tuple[str, str, str]]]:
    if not (folder / run_folder.POLICY).exists():
        return [_UNKEPT], []
    if run_folder.network_type(folder) != "mlp":
        return ["This is drawn for upslope's own networks, and not for a CNN or your own model."], []
    policy, steps = PolicyCore.load(folder), visited.load(folder)
    if policy.entities or policy.observations.size > MOST_FEATURES:
        return [f"This is not drawn for entities, or for over {MOST_FEATURES:,} observations. {_INSTEAD}"], []
    if not steps or steps.policy != policy.digest().hex():
        return [_UNKEPT], []
    if steps.obs.shape[1] != policy.observations.size or steps.masks.shape[1] not in (0, policy.actions.n_logits):
        raise UsageError(f"{run_folder.OBSERVATIONS} does not fit the policy's spaces")
    observations, actions, effects = importance.measure(policy, steps)
    notes = [f"These are the first {_MOST_ACTIONS} of {len(actions)} actions."] * (len(actions) > _MOST_ACTIONS)
    charts = []
    for action, row in zip(actions[:_MOST_ACTIONS], effects, strict=False):
        if not np.ptp(action.values):
            notes.append(f"{action.name} was {action.values[0]:.4g} at every step.")
        elif row.max() < _LEAST_EFFECT:
            notes.append(f"No one observation changes {action.name} by much.")
        for index in np.argsort(-row, kind="stable")[: min(_MOST_OBSERVATIONS, (row >= _LEAST_EFFECT).sum())]:
            effect = f"in {row[index]:.0%} of the steps" if action.options else f"by {row[index]:.0%} of the span shown"
            title = f"{action.name} against {observations[index].name}"
            charts.append((title, f"shuffling this changes it {effect}", _scatter(observations[index], action)))
    legend = (
        f"Each dot is one of the first {len(steps.obs):,} steps of the final evaluation, and any line is their mean."
        " Observations are ranked by permutation importance."
    )
    return [legend] * bool(charts) + notes, charts


def _scatter(across: Signal, up: Signal) -> str:
    axes, rng = new_axes(), np.random.default_rng(0)
    dots = rng.permutation(len(up.values))[:_DOTS]
    jittered = (each.values[dots] + rng.uniform(-0.15, 0.15, len(dots)) * bool(each.options) for each in (across, up))
    axes.plot(*jittered, ".", color=COLOURS[0], alpha=0.3, markersize=5, markeredgewidth=0)
    if up.options <= 2:  # with more, the mean may be an option that it never takes
        bins = np.sort(across.values).searchsorted(across.values) * _BINS // len(across.values)  # by rank
        means = [(across.values[bins == n].mean(), up.values[bins == n].mean()) for n in np.unique(bins)]
        axes.plot(*zip(*means, strict=True), color=COLOURS[1], linewidth=1.5)
    for axis, signal in (axes.xaxis, across), (axes.yaxis, up):
        axis.set_major_locator(MaxNLocator(5, integer=bool(signal.options)))
        label_ticks(axis)
    return to_svg(axes, "observation")
