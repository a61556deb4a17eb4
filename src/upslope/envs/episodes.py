"""The loop that plays whole episodes from Python, whatever chooses the actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from upslope.interfaces import RUNNING, Array, Envs, Metrics
from upslope.kernels.rate_limit import add_travel

MOST_STEPS = 1_000_000  # of an episode, where the environment states no time limit: over a year, in minutes

# From the environments whose episodes are still going, and their steps so far, to controls for all environments.
Act: TypeAlias = Callable[[list[int], int], Array]


class EpisodeResult(NamedTuple):
    total_reward: float
    length: int
    capped: bool  # upslope ended it, not the environment
    travel: float
    info: Metrics  # the numbers in its last info
    figures: list[float]  # one for each requirement


def play_episodes(
    envs: Envs, keys: Array, act: Act, cap: int | None, inverse_ranges: Array | None = None
) -> list[EpisodeResult]:
    """Play the episode with each key, side by side, for at most `cap` steps. There is an environment for each.

    A vector environment steps all of its copies, so those that are spare or have finished still take actions.
    With the actions' `inverse_ranges`, it adds up their travel.
    """
    slots, age = len(envs.obs), 0
    rewards, outcomes = np.zeros(slots), np.zeros(slots, np.int8)
    live, returns, results = list(range(len(keys))), [0.0] * len(keys), {}
    travel, lengths = np.zeros(slots), np.zeros(slots, np.int64)
    previous = np.zeros((slots, 0 if inverse_ranges is None else len(inverse_ranges)))
    envs.reset(np.resize(keys, slots).tolist())
    while live:
        ended = envs.step(controls := act(live, age), rewards, outcomes)  # which applies any rate limit to them
        if inverse_ranges is not None:
            add_travel(travel, previous, controls, inverse_ranges, lengths)
        age += 1
        for n in live:
            returns[n] += rewards.item(n)
        if ended or age == cap:
            for n in live:
                if (capped := bool(outcomes[n] == RUNNING)) and age != cap:
                    continue
                figures = envs.gauges.figures[n].tolist() if envs.gauges else []
                info = {} if capped else envs.infos[n]
                results[n] = EpisodeResult(returns[n], age, capped, travel.item(n), info, figures)
            if live := [n for n in live if n not in results]:
                envs.restart()
    return [results[n] for n in range(len(keys))]
