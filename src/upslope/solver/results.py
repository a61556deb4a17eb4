"""What `solve` comes to."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from upslope.evaluation.scoring import Comparison
from upslope.policy.policy import Policy

CONSTANT = "constant"  # in place of a recipe: the best constant action


class Candidate(NamedTuple):
    """One policy in the race."""

    round: int  # from 1, and going on through every extension
    slot: int  # in its round
    recipe: str
    seed: int
    start: str | None = None  # the candidate that it was trained on from
    steps: int = 0  # of training
    returns: tuple[float, ...] = ()  # on the first of the episodes that all candidates play
    length: float = 0.0  # the mean of those episodes'
    seconds: float = 0.0
    spent: int = 0  # steps, with those of scoring and of any false start
    step_seconds: float = 0.0  # of training
    failure: str | None = None  # why it has no policy

    @property
    def name(self) -> str:
        return f"{self.round}.{self.slot}-{self.recipe}"

    @property
    def score(self) -> float | None:
        """Its mean return. The best of many scores flatters, so report the solution's `evaluation` instead."""
        return statistics.fmean(self.returns) if self.returns else None

    def __repr__(self) -> str:
        return f"Candidate({self.name!r}, steps={self.steps}, score={self.score}, failure={self.failure!r})"


@dataclass(frozen=True)
class Solution:
    """After Ctrl-C there is no `evaluation`, and no `policy` either if no candidate had finished."""

    policy: Policy | None = field(repr=False)
    evaluation: Comparison | None = field(repr=False)  # on fresh episodes, against the rule, "constant" and "random"
    winner: Candidate | None
    candidates: list[Candidate] = field(repr=False)
    improved: bool  # whether the evaluation shows the winner to be ahead of all of those
    still_improving: bool | None  # whether the last round beat the shorter ones before it; None if that is not known
    rule_settings: dict[str, Any] | None  # the rule's parameters, if they were searched
    commands: list[str] = field(repr=False)  # which train the winner again, if there is a folder
    steps: int
    seconds: float
    stop_reason: str  # finished, interrupted or terminated
    out: Path | None

    def summary(self) -> dict[str, Any]:
        names = ("improved", "still_improving", "rule_settings", "commands", "steps", "seconds", "stop_reason")
        shown = ("name", "recipe", "round", "seed", "start", "steps", "score", "failure")
        return {
            "winner": self.winner and self.winner.name,
            **{name: getattr(self, name) for name in names},
            "candidates": [{name: getattr(each, name) for name in shown} for each in self.candidates],
            "out": self.out and str(self.out),
        }
