"""Playing a controller on episodes that are each assigned their seed in advance, and what that comes to."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

import numpy as np

from upslope.averaging import RunningMeans
from upslope.engines import choice
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation import stats
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.parallel import Score
from upslope.evaluation.rules import RandomController, RuleController, play_rule
from upslope.interfaces import Envs, Members, Metrics
from upslope.kernels import keys
from upslope.policy.core import PolicyCore


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that were cut short, for want of a time limit. Only 0.1.0 stored results that have some.
    info: Metrics  # the mean of each number in the episodes' last infos

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the mean; None if every episode returned the same."""
        if min(self.returns) == max(self.returns):
            return None
        low, high = stats.interval(self.returns).tolist()
        return low, high

    @property
    def success_rate(self) -> float | None:
        """The mean of `is_success` or `success`, where the episodes' last infos have one."""
        return self.info.get("is_success", self.info.get("success"))

    @property
    def std_return(self) -> float:
        return statistics.stdev(self.returns) if len(self.returns) > 1 else 0.0

    def minus(self, other: Evaluation) -> stats.Difference:
        """The paired difference from an evaluation of the same episodes."""
        if len(other.returns) != len(self.returns):
            raise UsageError(f"{len(self.returns)} episodes cannot be paired with {len(other.returns)}")
        return stats.paired(self.returns, other.returns)


@dataclass(frozen=True)
class Comparison(Evaluation):
    """One controller's evaluation, with those of the others that played the same episodes."""

    name: str
    against: dict[str, Evaluation]


def _means(infos: list[Metrics]) -> Metrics:
    means = RunningMeans()
    for info in infos:
        means.add(info)
    return means.take()


def play(
    policy: PolicyCore, envs: Envs, limit: int | None, key: int, episodes: int, sample: bool = False, first: int = 0
) -> Evaluation:
    return play_by(choice.player(policy, envs, limit, sampling=sample).score, key, episodes, first)


def play_by(score: Score, key: int, episodes: int, first: int = 0) -> Evaluation:
    """A key names a series of episodes, of which this plays some from the `first` on."""
    members = Members(np.zeros(episodes, np.int64), np.zeros(episodes), keys.spawn(key, episodes, first)[:, None])
    scores, infos = score(members)
    if scores.capped.any():
        raise EndlessEpisodeError.after(int(scores.lengths.max()))
    return Evaluation(scores.returns.ravel().tolist(), scores.lengths.ravel().tolist(), 0, _means(infos))


def play_any(
    who: NamedController, envs: RealEnvs, task: Task, key: int, episodes: int, sample: bool = False, first: int = 0
) -> Evaluation:
    """A policy, a rule or chance: one key gives them all the same episodes."""
    if isinstance(who.controller, PolicyCore):
        return play(who.controller, envs, task.limit, key, episodes, sample, first)
    space, slots = task.action_space, len(envs.obs)
    rule = RandomController(space, slots) if who.is_random else RuleController(who.controller, who.name, space, slots)
    results = play_rule(rule, envs, keys.spawn(key, episodes, first), None if task.limit else MOST_STEPS)
    returns, lengths, _, infos = map(list, zip(*results, strict=True))
    return Evaluation(returns, lengths, 0, _means(infos))
