"""`upslope.train`, `upslope.resume`, `upslope.tune` and `upslope.solve`."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack, overload

from upslope.keywords import ResumeKeywords, SolveKeywords, TrainKeywords, TuneKeywords
from upslope.search.results import Study
from upslope.search.seeds import execute_seeds
from upslope.settings.common import Settings
from upslope.settings.options import Options
from upslope.settings.search import is_rule
from upslope.solver.budget import now
from upslope.solver.results import Solution
from upslope.training import signals
from upslope.training.launch import OnIteration, execute
from upslope.training.request import read_request
from upslope.training.resume import resume_request
from upslope.training.run import Run


@overload
def train(
    env: Any,
    algorithm: str | Settings = ...,
    *,
    seeds: int,
    progress: bool = ...,
    on_iteration: OnIteration = ...,
    **options: Unpack[TrainKeywords],
) -> list[Run]: ...
@overload
def train(
    env: Any,
    algorithm: str | Settings = ...,
    *,
    seeds: None = ...,
    progress: bool = ...,
    on_iteration: OnIteration = ...,
    **options: Unpack[TrainKeywords],
) -> Run: ...
def train(
    env: Any,
    algorithm: str | Settings = "ppo",
    *,
    seeds: int | None = None,
    progress: bool = True,
    on_iteration: OnIteration = None,
    **options: Unpack[TrainKeywords],
) -> Run | list[Run]:
    """Train a policy for `env`: a Gymnasium id, "file.py:callable", a factory or an environment.

    `algorithm` is a name, or settings such as `PPO(gamma=0.9)`. The preset chooses each setting that is not given,
    unless `no_preset` is true. Every flag of `upslope train` is a keyword: `steps`, `seed`, `out`, `config` and so on.
    Nothing is written unless `out` is given. `on_iteration(run)` may return True to stop. With `seeds`,
    that many runs train side by side, and come back as a list.

    After Ctrl-C or divergence the run is returned all the same, and its `stop_reason` says so.
    """
    request = read_request(env, algorithm, options)
    with _exiting_if_terminated():
        if seeds is None:
            return execute(request, progress, on_iteration)
        runs = execute_seeds(request, seeds, progress, on_iteration)
        if any(run.stop_reason == "terminated" for run in runs):  # the signal may have reached only a seed's process
            raise SystemExit(143)
        return runs


def resume(
    out: str | os.PathLike[str],
    *,
    env: Any = None,
    progress: bool = True,
    on_iteration: OnIteration = None,
    **options: Unpack[ResumeKeywords],
) -> Run:
    """Continue the run in the folder `out`. A finished one is left alone, unless `steps` gives a new total.

    `workers` and `ray` need not be what they were. What the config could not hold, such as a factory for
    `env` or a `model`, is passed again.
    """
    with _exiting_if_terminated():
        return execute(resume_request(Path(out), env, options), progress, on_iteration)


def tune(env: Any, algorithm: Any = "ppo", *, progress: bool = True, **options: Unpack[TuneKeywords]) -> Study:
    """Search for settings that train a better policy in `steps` steps than the preset does.

    `trials` or `tune_seconds` bounds the search, and `search` adds or changes ranges, as in
    `{"gamma": (0.9, 0.999), "hidden": [[32], [64, 64]]}`. The other keywords are `train`'s, and a setting that is
    given is held. With `out`, the same call goes on with a search that was cut short.

    In place of an algorithm, pass your own controller to tune the parameters that `search` names: a class such as
    `PID(kp=1.0)`, or a function such as `rule(obs, kp=1.0)`. The study's `settings` are then a dict.

    After Ctrl-C the study is returned all the same, with the settings it began with, and its `stop_reason` says so.
    """
    with _loading_optuna():
        from upslope.search import plan, rule_plan, rule_study, study

    with _exiting_if_terminated():
        if is_rule(algorithm):
            of_rule = rule_plan.RulePlan(env, algorithm, options)
            return rule_study.execute(of_rule, _folder(of_rule.run_options), progress)
        planned = plan.Plan(env, algorithm, options)
        return study.execute(planned, _folder(planned.preset.options), progress)


def solve(env: Any, *, progress: bool = True, **options: Unpack[SolveKeywords]) -> Solution:
    """Find the best policy for `env` within `seconds` (60 by default), or `steps` of the simulator in all.

    It races several ways to train on every core, and measures the winner on fresh episodes beside random play, the
    best constant action and your rule, `against`. With `search`, the rule's parameters are tuned first.
    With `out`, the same call goes on after a crash, and a larger budget extends the race.

    After Ctrl-C the best policy so far is returned, and `stop_reason` says so.
    """
    began = now()
    with _loading_optuna():
        from upslope.solver import problem, run

    with _exiting_if_terminated():
        asked = problem.Problem(env, options)
        return run.execute(asked, _folder(asked.options), progress, began)


@contextlib.contextmanager
def _loading_optuna() -> Iterator[None]:
    """In a notebook it asks for widgets, for a progress bar that upslope does not use."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        yield


def _folder(options: Options) -> Path | None:
    return None if options.out is None else Path(options.out)


@contextlib.contextmanager
def _exiting_if_terminated() -> Iterator[None]:
    """SIGTERM asks the process to end, even if it came too late to stop the run."""
    with signals.watched() as received:
        yield
    if "terminated" in received:
        raise SystemExit(143)
