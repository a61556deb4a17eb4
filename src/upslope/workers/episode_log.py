"""Rebuilding environments without pickling them: from each episode's key and its actions so far."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from upslope.interfaces import Array, Envs, Rollout, State
from upslope.jit.compiling import steady
from upslope.kernels import keys
from upslope.kernels.rollouts import append_actions
from upslope.policy.core import PolicyCore
from upslope.spaces.actions import Actions, to_controls
from upslope.storage.container import fill
from upslope.workers.absences import Absences

MAX_STEPS, MAX_BYTES = 100_000, 64_000_000  # of one episode, and of the whole log


class Episode(NamedTuple):
    key: int
    actions: Array | None  # None once the episode has outgrown the log
    obs: Array | None  # where those actions led; None before the first rollout
    hidden_state: Array  # replay cannot rebuild it, since the weights have moved during the episode
    scheduled: Array  # the environment's scheduled values as it began


class EpisodeLog:
    """The episode in progress in each environment, kept up from the rollouts alone.

    `scheduled` holds the environment's scheduled values, as they are for the next rollout.
    """

    def __init__(self, policy: PolicyCore, count: int, seed: int, scheduled: Array) -> None:
        self._scheduled, self.began_with = scheduled, np.tile(scheduled, (count, 1))
        parts = policy.actions.size
        self.keys, self.lengths = keys.spawn(keys.fold(seed, keys.RESETS), count), np.zeros(count, np.int64)
        # Pages that no episode reaches take no memory.
        self.actions = np.zeros((count, min(MAX_STEPS, MAX_BYTES // (4 * count * parts)), parts), np.float32)
        self.obs: Array | None = None
        self.hidden_state = np.zeros((count, policy.network.hidden_state_size), np.float32)
        self._policy = policy
        self.absences = Absences(policy, count)  # which are part of an episode in progress too
        self._append = steady(append_actions)

    def record(self, rollout: Rollout) -> None:
        before = self.keys.copy() if self._scheduled.size else None
        steps = (
            rollout._replace(outcomes=rollout.endings) if rollout.endings.size else rollout
        )  # a game is replayed whole
        self._append(steps, self.keys, self.lengths, self.actions)
        if before is not None:
            self.began_with[self.keys != before] = self._scheduled
        self.obs, self.hidden_state[:] = rollout.next_obs.copy(), rollout.next_hidden_state

    def episodes(self, share: range) -> list[Episode]:
        return [
            Episode(
                int(self.keys[n]),
                self.actions[n, : self.lengths[n]] if self.lengths[n] <= self.actions.shape[1] else None,
                None if self.obs is None else self.obs[n],
                self.hidden_state[n],
                self.began_with[n],
            )
            for n in share
        ]

    def state(self) -> State:
        kept = np.concatenate([self.actions[n, :length] for n, length in enumerate(self.lengths)])
        return self._of_fixed_size() | {"actions": kept, "obs": self.obs} | self.absences.state()

    def _of_fixed_size(self) -> State:
        optional = {"hidden_state": self.hidden_state, "scheduled": self.began_with}
        return {"keys": self.keys, "lengths": self.lengths} | {name: x for name, x in optional.items() if x.size}

    def restore(self, state: State) -> None:
        fill(self._of_fixed_size(), state)
        self.absences.restore(state)
        kept, sizes = np.minimum(self.lengths, self.actions.shape[1]), self._policy.actions.sizes
        if kept.min() < 0 or state["actions"].shape != (kept.sum(), self.actions.shape[2]):
            raise ValueError("its episodes' lengths do not match their actions")
        choices = state["actions"][:, : len(sizes)]
        if not (np.isfinite(state["actions"]).all() and ((choices >= 0) & (choices < sizes)).all()):
            raise ValueError("its episodes hold actions that are not in the space")
        if state["obs"] is None and kept.any():
            raise ValueError("its episodes lack their last observations")
        if state["obs"] is not None and state["obs"].shape != (len(kept), self._policy.inputs.size):
            raise ValueError("its episodes' observations are not of the space")
        for n, actions in enumerate(np.split(state["actions"], np.cumsum(kept)[:-1])):
            self.actions[n, : kept[n]] = actions
        self.obs = state["obs"]


def bring_back(envs: Envs, episodes: list[Episode], actions: Actions, scheduled: Array, agents: int) -> Array:
    """Put `envs` where `episodes` left off. Flags those that had to start their next episode instead.

    `envs` start an episode with the scheduled values in `scheduled`, which holds the run's present ones.
    Each has `agents` rows.
    """
    under_way = episodes[0].obs is not None
    if under_way and not envs.replayable:
        envs.reset([keys.fold(episode.key, keys.NEXT) for episode in episodes])
        return np.ones(len(episodes), bool)
    envs.reset([episode.key for episode in episodes])
    restarted, present = np.zeros(len(episodes), bool), scheduled.copy()
    for index in range(0, len(episodes) * under_way, agents):
        env, rows = envs.single(index), episodes[index : index + agents]
        if scheduled.size:
            scheduled[:] = rows[0].scheduled
            env.reset([row.key for row in rows])
            scheduled[:] = present
        if not _replays(env, rows, actions):
            env.reset([keys.fold(row.key, keys.NEXT) for row in rows])
            restarted[index : index + agents] = True
    return restarted


def _replays(env: Envs, rows: list[Episode], actions: Actions) -> bool:
    taken = [row.actions for row in rows if row.actions is not None]
    if len(taken) < len(rows):
        return False
    rewards, outcomes = np.zeros(len(rows)), np.zeros(len(rows), np.int8)
    for step in np.stack(taken, 1):
        if env.masks.size and not all(map(actions.allowed, step, env.masks)):  # the replay has already gone astray
            return False
        if env.step(to_controls(actions.mapping, step), rewards, outcomes) and getattr(env, "endings", outcomes).any():
            return False
    return all(row.obs is not None and np.array_equal(obs, row.obs) for obs, row in zip(env.obs, rows, strict=True))


def tell_of_restarts(restarts: int, count: int) -> None:
    if restarts:
        logging.getLogger("upslope").warning(
            "Replay could not restore %d of %d environments, so they start new episodes:"
            " from here the run is not exactly what it would have been.",
            restarts,
            count,
        )
