"""Playing as many episodes of a series as an allowance covers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

from upslope.engines import choice
from upslope.envs.episodes import MOST_STEPS
from upslope.envs.fit import fitted
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.scoring import Evaluation, play_any, play_by
from upslope.interfaces import Array, Envs
from upslope.policy.core import PolicyCore
from upslope.solver.budget import Meter

_GROWTH = 10  # a batch has one episode for every so many before it
_NATIVE_STEP = 1e-7  # seconds, at least


class SpentError(Exception):
    """The allowance ran out inside an episode."""


class _Metered:
    """Environments that stop when the allowance is spent."""

    def __init__(self, envs: Envs, meter: Meter) -> None:
        self._envs, self._meter, self._count = envs, meter, len(envs.obs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        meter = self._meter
        if meter.steps + self._count > meter.allowance.steps or meter.seconds > meter.allowance.seconds:
            raise SpentError
        meter.steps += self._count
        return self._envs.step(controls, rewards, outcomes)


def player(who: NamedController, envs: Any, task: Task, meter: Meter) -> Callable[[int, int, int], Evaluation]:
    """A function of a series' key, a count of episodes and the first of them. It raises SpentError."""
    if not isinstance(envs, NativeEnvs):
        metered: Any = _Metered(envs, meter)
        return lambda key, count, first: play_any(who, metered, task, key, count, first=first)
    assert isinstance(who.controller, PolicyCore)
    most = int(min(max(meter.left.buys(_NATIVE_STEP), 1), MOST_STEPS))
    score = choice.player(fitted(who.controller, task), envs, task.limit, most_steps=most).score

    def play(key: int, count: int, first: int) -> Evaluation:
        """Compiled episodes cannot be stopped, so the last of them may go a little over."""
        if not min(meter.left):
            raise SpentError
        try:
            result = play_by(score, task, key, count, first)
        except EndlessEpisodeError:
            meter.steps += most
            raise
        meter.steps += sum(result.lengths)
        return result

    return play


def play_within(
    who: NamedController, envs: Any, task: Task, meter: Meter, key: int, most: int, first: int = 0
) -> list[Evaluation]:
    """Batches of the episodes from `first` up to `most`. Whoever plays them, batches are of the same sizes."""
    play, batches, done = player(who, envs, task, meter), list[Evaluation](), first
    steps, seconds = meter.steps, meter.seconds
    with contextlib.suppress(SpentError, EndlessEpisodeError):
        while count := min(math.ceil(max(done - first, 1) / _GROWTH), max(most - done, 0)):
            share, left = count / max(done - first, 1), meter.left
            if share * (meter.steps - steps) > left.steps or share * (meter.seconds - seconds) > left.seconds:
                break
            batches.append(play(key, count, done))
            done += count
    return batches
