"""Playing at random, and playing the same again to see whether copies disturb one another."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.checks.findings import Findings
from upslope.envs.generators import Generators
from upslope.interfaces import RUNNING, Array, Envs
from upslope.jit.clock import clock
from upslope.spaces.actions import Actions, to_controls

if TYPE_CHECKING:
    from upslope.envs.task import Task

_FEWEST_STEPS, _MOST_STEPS = 50, 3000  # of the experiment on copies, which needs a whole episode

_SAMPLED_STEPS, _SAMPLED_SECONDS = 32, 0.1  # whichever comes first


class Moment(NamedTuple):
    obs: Array
    masks: Array
    rewards: Array
    outcomes: Array
    seconds: float

    def matches(self, other: Moment) -> bool:
        pairs = zip(self[:-1], other[:-1], strict=True)
        return all(ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-5, 1e-8) for ours, theirs in pairs)


def play(envs: Envs, actions: Actions, seed: int) -> Iterator[Moment]:
    """A reset, then steps for ever, with actions drawn evenly from those that are allowed."""
    rng, count, began = np.random.default_rng(seed), len(envs.obs), clock()
    rewards, outcomes = np.zeros(count), np.zeros(count, np.int8)
    edges = list(itertools.pairwise(itertools.accumulate(actions.sizes.tolist(), initial=0)))
    envs.reset(rng.integers(2**62, size=count).tolist())
    while True:
        yield Moment(envs.obs.copy(), envs.masks.copy(), rewards.copy(), outcomes.copy(), clock() - began)
        envs.restart()
        raw, luck = rng.uniform(-1, 1, (count, actions.size)), 1 + rng.random((count, actions.n_logits))
        luck = luck * envs.masks if envs.masks.size else luck
        for part, (start, stop) in enumerate(edges):
            raw[:, part] = luck[:, start:stop].argmax(1)
        controls, began = to_controls(actions.mapping, raw), clock()
        envs.step(controls, rewards, outcomes)


def quietly() -> Findings:
    """For play on the side. The run's own environments are the ones to be judged."""
    return Findings(lambda finding: None, interleaved=False, strict=False)


def replays(trace: list[Moment], again: Iterator[Moment], beside: Iterator[Moment] | None = None) -> bool:
    """Whether `again` gives the trace, with a step of `beside` between each two of its own."""
    for then, now in zip(trace, again, strict=False):
        if not now.matches(then):
            return False
        if beside and then is not trace[-1]:
            next(beside)
    return True


def sample_play(task: Task, env: Any) -> list[float]:
    """A few numbers for each of the first steps in a new copy, with a fixed seed and fixed actions."""
    source, trace, began = task.source, list[float](), clock()
    envs = PythonEnvs([env], 0, False, source.env_schedule, None, Generators(source.generators.enabled))
    with contextlib.closing(envs):
        weights = np.sqrt(np.arange(1, envs.obs.size + 1))
        for moment in itertools.islice(play(envs, Actions(task.action_space), 0), _SAMPLED_STEPS):
            trace += [float(np.abs(moment.obs[0]) @ weights), float(moment.rewards[0]), float(moment.outcomes[0])]
            if len(trace) > 3 and clock() - began > _SAMPLED_SECONDS:
                break
    return trace


def are_separate(task: Task) -> bool:
    """Whether a new copy plays a whole episode the same, alone and in turns with another."""
    if task.vector or not task.copyable:
        return False
    actions, trace, ended = Actions(task.action_space), list[Moment](), False
    with quietly(), contextlib.suppress(Exception), contextlib.ExitStack() as stack:  # a failure clears nothing
        one, other = (stack.enter_context(contextlib.closing(task.open_real(1))) for _ in range(2))
        for moment in itertools.islice(play(one, actions, 0), _MOST_STEPS):
            trace.append(moment)
            if (ended := ended or bool((moment.outcomes != RUNNING).any())) and len(trace) > _FEWEST_STEPS:
                return replays(trace, play(one, actions, 0), play(other, actions, 1))
    return False
