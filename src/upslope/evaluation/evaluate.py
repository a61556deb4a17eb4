"""Measuring controllers on episodes that are each assigned their seed in advance."""

from __future__ import annotations

import contextlib
import logging
import os
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from upslope.averaging import RunningMeans
from upslope.engines import choice
from upslope.engines.player import CAP
from upslope.envs.adapters.real import RealEnvs
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.randomness import ADVICE
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import stats
from upslope.evaluation import video as filming
from upslope.evaluation.controllers import RANDOM, NamedController, as_trained, load_controller
from upslope.evaluation.parallel import Score
from upslope.evaluation.recording import columns, writing
from upslope.evaluation.recording.recorded_envs import RecordedEnvs
from upslope.evaluation.rules import RandomController, RuleController, play_rule
from upslope.interfaces import Envs, Members, Metrics
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.ram import check_ram
from upslope.settings.fields import boolean, integer, optional, read_as, several
from upslope.settings.options import EnvOptions

log = logging.getLogger("upslope")

CAPPED = f"reached {CAP:,} steps and were ended there, since the environment states no time limit"
CAP_ADVICE = "Set max_episode_steps to choose the limit."


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    capped: int  # episodes that upslope ended, for want of a time limit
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
    policy: PolicyCore, envs: Envs, limit: int | None, key: int, episodes: int, sample: bool = False
) -> Evaluation:
    return play_by(choice.player(policy, envs, limit, sampling=sample).score, key, episodes)


def play_by(score: Score, key: int, episodes: int) -> Evaluation:
    members = Members(np.zeros(episodes, np.int64), np.zeros(episodes), keys.spawn(key, episodes).reshape(-1, 1))
    scores, infos = score(members)
    returns, lengths = scores.returns.ravel().tolist(), scores.lengths.ravel().tolist()
    return Evaluation(returns, lengths, int(scores.capped.sum()), _means(infos))


def play_any(
    who: NamedController, envs: RealEnvs, task: Task, key: int, episodes: int, sample: bool = False
) -> Evaluation:
    """A policy, a rule or chance: one key gives them all the same episodes."""
    if isinstance(who.controller, PolicyCore):
        return play(who.controller, envs, task.limit, key, episodes, sample)
    space, slots = task.action_space, len(envs.obs)
    rule = (
        RandomController(space, slots)
        if who.controller is RANDOM
        else RuleController(who.controller, who.name, space, slots)
    )
    results = play_rule(rule, envs, keys.spawn(key, episodes), None if task.limit else CAP)
    returns, lengths, capped, infos = map(list, zip(*results, strict=True))
    return Evaluation(returns, lengths, sum(capped), _means(infos))


def evaluate(
    policy: Any,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    env_kwargs: Any = None,
    wrapper: Any = None,
    model: Any = None,
    max_episode_steps: int | None = None,
    video: str | os.PathLike[str] | None = None,
    sample: bool = False,
    env_schedule: Any = None,
    skip_check: Any = None,
    against: Any = None,
    record: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Play `episodes` episodes in the real Gymnasium environment: greedy, or with `sample` as in training.

    `policy` is a policy, its file or a run folder; a function of the observation, or an object with `predict`;
    or "random". A function with a `mask` parameter is given the mask, and an object's `reset` is called before
    each episode. `env` defaults to the one that the first policy was trained on.

    `against` lists others to play the same episodes, or maps names to them. The result then has theirs in `against`.
    `record` names a .csv, .npz or .html file for every step, and `video` an .mp4 or .gif for the first episode.
    """
    episodes, seed = read_as("episodes", integer(1), episodes), read_as("seed", integer(0), seed)
    check_ram(100 * episodes, "episodes")
    given = EnvOptions(env_kwargs=env_kwargs, wrapper=wrapper, env_schedule=env_schedule, skip_check=skip_check)
    field, sample = _field(load_controller(policy, model), against), read_as("sample", boolean, sample)
    policies = [who.controller for who in field if isinstance(who.controller, PolicyCore)]
    if sample and not all(each.samples for each in policies):
        raise UsageError("evolution strategies train only the greedy action, so there is no distribution to sample")
    env, options, limit = as_trained(field, env, given, max_episode_steps)
    limit, key = read_as("max_episode_steps", optional(integer(1)), limit), keys.fold(seed, keys.EVALUATION)

    if video is not None:
        filming.prepare(Path(video))
        with contextlib.closing(Task(env, options, limit, render=True)) as task:
            _check(policies, task, record)
            with contextlib.closing(filming.VideoEnvs(task, Path(video))) as filmed:
                play_any(field[0], cast(RealEnvs, filmed), task, key, 1, sample)
                filmed.keep()
    results, tapes = {}, {}
    with Findings(interleaved=False), contextlib.closing(Task(env, options, limit)) as task:
        _check(policies, task, record)
        for who in field:
            with contextlib.closing(task.open_real(1)) as envs:
                if record is not None or len(field) > 1:
                    tapes[who.name] = RecordedEnvs(envs, task, whole=record is not None)
                results[who.name] = play_any(
                    who, cast(RealEnvs, tapes.get(who.name, envs)), task, key, episodes, sample
                )
    if record is not None:
        writing.write(Path(record), task.name, {name: tape.table() for name, tape in tapes.items()})
    if any(tape.starts != tapes[field[0].name].starts for tape in tapes.values()):
        log.warning("One seed began differently for two controllers, so their episodes are not the same. %s", ADVICE)
    if capped := sum(result.capped for result in results.values()):
        log.warning("%d of %d episodes %s. %s", capped, episodes * len(field), CAPPED, CAP_ADVICE)
    first = results.pop(field[0].name)
    return Comparison(**vars(first), name=field[0].name, against=results) if results else first


def _field(first: NamedController, against: Any) -> list[NamedController]:
    """Everyone who plays, each under a name of their own."""
    if isinstance(against, Mapping):
        field = [first, *(load_controller(other)._replace(name=str(name)) for name, other in against.items())]
    else:
        field = [first, *(() if against is None else several(load_controller)(against))]
    names = columns.distinct(who.name for who in field)
    return [who._replace(name=name) for who, name in zip(field, names, strict=True)]


def _check(policies: list[PolicyCore], task: Task, record: str | os.PathLike[str] | None) -> None:
    for policy in policies:
        check_fit(policy, task)
    if record is not None:
        writing.prepare(Path(record), task)
