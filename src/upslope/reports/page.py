"""Putting the report together."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from upslope.errors import UsageError
from upslope.evaluation import stats
from upslope.evaluation.requirements import explained
from upslope.formatting import format_duration
from upslope.reports import behaviour, charts
from upslope.reports.groups import Group, RunRecord, by_task, differences, find, find_searches, titles
from upslope.settings.options import Options
from upslope.settings.requirements import Requirement, parse
from upslope.storage import outputs
from upslope.training.history import History

# Each chart's title, its note, and the metrics across and up.
_RETURNS = [
    ("Success rate", "in training", "steps", "info/is_success"),
]
_DIAGNOSTICS = [
    ("Policy loss", "", "steps", "policy_loss"),
    ("Value loss", "", "steps", "value_loss"),
    ("Q-value", "of the actions replayed", "steps", "q_value"),
    ("Explained variance", "1 is a perfect critic", "steps", "explained_variance"),
    ("Entropy", "", "steps", "entropy"),
    ("KL divergence", "of each update", "steps", "approx_kl"),
    ("Fitness", "mean, and worst to best member", "steps", "fitness_mean"),
    ("Learning rate", "▼ marks a plateau cut", "steps", "learning_rate"),
    ("Entropy bonus", "", "steps", "ent_coef"),
    ("Clip range", "", "steps", "clip_range"),
    ("Sigma", "", "steps", "sigma"),
    ("Epsilon", "the chance of a random action", "steps", "epsilon"),
]
_MOST_POLICIES = 3  # of a task, whose actions are drawn
# Metrics that get no chart of their own. Any that is not named in this file gets one under its name.
_UNCHARTED = {
    *History(1).latest(),
    *("episode_length", "eval_length", "clip_fraction", "grad_norm", "gamma", "plateau_cuts", "capped_fraction"),
    *("fitness_min", "fitness_max", "fitness_std", "eval_steps", "episode_return", "eval_return", "against_return"),
}


def _row(index: int, group: Group, measure: str) -> dict[str, Any]:
    last = [run.rows[-1] for run in group.runs if run.rows]
    steps, seconds = (np.mean([row.get(name, 0) for row in last] or [0]) for name in ("steps", "seconds"))
    scores, planned = group.scores(measure), group.settings.get("steps")
    score, _, spread = stats.of_seeds(scores).partition(" ") if scores else ("none yet", "", "")
    return {
        "group": group,
        "style": charts.style(index),
        "score": score,
        "spread": spread.strip("()"),
        "steps": f"{steps:,.0f}" + (f" of {planned:,}" if isinstance(planned, int) and steps < planned else ""),
        "time": format_duration(float(seconds)),
    }


def _of_figure(requirement: Requirement) -> str:
    share = requirement.share
    which = f"the figure that {100 * share:g}% of greedy episodes keep to" if share else "the mean of greedy episodes"
    return f"{which}; the limit in red"


def _returns(groups: list[Group]) -> list[tuple[str, str, str]]:
    held_out = all(run.holds_out for group in groups for run in group.runs)
    note = f"{'held-out ' * held_out}evaluation in bold, training in pale"
    note = note if any(group.scores("eval_return") for group in groups) else "in training"
    note += ", the rule in grey" * any(group.scores("against_return") for group in groups)
    drawn = {"Return": charts.returns(groups, "steps"), "Return against time": charts.returns(groups, "seconds")}
    return [(title, note, svg) for title, svg in drawn.items() if svg]


def _score(run: RunRecord, measure: str) -> float:
    return -np.inf if (score := run.score(measure)) is None else score


def _section(env: str, groups: list[Group]) -> dict[str, Any]:
    evaluated = all(group.scores("eval_return") for group in groups if group.scores("episode_return"))
    measure = "eval_return" if evaluated else "episode_return"
    ranked = sorted((group for group in groups if group.scores(measure)), key=lambda g: -stats.iqm(g.scores(measure)))
    verdicts = [
        stats.compare(ranked[0].letter, ranked[0].scores(measure), other.letter, other.scores(measure))
        for other in ranked[1:]
    ]
    if not (evaluated or all(groups[0].runs[0].shares_task(group.runs[0], "training") for group in groups)):
        verdicts = ["These trained on different tasks, and some have no evaluation, so they are not ranked."]
    elif verdicts and any(not each.met for group in ranked for run in group.runs for each in run.certificate()):
        verdicts = ["Some of these do not meet the requirements, so they are not ranked by return."]
    elif len(verdicts) > 3 and len(ranked[0].scores(measure)) < stats.ENOUGH_SEEDS:
        verdicts = [
            f"There are too few seeds to tell {ranked[0].letter} from the others: {stats.ENOUGH_SEEDS} each are needed."
        ]

    def drawn(table: list[tuple[str, str, str, str]], band: bool) -> list[tuple[str, str, str]]:
        return [(title, note, svg) for title, note, x, y in table if (svg := charts.curves(groups, x, y, band))]

    best = [max(group.runs, key=lambda run: _score(run, measure)) for group in ranked[:_MOST_POLICIES]]
    required = [parse(text) for text in Options.read("require", groups[0].settings.get("require")) or ()]
    limits = [(each.text, _of_figure(each), "steps", f"figure/{each.text}") for each in required]
    limits += [(each.text, "its Lagrange multiplier", "steps", f"multiplier/{each.text}") for each in required]
    known = _UNCHARTED | {y for *_, y in _RETURNS + _DIAGNOSTICS + limits}
    others = {name for group in groups for run in group.runs for row in run.rows for name in row} - known
    return {
        "env": env,
        "measure": "Latest evaluation" if evaluated else "Latest training return",
        "rows": [_row(index, group, measure) for index, group in enumerate(groups)],
        "verdicts": verdicts,
        "certificates": [
            (run.name, explained(each)) for group in groups for run in group.runs for each in run.certificate()
        ],
        "requirements": drawn(limits, band=False),
        "returns": _returns(groups) + drawn(_RETURNS, band=True),
        "behaviour": [behaviour.section(run.path, run.name) for run in best],
        "diagnostics": drawn(_DIAGNOSTICS, band=False),
        "others": drawn([(name, "", "steps", name) for name in sorted(others)], band=False),
        "phases": charts.phases(groups),
        "differences": differences(groups),
    }


def _searches(folders: Sequence[str | os.PathLike[str]]) -> list[dict[str, Any]]:
    if not (found := find_searches(folders)):
        return []
    from upslope.reports import races, searches  # which load Optuna
    from upslope.search.journal_file import JournalFile

    kinds = {path: about["algorithm"] for path in found if (about := JournalFile(path).about)}
    return [(races if kind == "solve" else searches).section(path) for path, kind in kinds.items()]


def write(folders: Sequence[str | os.PathLike[str]], out: Path) -> int:
    """Gives the number of runs on the page."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report is an .html file, not {out.name}")
    outputs.claim(out, "report")
    groups, searches = find(folders), _searches(folders)
    tasks = by_task(groups)
    sections = list(map(_section, titles(tasks), tasks))
    source = (resources.files("upslope.reports") / "page.html").read_text(encoding="utf-8")
    count = sum(len(group.runs) for group in groups) + sum(search["runs"] for search in searches)
    template = jinja2.Template(source, autoescape=True)
    page = template.render(sections=sections, searches=searches, count=count, phases=charts.PHASES)
    outputs.write(out, "report", outputs.as_page(page))
    return count
