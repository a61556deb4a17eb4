"""Keeping the policy that scored best during a run, and deciding at its end whether to hand that over."""

from __future__ import annotations

import dataclasses
import statistics

from upslope.evaluation import stats
from upslope.evaluation.periodic import FEWEST, RunEvaluator
from upslope.evaluation.requirements import violation
from upslope.evaluation.scoring import Evaluation
from upslope.interfaces import State
from upslope.policy.core import PolicyCore
from upslope.policy.networks.models import copied
from upslope.storage.validation import conform_each

# A gap matters from this share of the better return, or from that share of the range of the run's scores.
_OF_RETURN, _OF_RANGE = 0.05, 0.1


class Selection:
    """`latest` is the policy in training. `best` is an earlier copy, or `latest` itself while there is none.

    Its `score` is the highest of many on the same episodes, so it flatters, and is never reported.
    """

    def __init__(self, latest: PolicyCore, evaluator: RunEvaluator, keep_start: bool) -> None:
        """With `keep_start`, the policy that the run begins from is a candidate too."""
        self.latest, self._evaluator = latest, evaluator
        self.best = latest.copy() if keep_start and evaluator.enabled else latest
        self.score: float | None = None
        self._violation = 0.0  # of any requirements, which comes before the score
        self.fell = False  # whether the run ended clearly below `best`
        self.contest: tuple[float, float] | None = None  # the returns of `best` and `latest` that showed it
        self.one_series = False  # whether the held-out data is one episode, which then scores as well as chooses

    @property
    def chosen(self) -> PolicyCore:
        return self.best if self.fell else self.latest

    def wants(self, steps: int) -> bool:
        """Whether `keep` should be called."""
        return False

    def keep(self) -> None:
        pass

    def offer(self, result: Evaluation, steps: int) -> bool:
        """Take the latest policy's periodic evaluation, and say if that made it the best."""
        unscored = self.score is None and self.best is not self.latest  # the start, say, once episodes are priced
        if unscored and (start := self._evaluator.periodic(self.best, steps)):
            self.score, self._violation = start.mean_return, violation(start.figures)
        score, broken = result.mean_return, violation(result.figures)
        if self.score is not None and (-broken, score) < (-self._violation, self.score):
            return False
        self.best, self.score, self._violation = self.latest.copy(), score, broken
        return True

    def conclude(self, steps: int, scores: list[float]) -> None:
        """`scores` are the run's periodic ones. The latest becomes the best, unless that beats it on new episodes."""
        if self.best is self.latest or self.best.origin.steps == steps:
            return
        if (result := self._evaluator.periodic(self.latest, steps)) and self.offer(result, steps):
            return
        score = result.mean_return if result else None
        if self.score is None:
            return
        self.one_series = self._evaluator.replays_one_series(self.latest)
        span = self.score - min([*scores, self.score if score is None else score])
        least = min(_OF_RETURN * abs(self.score), _OF_RANGE * span)
        if score is None:  # its episodes no longer end, which under negative rewards is being stuck
            self.fell = self.score < 0
        elif (self.score - score <= least or not self._best_is_ahead(steps, least)) and not self.one_series:
            self.best, self.score = self.latest.copy(), score

    def _best_is_ahead(self, steps: int, least: float) -> bool:
        """Episodes double until they settle whether it leads by `least`, or the budget is spent."""
        ours, theirs, most = list[float](), list[float](), self._evaluator.affordable(steps, 2)
        play = self._evaluator.where_trained if self.one_series else self._evaluator.fresh
        while count := min(len(ours) or FEWEST, most - len(ours)):
            best, latest = (play(policy, steps, count, len(ours)) for policy in (self.best, self.latest))
            if not (best and latest):
                return False
            ours, theirs = ours + best.returns, theirs + latest.returns
            gap = stats.paired(ours, theirs)
            low, high = gap.interval or (gap.mean, gap.mean)
            self.fell = len(ours) > 1 and low > 0 and gap.mean > least
            if low > least or high < least:
                break
        self.contest = statistics.fmean(ours), statistics.fmean(theirs)
        return self.contest[0] - self.contest[1] > least

    def state(self) -> State:
        return {
            "best": None if self.best is self.latest else self.best.state(),
            "best_score": self.score,
            "best_violation": self._violation,
            "fell": self.fell,
        }

    def restore(self, state: State) -> None:
        conform_each([state["best_score"] or 0.0, state["best_violation"]], 0.0, "best_score")
        self.best = self._restored(state["best"]) if state["best"] else self.latest
        self.score, self._violation, self.fell = state["best_score"], state["best_violation"], bool(state["fell"])

    def _restored(self, state: State) -> PolicyCore:
        policy = PolicyCore.restore(**state, model=copied(self.latest.model))
        own: State = {"steps": policy.origin.steps, "certificate": policy.origin.certificate}
        policy.origin = dataclasses.replace(self.latest.origin, **own)  # with its text
        return policy
