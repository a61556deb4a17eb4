"""The best constant action, as a policy: a linear one with only biases. Under a mask, it is a first preference."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np

from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, RunError
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.requirements import enough_episodes, violation
from upslope.interfaces import Array, Envs
from upslope.policy.core import PolicyCore
from upslope.solver.budget import Meter
from upslope.solver.playing import SpentError, player
from upslope.spaces.actions import Actions

_LEVELS = (0.5, 0, 1, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875)  # shares of the range
_SMALL = (1 / 16, 1 / 64, 1 / 256)  # likewise, from the action nearest zero: bounds may be a formality
_FEW_OPTIONS, _FINEST = 32, 1 / 512
_TRIES, _MOST_EPISODES = 50, 200  # that the episodes of each try should leave room for
_FAILED = -math.inf, -math.inf


def best_constant(
    task: Task, envs: Envs, meter: Meter, key: int, episodes: float, rate_limit: float | None
) -> PolicyCore:
    """Try a grid, then a compass search from its best point. The meter covers about so many `episodes` in all."""
    network = {"critic": False, "hidden": (), "activation": "tanh", "rate_limit": rate_limit}
    policy = PolicyCore(task.observation_space, task.action_space, network)
    policy.weights[:], policy.masked = 0, bool(envs.masks.size)
    actions, play = policy.actions, player(NamedController("", policy, {}), envs, task, meter)
    count, tried = int(np.clip(episodes / _TRIES, 1, _MOST_EPISODES)), dict[tuple[float, ...], tuple[float, float]]()

    def score(places: Array, count: int) -> None:
        _hold(policy, places)
        try:
            result = play(key, count, 0)
            tried[tuple(places)] = -violation(result.figures), result.mean_return
        except (EndlessEpisodeError, RunError, ArithmeticError):  # a simulator may well blow up at a corner
            tried[tuple(places)] = _FAILED

    def better(places: Array) -> bool:
        """Try an action, given as a share of each part's range."""
        places, best = _snapped(actions, places), max(tried.values(), default=_FAILED)
        if tuple(places) not in tried:
            score(places, count)
        return tried[tuple(places)] > best

    def leader() -> Array:
        return np.array(max(tried, key=tried.__getitem__)) if tried else _nearest_zero(actions)

    with contextlib.suppress(SpentError):
        for places in _grid(actions):
            better(places)
        stride = 0.5
        while stride >= _FINEST:
            moves = itertools.product(np.eye(actions.size), (stride, -stride))
            stride /= 1 if sum(better(leader() + size * axis) for axis, size in moves) else 2
        # A rare hazard hides in a few episodes, so each leader plays more, until one stays ahead.
        enough = min(enough_episodes(task.source.require), int(episodes / 3)) if task.source.require else 0
        confirmed = set()
        while enough > count and (point := tuple(leader())) not in confirmed:
            confirmed.add(point)
            score(leader(), enough)
    _hold(policy, leader())
    return policy


def _grid(actions: Actions) -> Iterator[Array]:
    yield (zero := _nearest_zero(actions))
    few = actions.size == len(actions.sizes) == 1 and actions.n_logits <= _FEW_OPTIONS
    for level in np.linspace(0, 1, actions.n_logits) if few else _LEVELS:
        yield np.full(actions.size, level, float)
    yield from (zero + share for share in _SMALL)


def _nearest_zero(actions: Actions) -> Array:
    offset, scale = actions.mapping[:2, len(actions.sizes) :]
    continuous = (1 - offset / np.where(scale, scale, 1)) / 2
    return np.concatenate([np.zeros(len(actions.sizes)), continuous.clip(0, 1)])


def _snapped(actions: Actions, places: Array) -> Array:
    places, gaps = places.clip(0, 1), np.maximum(actions.sizes - 1, 1)
    places[: len(gaps)] = np.round(places[: len(gaps)] * (actions.sizes - 1)) / gaps
    return places


def _hold(policy: PolicyCore, places: Array) -> None:
    """Where a mask forbids the chosen option, the nearest that it allows is taken."""
    sizes = policy.actions.sizes
    logits = [-np.abs(np.arange(n) - place * (n - 1)) for n, place in zip(sizes, places, strict=False)]
    biases = np.concatenate([*logits, 2 * places[len(sizes) :] - 1])
    policy.weights[policy.mlp.last_layer("actor")][-len(biases) :] = biases
