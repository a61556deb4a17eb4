"""The first observations of a policy's final evaluation, which are kept so that a report can show what it does."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from upslope.interfaces import RUNNING, Array, Envs
from upslope.policy.core import PolicyCore
from upslope.spaces.observations import MOST_FEATURES
from upslope.storage import container, outputs
from upslope.storage.run_folder import OBSERVATIONS, RunFolder

MOST_STEPS, _MOST_NUMBERS = 2000, 250_000
_KIND = "sample of observations"


class Visited(NamedTuple):
    obs: Array  # (steps, features), flat and not normalised
    masks: Array  # (steps, options), or (steps, 0)
    starts: Array  # (steps,): whether each is the first of an episode
    policy: str  # the digest of the one that played, since a folder's policy changes if its run goes on


class VisitedEnvs:
    """Environments that keep what the first of them shows."""

    def __init__(self, envs: Envs) -> None:
        features = envs.obs.shape[1]
        self._envs, self._steps = envs, list[tuple[Array, Array, bool]]()
        self._room = min(MOST_STEPS, _MOST_NUMBERS // features) if features <= MOST_FEATURES else 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._live, self._first = len(self._steps) < self._room, True

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        if not self._live:
            return self._envs.step(controls, rewards, outcomes)
        self._steps.append((self._envs.obs[0].copy(), self._envs.masks[0].copy(), self._first))
        ended, self._first = self._envs.step(controls, rewards, outcomes), False
        self._live = len(self._steps) < self._room and not (ended and outcomes[0] != RUNNING)
        return ended

    def visited(self, policy: PolicyCore) -> Visited | None:
        if not self._steps:
            return None
        obs, masks, starts = zip(*self._steps, strict=True)
        allowed = np.ones(len(masks[-1]), bool)  # a mask may first be offered at any step
        filled = np.array([mask if len(mask) else allowed for mask in masks])
        return Visited(np.array(obs), filled, np.array(starts), policy.digest().hex())


def save(folder: RunFolder | None, visited: Visited | None) -> None:
    """Someone else's file of that name is left alone, which costs only the report's charts."""
    if folder and visited:
        path = folder.path / OBSERVATIONS
        with folder.writing():
            if not path.exists() or outputs.is_ours(path, _KIND):
                tensors = visited._asdict()
                container.write(path, _KIND, tensors, {"policy": tensors.pop("policy")})


def load(folder: Path) -> Visited | None:
    if not (path := folder / OBSERVATIONS).exists():
        return None
    with container.reading(path, _KIND) as (tensors, about):
        obs, masks, starts, policy = Visited(**tensors, policy=str(about["policy"]))
        steps = len(starts)
        if (obs.ndim, masks.ndim, starts.ndim) != (2, 2, 1) or not 0 < len(obs) == len(masks) == steps <= MOST_STEPS:
            raise ValueError("its tensors are not the steps of some episodes")
        if not (starts[0] and np.isfinite(obs).all()):
            raise ValueError("it does not hold whole observations from an episode's start")
        return Visited(obs.astype(np.float32), masks.astype(bool), starts.astype(bool), policy)
