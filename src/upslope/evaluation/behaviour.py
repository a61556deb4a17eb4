"""Watching what a policy does as it is evaluated, and playing constant actions to compare it with."""

from __future__ import annotations

import itertools
import zlib
from typing import Any, NamedTuple

import numpy as np

from upslope.envs.episodes import play_episodes
from upslope.interfaces import RUNNING, TERMINATED, Array, Envs
from upslope.spaces.actions import Actions
from upslope.spaces.entities import Entities

_MOST_CONSTANTS = 8


class Ending(NamedTuple):
    terminated: bool
    length: int
    last_reward: float
    mean_reward: float  # of the steps before the last, or 0
    checksum: int  # of its observations


class WatchedEnvs:
    """Environments that note the range of the first one's actions and rewards, and how its episodes end."""

    def __init__(self, envs: Envs, entities: Entities | None = None) -> None:
        self._envs, self.endings, self._entities, self.allowed_padding = envs, list[Ending](), entities, False
        self._controls: list[Array] = []
        self._first_obs: Array | None = None
        self.obs_varied, self.highest_reward = False, -np.inf

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._live, self._length, self._total, self._checksum = True, 0, 0.0, 0
        self._first_obs = self._envs.obs[0].copy() if self._first_obs is None else self._first_obs

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        if not self._live:
            return self._envs.step(controls, rewards, outcomes)
        self.obs_varied = self.obs_varied or bool((self._envs.obs[0] != self._first_obs).any())
        if self._entities and not self.allowed_padding:
            self.allowed_padding = self._entities.allows_padding(self._envs.obs[:1], self._envs.masks[:1])
        self._checksum = zlib.crc32(self._envs.obs[0].tobytes(), self._checksum)
        self._controls.append(controls[0].copy())
        if len(self._controls) > 1000:
            self._controls = list(self.action_range())
        ended, reward = self._envs.step(controls, rewards, outcomes), rewards.item(0)
        self.highest_reward, self._length = max(self.highest_reward, reward), self._length + 1
        if ended and outcomes[0] != RUNNING:
            before, self._live = self._total / max(self._length - 1, 1), False
            self.endings.append(Ending(bool(outcomes[0] == TERMINATED), self._length, reward, before, self._checksum))
        self._total += reward
        return ended

    def action_range(self) -> tuple[Array, Array]:
        """The least and the greatest value of each part."""
        return np.min(self._controls, axis=0), np.max(self._controls, axis=0)


def constant_controls(actions: Actions, seen: tuple[Array, Array]) -> list[Array]:
    """Those most likely to do well: the middle of what a policy did, doing nothing, the extremes, and each option."""
    offset, _, low, high = actions.mapping
    choices = np.arange(actions.size) < len(actions.sizes)
    typical = np.where(choices, seen[0], (seen[0] + seen[1]) / 2)
    ends = [np.where(np.abs(end) < 1e15, end, typical) for end in (low, high)]
    found = [typical, np.zeros(actions.size).clip(low, high), offset, *ends]
    found += [np.where(choices, np.minimum(low + option, high), typical) for option in range(_MOST_CONSTANTS)]
    return list(itertools.islice({control.tobytes(): control for control in found}.values(), _MOST_CONSTANTS))


def play_constant(envs: Envs, control: Array, key: int, cap: int) -> tuple[float | None, int]:
    """One episode's return, or None if it passed `cap`, and its length."""
    controls = np.tile(control, (len(envs.obs), 1))
    (result,) = play_episodes(envs, np.array([key]), lambda live, age: controls, cap)
    return None if result.capped else result.total_reward, result.length
