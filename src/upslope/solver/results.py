"""What `solve` comes to."""

from __future__ import annotations

import functools
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from upslope import notebook
from upslope.evaluation import requirements
from upslope.evaluation.controllers import RANDOM
from upslope.evaluation.scoring import Comparison, Evaluation
from upslope.formatting import format_duration, format_interval, format_number
from upslope.policy.policy import Policy

CONSTANT = "constant"  # in place of a recipe: the best constant action
LABELS = {CONSTANT: "the best constant action", RANDOM: "random play"}


class Candidate(NamedTuple):
    """One policy in the race."""

    round: int  #: its round, from 1, and going on through every extension
    slot: int  #: its place in that round
    recipe: str  #: how it was trained
    seed: int  #: the seed of its training
    start: str | None = None  #: the candidate that it was trained on from
    steps: int = 0  #: the steps that it trained for
    returns: tuple[float, ...] = ()  #: its returns on the first of the episodes that all candidates play
    length: float = 0.0  #: the mean length of those episodes
    seconds: float = 0.0
    spent: int = 0  #: steps in all, with those of scoring
    step_seconds: float = 0.0  #: the time of one training step
    failure: str | None = None  #: why it has no policy
    figures: tuple[tuple[str, tuple[float, ...]], ...] = ()  #: each requirement's figure in those episodes

    @property
    def name(self) -> str:
        """Its round, place and recipe, which also name its files."""
        return f"{self.round}.{self.slot}-{self.recipe}"

    @property
    def score(self) -> float | None:
        """Its mean return. The best of many scores flatters, so report the solution's `evaluation` instead."""
        return statistics.fmean(self.returns) if self.returns else None

    @property
    def violation(self) -> float:
        """0 if it looks as if it would be certified, which comes before any score. From 1 up, it looks broken."""
        return _violation(self.figures)

    def after(self, more: Evaluation | None) -> Candidate:
        """With more episodes of the series."""
        if not (more and more.returns):
            return self
        figures = tuple((text, (*dict(self.figures).get(text, ()), *new)) for text, new in more.figures.items())
        return self._replace(returns=(*self.returns, *more.returns), figures=figures)

    def __repr__(self) -> str:
        return f"Candidate({self.name!r}, steps={self.steps}, score={self.score}, failure={self.failure!r})"


@functools.lru_cache(256)
def _violation(figures: tuple[tuple[str, tuple[float, ...]], ...]) -> float:
    return requirements.violation(dict(figures))


def table(evaluation: Comparison) -> list[tuple[str, ...]]:
    """Each controller's mean return, and the winner's lead over it."""
    rows: list[tuple[str, ...]] = [("", "mean return", "95% interval", "the winner's lead", "95% interval")]
    rows[0] += ("requirements",) * bool(evaluation.requirements)
    for name, result in {evaluation.name: evaluation, **evaluation.against}.items():
        gap = evaluation.minus(result)
        lead = (f"{'+' * (gap.mean > 0)}{format_number(gap.mean)}", format_interval(gap.interval))
        cells = (
            format_number(result.mean_return),
            format_interval(result.interval),
            *(("", "") if result is evaluation else lead),
        )
        verdicts = [", ".join(each.verdict for each in result.requirements)] * bool(evaluation.requirements)
        rows.append((name if result is evaluation else LABELS.get(name, "your rule"), *cells, *verdicts))
    return rows


@dataclass(frozen=True)
class Solution:
    """What `solve` found. After Ctrl-C it has no `evaluation`, and no `policy` if no candidate had finished."""

    policy: Policy | None = field(repr=False)  #: the winning policy
    #: the winner on fresh episodes, against the rule, "constant" and "random"
    evaluation: Comparison | None = field(repr=False)
    winner: Candidate | None  #: its entry among the candidates
    candidates: list[Candidate] = field(repr=False)  #: every run of the race
    improved: bool  #: whether the winner is shown to meet any requirements, and to be ahead of all that break none
    still_improving: bool | None  #: whether the last round beat the shorter ones before it; None if that is not known
    rule_settings: dict[str, Any] | None  #: the rule's parameters, if they were searched
    commands: list[str] = field(repr=False)  #: commands that train the winner again, if there is a folder
    steps: int  #: the simulator's steps in all
    seconds: float  #: the time spent, without compilation
    stop_reason: str  #: finished, interrupted or terminated
    out: Path | None  #: the folder, if there is one
    stress: str = field(default="", repr=False)  #: a line on the winner under delay and noise
    verdicts: list[str] = field(default_factory=list, repr=False)  #: the sentences that end the summary

    def _repr_html_(self) -> str:
        runs = f"{self.stop_reason.capitalize()} after {len(self.candidates)} runs in {format_duration(self.seconds)}."
        best = "The winner is" if self.stop_reason == "finished" else "The best so far is"
        return (
            notebook.paragraphs([f"{runs} {best} {self.winner.name}." if self.winner else runs])
            + (notebook.table(table(self.evaluation), headings=1) if self.evaluation else "")
            + notebook.paragraphs(self.verdicts)
        )

    def summary(self) -> dict[str, Any]:
        """The main results, as plain data."""
        names = (
            "improved",
            "still_improving",
            "rule_settings",
            "commands",
            "steps",
            "seconds",
            "stop_reason",
            "stress",
        )
        shown = ("name", "recipe", "round", "seed", "start", "steps", "score", "violation", "failure")
        return {
            "winner": self.winner and self.winner.name,
            **{name: getattr(self, name) for name in names},
            "candidates": [{name: getattr(each, name) for name in shown} for each in self.candidates],
            "out": self.out and str(self.out),
        }
