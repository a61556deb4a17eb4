"""What a search shows on stderr as it goes, and says when it ends."""

from __future__ import annotations

import logging
import textwrap
from typing import Any

from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Evaluation
from upslope.formatting import format_duration, format_number
from upslope.search.plan import Plan
from upslope.search.results import TrialResult, Verdict
from upslope.search.stages import Search, runs_after
from upslope.search.verdict import LOOKS
from upslope.settings.disturbances import as_flags
from upslope.settings.ranges import spelt
from upslope.status_line import StatusLine
from upslope.workers.job_pool import JobPool

log = logging.getLogger("upslope")


class WaitingLine(StatusLine):
    """Call it while waiting."""

    def __init__(self) -> None:
        super().__init__(transient=True)
        self._line = ""

    def __call__(self) -> None:
        if not (self.is_due() and (status := self._status())):
            return
        share, left, line = status
        if self.is_live or line != self._line:
            self.show(share, line + ("" if left is None else f"  about {format_duration(left)} left"))
        self._line = line
        self.wait()

    def _status(self) -> tuple[float, float | None, str] | None:
        """The share that is done, the seconds left if they are known, and what to say."""
        raise NotImplementedError


class Progress(WaitingLine):
    def __init__(self, search: Search) -> None:
        super().__init__()
        self.search = search

    def _status(self) -> tuple[float, float, str] | None:
        search, runner, options = self.search, self.search.runner, self.search.plan.options
        baseline = search.plan.baseline
        done, trials = search.results(), search.results("trial")
        count = len(search.trials) or options.most_trials
        planned = len(search.orders) if search.stage == "verdict" else count + runs_after(count)
        if not trials or (left := runner.seconds_for(max(planned - len(done), 1))) is None:
            return None
        left = max(min(left, runner.limit - runner.seconds), 0)
        if search.stage == "trial":
            best = max(trials, key=lambda result: result.merit)
            line = (
                f"{len(trials)} of {count} trials"
                if options.trials or not options.tune_seconds
                else f"{len(trials)} trials"
            )
            line += f"  best {score(best)} ({name(best.trial, baseline)})"
            line += (
                f"  {baseline.removeprefix('the ')} {score(trials[0])}" if best.trial and not trials[0].trial else ""
            )
        else:
            orders = search.orders_of(search.stage)
            who = "racing the best trials" if search.stage == "race" else f"{name(orders[0].trial)} against {baseline}"
            line = f"{who}: {len(search.results(search.stage))} of {len(orders)} runs"
        return runner.seconds / max(runner.seconds + left, 1e-9), left, line


def name(trial: int, baseline: str = "the preset") -> str:
    return f"trial {trial}" if trial else baseline


def score(result: TrialResult) -> str:
    return "failed" if result.score is None else format_number(result.score)


def announce(plan: Plan, pool: JobPool, earlier: int) -> None:
    options, bounds = plan.preset.options, plan.options
    count = f"{bounds.most_trials} trials" if bounds.trials or not bounds.tune_seconds else "trials"
    within = f" within {format_duration(bounds.tune_seconds)}" if bounds.tune_seconds else ""
    algorithm = plan.preset.settings.name.upper()
    log.info(
        "Tuning %s on %s: %s of %s steps%s, seed %d",
        algorithm,
        plan.task_name,
        count,
        f"{options.steps:,}",
        within,
        options.seed,
    )
    rows = {
        "backend": plan.backend,
        "workers": f"{pool.size} ({pool.where})",
        "preset": plan.preset.preset or "none",
        "coupled": "; ".join(plan.preset.couplings),
        "search": " ".join(f"{setting}={each}" for setting, each in plan.ranges.items()),
        "under": as_flags(options).strip(),
        "require": "; ".join(options.require or ()),
        "held": ", ".join(plan.held),
        "resumed": earlier and f"after {earlier} runs",
    }
    for label, text in rows.items():
        if text:
            log.info(row(label, str(text)))


def conclusion(verdict: Verdict | None, challenged: bool) -> str:
    if not verdict:
        late = f"The time ran out before a verdict, which takes at least {2 * min(LOOKS)} runs."
        return f"The preset is kept. {late if challenged else 'No other settings gave a score.'}"
    gap = verdict.mean_return - verdict.preset_return
    ours, theirs = format_number(verdict.mean_return), format_number(verdict.preset_return)
    returns = f"{ours} against {theirs} on {verdict.seeds} unseen seeds"
    span = f"95% interval {format_number(verdict.low)} to {format_number(verdict.high)}"
    span = "the same on each" if verdict.low == verdict.high else span
    if verdict.kept != verdict.preset_kept:
        return by_requirements(verdict, "the preset", "unseen seeds")
    if not verdict.gain:
        difference = f"a difference of {format_number(gap)} ({span})"
        return f"The preset is kept. The best trial, {verdict.trial}, proved no better: {returns}, {difference}."
    if verdict.low <= 0:
        return f"Trial {verdict.trial} replaces the preset, which failed on all {verdict.seeds} unseen seeds."
    return f"Trial {verdict.trial} is better than the preset: {returns}, a gain of {format_number(gap)} ({span})."


def by_requirements(verdict: Verdict, baseline: str, runs: str) -> str:
    """The conclusion, where one side kept the requirements more often."""
    outcome = f"Trial {verdict.trial} replaces {baseline}" if verdict.gain else f"{baseline.capitalize()} is kept"
    counts = f"{verdict.kept} of {verdict.seeds} {runs}, and {baseline} on {verdict.preset_kept}"
    returns = f"{format_number(verdict.mean_return)} against {format_number(verdict.preset_return)}"
    return f"{outcome}. Trial {verdict.trial} kept the requirements on {counts}. It returned {returns}."


def only_one_within(trial: int, verdict: Verdict | None) -> str | None:
    """The conclusion, where the winner is not the verdict's."""
    if trial == (verdict.trial if verdict and verdict.gain else 0):
        return None
    return f"Trial {trial} is taken, since a run of it kept the requirements and none of the verdict's choice did."


def certificate(result: Evaluation) -> str:
    return "\n".join(textwrap.fill(explained(each), 100, break_on_hyphens=False) for each in result.requirements)


def changes(plan: Plan, result: TrialResult) -> str:
    """Where a run's settings differ from the preset's."""
    settings, preset = plan.config(result.trial, result.values).settings.values(), plan.preset.settings.values()
    return " ".join(f"{setting}={spelt(value)}" for setting, value in settings.items() if value != preset[setting])


def first_difference(stored: dict[str, Any], asked: dict[str, Any]) -> str | None:
    """In words, how the search in a folder differs from the one that was asked for."""
    name = next((name for name in stored | asked if stored.get(name) != asked.get(name)), None)
    return name and f"its {name} is {stored.get(name)}, not {asked.get(name)}"


def summary(headline: str, text: str, **rows: Any) -> str:
    lines = [row(label, str(value)) for label, value in rows.items() if value]
    return "\n".join([headline, textwrap.fill(text, 100, break_on_hyphens=False), *lines])


def row(label: str, text: str) -> str:
    indents = {"initial_indent": f"  {label:9}", "subsequent_indent": 11 * " "}
    return textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False, **indents)  # type: ignore[arg-type]
