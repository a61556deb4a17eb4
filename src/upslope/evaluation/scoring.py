"""Playing a controller on episodes that are each assigned their seed in advance, and what that comes to."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from upslope import notebook
from upslope.averaging import RunningMeans
from upslope.engines import choice
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.fit import fitted
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation import stats, tables
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.parallel import Score
from upslope.evaluation.requirements import RequirementResult, explained, restored_results
from upslope.evaluation.rules import RandomController, RuleController, play_rule
from upslope.interfaces import Envs, Members, Metrics, State
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.storage.validation import conform, conform_each


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How one controller did on some episodes."""

    returns: list[float]  #: the return of each episode
    lengths: list[int]  #: the length of each episode
    capped: int  # episodes that were cut short, for want of a time limit. Only 0.1.0 stored results that have some.
    info: Metrics  #: the mean of each number in the episodes' last infos
    #: the mean action travel of an episode, for bounded continuous actions
    action_travel: float | None = field(default=None, kw_only=True)
    #: each requirement's figure, by episode
    figures: dict[str, list[float]] = field(default_factory=dict, kw_only=True)
    #: the verdict on each requirement
    requirements: list[RequirementResult] = field(default_factory=list, kw_only=True)

    @property
    def mean_return(self) -> float:
        """The mean over the episodes."""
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
        """The standard deviation over the episodes."""
        return statistics.stdev(self.returns) if len(self.returns) > 1 else 0.0

    @property
    def certified(self) -> bool | None:
        """Whether every requirement is met; None if there are none."""
        return all(each.met for each in self.requirements) if self.requirements else None

    @property
    def broken(self) -> list[str]:
        """The requirements that it is shown to break."""
        return [each.text for each in self.requirements if each.met is False]

    def minus(self, other: Evaluation) -> stats.Difference:
        """The paired difference from an evaluation of the same episodes."""
        if len(other.returns) != len(self.returns):
            raise UsageError(f"{len(self.returns)} episodes cannot be paired with {len(other.returns)}")
        return stats.paired(self.returns, other.returns)

    def __repr__(self) -> str:
        verdicts = "".join(f"; {each.text} is {each.verdict}" for each in self.requirements)
        returned = f"mean return {stats.of_episodes(self.returns)}" if self.returns else "no episodes"
        return f"<Evaluation: {returned}{verdicts}>"

    def _repr_html_(self) -> str:
        rows = tables.side_by_side({f"{len(self.returns):,} episodes": self})
        return notebook.table(rows, headings=1) + notebook.paragraphs(map(explained, self.requirements))


@dataclass(frozen=True, repr=False)
class Comparison(Evaluation):
    """One controller's evaluation, with those of the others that played the same episodes."""

    name: str  #: the name of the first controller
    against: dict[str, Evaluation]  #: the others' evaluations, by name

    def __repr__(self) -> str:
        return f"<Comparison of {self.name}: {super().__repr__()} against {self.against}>"

    def _repr_html_(self) -> str:
        rows = tables.side_by_side({self.name: self, **self.against})
        said = [*map(explained, self.requirements), *tables.verdicts(self)]
        return notebook.table(rows, headings=1) + notebook.paragraphs(said)


def restored(stored: State) -> Evaluation:
    """From its fields, as a checkpoint or a journal holds them. Raises ValueError or TypeError if they are no such."""
    result, count = Evaluation(**stored), max(len(stored["returns"]), 1)
    conform([result.returns, result.lengths, result.capped], [[0.0] * count, [0] * count, 0], "evaluation")
    conform(result.action_travel or 0.0, 0.0, "evaluation/action_travel")
    conform_each({**result.info}, math.nan, "evaluation/info")
    conform_each({**result.figures}, [0.0] * count, "evaluation/figures")
    return replace(result, requirements=restored_results(result.requirements))


def _means(infos: list[Metrics]) -> Metrics:
    means = RunningMeans()
    for info in infos:
        means.add(info)
    return means.take()


def joined(batches: list[Evaluation]) -> Evaluation:
    info = RunningMeans()
    for batch in batches:
        for _ in batch.returns:
            info.add(batch.info)
    returns, lengths = [x for batch in batches for x in batch.returns], [n for batch in batches for n in batch.lengths]
    texts = batches[0].figures if batches else {}
    figures = {text: [x for batch in batches for x in batch.figures[text]] for text in texts}
    travels = [batch.action_travel for batch in batches for _ in batch.returns if batch.action_travel is not None]
    travel = statistics.fmean(travels) if travels else None
    return Evaluation(returns, lengths, 0, info.take(), action_travel=travel, figures=figures)


def play(
    policy: PolicyCore, envs: Envs, task: Task, key: int, episodes: int, sample: bool = False, first: int = 0
) -> Evaluation:
    return play_by(
        choice.player(fitted(policy, task), envs, task.limit, sampling=sample).score, task, key, episodes, first
    )


def play_by(score: Score, task: Task, key: int, episodes: int, first: int = 0) -> Evaluation:
    """A key names a series of episodes, of which this plays some from the `first` on."""
    members = Members(np.zeros(episodes, np.int64), np.zeros(episodes), keys.spawn(key, episodes, first)[:, None])
    scores, infos = score(members)
    if scores.capped.any():
        raise EndlessEpisodeError.after(int(scores.lengths.max()))
    returns, lengths, travel = (each[:, 0].tolist() for each in (scores.returns, scores.lengths, scores.travel))
    return _evaluation(task, returns, lengths, travel, infos, scores.figures[:, 0])


def _evaluation(
    task: Task, returns: list[float], lengths: list[int], travel: list[float], infos: list[Metrics], figures: Any
) -> Evaluation:
    """`figures` has a row for each episode."""
    by_requirement = dict(zip(task.source.require or (), np.transpose(figures).tolist(), strict=True))
    mean_travel = statistics.fmean(travel) if task.has_travel else None
    return Evaluation(returns, lengths, 0, _means(infos), action_travel=mean_travel, figures=by_requirement)


def play_any(
    who: NamedController, envs: RealEnvs, task: Task, key: int, episodes: int, sample: bool = False, first: int = 0
) -> Evaluation:
    """A policy, a rule or chance: one key gives them all the same episodes."""
    if isinstance(who.controller, PolicyCore):
        return play(who.controller, envs, task, key, episodes, sample, first)
    space, slots = task.action_space, len(envs.obs)
    rule = RandomController(space, slots) if who.is_random else RuleController(who.controller, who.name, space, slots)
    results = play_rule(rule, envs, keys.spawn(key, episodes, first), None if task.limit else MOST_STEPS)
    returns, lengths, _, travel, infos, figures = map(list, zip(*results, strict=True))
    return _evaluation(task, returns, lengths, travel, infos, figures)
