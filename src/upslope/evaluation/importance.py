"""Permutation importance: how far a policy's actions move when one observation is shuffled between steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from upslope.engines.player import Player
from upslope.evaluation.recording import columns
from upslope.evaluation.visited import Visited
from upslope.interfaces import TERMINATED, Array, Members
from upslope.policy.core import PolicyCore
from upslope.spaces.tree import Space, choices


class Signal(NamedTuple):
    """One number of an observation or an action, at each step."""

    name: str
    values: Array
    options: int  # 0 if it is continuous


class Importance(NamedTuple):
    observations: list[Signal]
    actions: list[Signal]
    # (actions, observations). For a choice, the share of the steps at which it changes. For a continuous action, its
    # mean change as a share of the range that it covers.
    effects: Array


def measure(policy: PolicyCore, visited: Visited) -> Importance:
    """The policy replays those episodes, so its memory and rate limit act as they would. No simulator runs."""
    spans, observations = zip(*_observed(policy, visited.obs), strict=True)
    replay = _Replay(visited, spans, policy.actions.size)
    none = np.zeros(len(replay.obs), np.int64)
    episodes = np.zeros((len(none), visited.starts.sum()), np.int64)
    Player(policy, replay, None, observing=False).score(Members(none, none.astype(float), episodes))  # type: ignore[arg-type]

    places = [place for span in policy.actions.spans for place in range(span.start, span.stop)]
    actions, effects = [], []
    for name, place in zip(_names(policy.action_space, "action", policy.origin.action_names), places, strict=True):
        taken, shuffled = replay.controls[:, 0, place], replay.controls[:, 1:, place]
        change, sizes = np.abs(shuffled - taken[:, None]), policy.actions.sizes
        actions.append(Signal(name, taken, int(sizes[place]) if place < len(sizes) else 0))
        effects.append((change > 0).mean(0) if actions[-1].options else change.mean(0) / (np.ptp(taken) or np.inf))
    return Importance(list(observations), actions, np.array(effects))


def _names(space: Space, root: str, given: Sequence[str] | None) -> list[str]:
    """As in a recording."""
    named, fields = columns.named(space, root, given), columns.fields(space, root).items()
    return [name for field, leaf in fields for name in named.get(field) or columns.numbered(field, leaf.space.shape)]


def _observed(policy: PolicyCore, obs: Array) -> Iterator[tuple[slice, Signal]]:
    """A category is one-hot, so its columns are shuffled together."""
    names = iter(_names(policy.observation_space, "observation", policy.origin.observation_names))
    for leaf, span in zip(policy.observations.leaves, policy.observations.spans, strict=True):
        if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
            start = span.start
            for count, first in choices(leaf.space):
                part, start = slice(start, start + count), start + count
                yield part, Signal(next(names), first + obs[:, part].argmax(1), count)
        else:
            for column in range(span.start, span.stop):
                yield slice(column, column + 1), Signal(next(names), obs[:, column], 0)


class _Replay:
    """Environments that ignore their actions. The first shows the steps as they were; each other shuffles one part."""

    replayable, gauges = False, None

    def __init__(self, visited: Visited, spans: Sequence[slice], actions: int) -> None:
        (steps, features), count = visited.obs.shape, 1 + len(spans)
        self.obs, self.masks = np.zeros((count, features), np.float32), np.ones((count, visited.masks.shape[1]), bool)
        self.controls, self.infos = np.zeros((steps, count, actions)), [dict[str, Any]()] * count
        self._visited, self._shuffled, self._step = visited, np.random.default_rng(0).permutation(visited.obs), 0
        self._replaced = np.repeat(range(1, count), [span.stop - span.start for span in spans]), np.arange(features)

    def reset(self, episodes: list[int]) -> None:
        self.obs[:], self.masks[:] = self._visited.obs[self._step], self._visited.masks[self._step]
        self.obs[self._replaced] = self._shuffled[self._step]

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self.controls[self._step] = controls
        self._step += 1
        if self._step == len(self.controls) or self._visited.starts[self._step]:
            outcomes[:] = TERMINATED
            return True
        self.reset([])
        return False
