"""Measuring a policy: greedy episodes, each assigned its seed in advance."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from upslope.algorithms.means import Means
from upslope.engines import choice
from upslope.engines.player import CAP
from upslope.envs import lookup
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import stats
from upslope.evaluation import video as filming
from upslope.interfaces import Envs, Members, Metrics
from upslope.kernels import keys
from upslope.memory import check_memory
from upslope.policy.policy import Policy, load
from upslope.settings.config_file import RUN_CONFIG, read_toml
from upslope.settings.fields import boolean, integer, optional, read_as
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
        """The 95% bootstrap interval of the mean; None if every episode returned the same."""
        if min(self.returns) == max(self.returns):
            return None
        low, high = stats.interval(self.returns, np.mean).tolist()
        return low, high

    @property
    def success_rate(self) -> float | None:
        """The mean of `is_success` or `success`, where the episodes' last infos have one."""
        return self.info.get("is_success", self.info.get("success"))

    @property
    def std_return(self) -> float:
        return statistics.stdev(self.returns) if len(self.returns) > 1 else 0.0


def play(policy: Policy, envs: Envs, limit: int | None, key: int, episodes: int, sample: bool = False) -> Evaluation:
    members = Members(np.zeros(episodes, np.int64), np.zeros(episodes), keys.spawn(key, episodes).reshape(-1, 1))
    scores, infos = choice.player(policy, envs, limit, sampling=sample).score(members)
    means = Means()
    for info in infos:
        means.add(info)
    returns, lengths = scores.returns.ravel().tolist(), scores.lengths.ravel().tolist()
    return Evaluation(returns, lengths, int(scores.capped.sum()), means.take())


def open_policy(policy: Policy | str | os.PathLike[str], model: Any = None) -> tuple[Policy, dict[str, Any]]:
    """A policy, and its run's config if it was named by its folder. A config is trusted like a script."""
    if isinstance(policy, Policy):
        return policy, {}
    path = Path(policy, RUN_CONFIG)
    config = read_toml(path) if path.is_file() else {}
    return load(policy, lookup.resolved(config.get("model") if model is None else model)), config


def evaluate(
    policy: Policy | str | os.PathLike[str],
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
) -> Evaluation:
    """Play `episodes` episodes in the real Gymnasium environment: greedy, or with `sample` as in training.

    `policy` is a policy, its file or a run folder. `env` defaults to the one that it was trained on.
    `video` names an .mp4 or .gif file for the first episode.
    """
    episodes, seed = read_as("episodes", integer(1), episodes), read_as("seed", integer(0), seed)
    check_memory(100 * episodes, "episodes")
    given = EnvOptions(env_kwargs=env_kwargs, wrapper=wrapper)
    loaded, config = open_policy(policy, model)
    if read_as("sample", boolean, sample) and not loaded.network.has_critic:
        raise UsageError("evolution strategies train only the greedy action, so there is no distribution to sample")
    trained = config or loaded.info
    env, options = _as_trained(env, given, trained, trusted=bool(config))
    limit = max_episode_steps if max_episode_steps is not None else trained.get("max_episode_steps")

    limit, key = read_as("max_episode_steps", optional(integer(1)), limit), keys.fold(seed, keys.EVALUATION)

    if video is not None:
        filming.prepare(Path(video))
        with contextlib.closing(Task(env, options, limit, render=True)) as task:
            check_fit(loaded, task)
            with contextlib.closing(filming.Filmed(task, Path(video))) as filmed:
                play(loaded, cast(Envs, filmed), task.limit, key, 1, sample)
                filmed.keep()
    with contextlib.closing(Task(env, options, limit)) as task:
        check_fit(loaded, task)
        with contextlib.closing(task.open_real(1)) as envs:
            result = play(loaded, envs, task.limit, key, episodes, sample)
    if result.capped:
        log.warning("%d of %d episodes %s. %s", result.capped, episodes, CAPPED, CAP_ADVICE)
    return result


def _as_trained(env: Any, given: EnvOptions, trained: dict[str, Any], trusted: bool) -> tuple[Any, EnvOptions]:
    """Fill in what the caller left out from how the policy was trained. Only a config may name code."""
    name = trained.get("env")
    if env is None:
        if not isinstance(name, str):
            raise UsageError("this policy was trained on an environment given as a Python object: pass --env")
        if lookup.imports_code(name) and not trusted:
            raise UsageError(f"this policy was trained on {name!r}, which runs code: if you trust it, pass it as --env")
        env = name
    if not isinstance(env, str) or env != name:
        return env, given

    values: dict[str, Any] = {"env_kwargs": given.env_kwargs, "wrapper": given.wrapper}
    for option, value in values.items():
        flag, stored = "--" + option.replace("_", "-"), trained.get(option)
        if value is not None:
            continue
        if option in trained.get("needed_again", ()):
            raise UsageError(f"this policy was trained with {option} that could not be saved: pass {flag} again")
        if stored and not trusted and (option == "wrapper" or _names_code(stored)):
            raise UsageError(
                f"this policy was trained with {option} {json.dumps(stored)}: if you trust that, pass {flag}"
            )
        values[option] = stored
    return env, EnvOptions(**values)


def _names_code(value: Any) -> bool:
    """Some registered environments import what an argument names."""
    if isinstance(value, dict | list):
        return any(map(_names_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and lookup.imports_code(value)
