"""Choosing the policy to hand over under requirements: the best of a few that looks certifiable."""

from __future__ import annotations

from upslope.evaluation import requirements
from upslope.evaluation.periodic import RunEvaluator
from upslope.evaluation.scoring import Evaluation, joined
from upslope.interfaces import State
from upslope.policy.core import PolicyCore
from upslope.training.selection import Selection

CHOOSING_SHARE = 0.3  # of the steps trained, at most
_MARKS = (0.5, 0.6, 0.7, 0.76, 0.82, 0.87, 0.91, 0.94, 0.97)  # shares of the run, at which a policy is kept
_FIRST_EPISODES, _FEWEST_TO_TRUST, _MOST_EPISODES = (2, 32), 64, 1000


class Shortlist(Selection):
    """The multipliers hold a policy near its limits, so it ends on either side of them. A few of the last are kept."""

    def __init__(self, latest: PolicyCore, evaluator: RunEvaluator, keep_start: bool) -> None:
        super().__init__(latest, evaluator, keep_start)
        self._kept: list[PolicyCore] = []

    def wants(self, steps: int) -> bool:
        last, options = self._kept[-1].origin.steps if self._kept else 0, self._evaluator.options
        total = max(options.steps, options.schedule_steps or 0)
        return steps < total and any(last < mark * total <= steps for mark in _MARKS)

    def keep(self) -> None:
        self._kept = [*self._kept, self.latest.copy()][-len(_MARKS) :]

    def conclude(self, steps: int, scores: list[float]) -> None:
        """All play a few episodes. Then each plays on, from the highest return down, until one looks safe."""
        field = list({each.origin.steps: each for each in (self.best, *self._kept, self.latest)}.values())[::-1]
        budget = CHOOSING_SHARE * steps
        affordable = int(budget / self._evaluator.episode_length(steps))
        count = min(max(affordable // 3 // len(field), _FIRST_EPISODES[0]), _FIRST_EPISODES[1])
        results: dict[PolicyCore, Evaluation] = {}

        def left() -> float:
            """Steps, since a greedy episode may be far longer than one in training."""
            return budget - sum(sum(result.lengths) for result in results.values())

        for policy in field if affordable >= 2 * count else ():
            if left() < max((sum(result.lengths) for result in results.values()), default=0):
                break
            if result := self._evaluator.fresh(policy, steps, count):
                results[policy] = result
        order = sorted(results, key=lambda each: -results[each].mean_return)
        for policy in order:
            more = int(left() / 2 * count / sum(results[policy].lengths))
            results[policy] = self._played_on(policy, results[policy], min(count + more, _MOST_EPISODES), steps)
            if not requirements.violation(results[policy].figures):
                break
        chosen = min(order, key=lambda each: requirements.violation(results[each].figures), default=self.latest)
        self.fell = chosen is not self.latest
        self.best = chosen if self.fell else self.latest.copy()
        self.score = None  # a run that is extended scores it again

    def _played_on(self, policy: PolicyCore, result: Evaluation, most: int, steps: int) -> Evaluation:
        """Its episodes double, up to `most`, until it is clearly safe or probably not."""
        enough = max(requirements.enough_episodes(result.figures), _FEWEST_TO_TRUST)
        while (played := len(result.returns)) < most and not requirements.violation(result.figures, doubt=-0.5):
            if played >= enough and not requirements.violation(result.figures, doubt=2):
                break
            if not (more := self._evaluator.fresh(policy, steps, min(played, most - played), played)):
                break
            result = joined([result, more])
        return result

    def state(self) -> State:
        return super().state() | {"shortlist": [each.state() for each in self._kept]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._kept = [self._restored(each) for each in state["shortlist"]]
