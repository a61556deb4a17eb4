"""Testing one controller against its requirements, once. A pilot on other episodes fixes how many the test has."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.evaluation import requirements
from upslope.evaluation.behaviour import WatchedEnvs
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.scoring import Evaluation, joined, play_any
from upslope.formatting import format_duration
from upslope.jit.clock import clock
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.storage import container, run_folder

log = logging.getLogger("upslope")

FEWEST_EPISODES, MOST_EPISODES = 100, 5000  # of a test whose size is not given
PILOT, TEST = -41, -42  # what a seed is folded with, beside the purposes of a run and a search
WATCHED = 8  # episodes that show whether all are the same
_FIRST_PILOT, _MOST_PILOT, _PER_PILOT = 50, 1000, 3  # episodes; a pilot grows until it is a third of the test
_BATCHES, _TELL_EVERY = 20, 10.0  # in a test; seconds

Play: TypeAlias = Callable[[int, int], Evaluation | None]  # so many episodes of a series, from this one on


def run_pilot(play: Play, cheap: int = 0) -> Evaluation | None:
    """So many episodes are `cheap`, as in compiled code. None if they do not end."""
    pilot = play(min(max(cheap, _FIRST_PILOT), MOST_EPISODES), 0)
    while pilot and (played := len(pilot.returns)) < min(episodes_after(pilot.figures) / _PER_PILOT, _MOST_PILOT):
        if not (more := play(min(played, _MOST_PILOT - played), played)):
            break
        pilot = joined([pilot, more])
    return pilot


def series(
    who: NamedController, envs: RealEnvs, task: Task, key: int, sample: bool = False
) -> Callable[[int, int], Evaluation]:
    return lambda count, first: play_any(who, envs, task, key, count, sample, first)


def episodes_after(pilot: requirements.Figures) -> int:
    """Those of the test."""
    needed = requirements.episodes_to_settle(pilot) if pilot else 0
    return math.ceil(min(max(needed, FEWEST_EPISODES), MOST_EPISODES))


def run_test(play: Callable[[int, int], Evaluation], episodes: int, task: Task) -> Evaluation:
    """All of them, whatever the first ones show. It says how long is left, if that is long."""
    log.info("Testing the requirements on %s fresh episodes.", f"{episodes:,}")
    size = episodes if task.vector else math.ceil(episodes / _BATCHES)  # a vector's waves must not move
    began = told = clock()
    batches = []
    for first in range(0, episodes, size):
        batches.append(play(min(size, episodes - first), first))
        if (done := first + size) < episodes and clock() - told > _TELL_EVERY:
            told, left = clock(), (clock() - began) * (episodes - done) / done
            log.info("  %s episodes, %s left", f"{done:,}", format_duration(left))
    return joined(batches)


def judged(result: Evaluation, who: NamedController, task: Task, pilot: Evaluation | None = None) -> Evaluation:
    """The evaluation of `who`, with its certificate."""
    both = joined([result, pilot]) if pilot else result
    alike = len(set(zip(both.returns, both.lengths, *both.figures.values(), strict=True))) == 1
    identical = bool(result.figures) and len(result.returns) > 1 and alike and _repeats_itself(who, task)
    return replace(result, requirements=requirements.judge(result.figures, identical))


def certify(who: NamedController, task: Task, seed: int) -> tuple[Evaluation, int]:
    """The pilot and the test, in a simulator of their own. Also gives the key of the test's episodes."""
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        pilot = run_pilot(series(who, envs, task, keys.fold(seed, PILOT)))
        key = keys.fold(seed, TEST)
        result = run_test(series(who, envs, task, key), episodes_after(pilot.figures if pilot else {}), task)
    return judged(result, who, task, pilot), key


def record_in(policy: PolicyCore, result: Evaluation | None) -> None:
    """Have the policy, and so its file, say what was certified."""
    results = result.requirements if result else []
    policy.certify([each._asdict() | {"interval": each.interval and [*each.interval]} for each in results])


def recorded_in(folder: Path) -> list[requirements.RequirementResult]:
    """What the folder's policy file says, if it has one."""
    if not (path := folder / run_folder.POLICY).exists():
        return []
    with container.reading(path, "policy") as (_, description):
        stored = description["origin"].get("certificate", ())
        return requirements.restored_results(requirements.RequirementResult(**each) for each in stored)


def _repeats_itself(who: NamedController, task: Task) -> bool:
    """Episodes that score the same may still differ, as where a pole never falls. So it compares what they observe."""
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        watched: Any = WatchedEnvs(envs)
        play_any(who, watched, task, keys.fold(0, PILOT), WATCHED * len(envs.obs))
    return len(set(watched.endings)) == 1
