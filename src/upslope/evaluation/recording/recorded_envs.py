"""Taking down what happens in environments, whoever plays them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.envs.adapters.real import RealEnvs
from upslope.envs.checks.faults import numbers_in
from upslope.envs.task import Task
from upslope.evaluation.recording import columns
from upslope.interfaces import RUNNING, TERMINATED, Array, Metrics
from upslope.spaces.actions import Actions
from upslope.spaces.tree import Leaf


class Step(NamedTuple):
    obs: list[Array]  # each leaf's, from before the action
    mask: Array
    controls: Array
    reward: float
    outcome: int
    info: Metrics


class RecordedEnvs:
    """Environments that keep how each episode began, and if `whole`, its every step."""

    def __init__(self, envs: RealEnvs, task: Task, whole: bool) -> None:
        self._envs, self._whole, self._actions = envs, whole, Actions(task.action_space)
        self._seen = columns.fields(task.observation_space, "observation")
        self.starts: dict[int, int] = {}  # by each episode's key, a hash of its first observation
        self._episodes: dict[int, list[Step]] = {}
        self._live: dict[int, list[Step]] = {}  # by slot

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._live = {}
        for slot, key in enumerate(episodes):
            if key not in self.starts:  # slots that are left over repeat an episode
                self.starts[key] = hash(self._envs.obs[slot].tobytes())
                if self._whole:
                    self._live[slot] = self._episodes[key] = []
        self._before = {slot: self._look(slot) for slot in self._live}

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        envs = self._envs
        taken = controls.copy()
        ended = envs.step(controls, rewards, outcomes)
        for slot, steps in list(self._live.items()):
            outcome, info = outcomes.item(slot), numbers_in(envs.given(slot).info)
            steps.append(Step(*self._before[slot], taken[slot], rewards.item(slot), outcome, info))
            if outcome == RUNNING:
                self._before[slot] = self._look(slot)
            else:
                del self._live[slot]
        return ended

    def table(self) -> dict[str, Array]:
        """Each field, with a row for each step. A number that an info lacked is NaN."""
        lengths = [len(episode) for episode in self._episodes.values()]
        steps = [step for episode in self._episodes.values() for step in episode]
        obs, masks, controls, rewards, outcomes, infos = zip(*steps, strict=True)
        table = {
            "episode": np.repeat(np.arange(len(lengths)), lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
        }
        for (name, leaf), values in zip(self._seen.items(), zip(*obs, strict=True), strict=True):
            table[name] = _as_declared(np.array(values), leaf)
        if masks[0].size:
            table[columns.MASK] = np.array(masks)
        actions = self._actions.decoder(len(steps))(np.array(controls))
        table |= {name: leaf.pick(actions) for name, leaf in columns.fields(self._actions.space, "action").items()}
        terminated, last = np.equal(outcomes, TERMINATED), np.diff(table["episode"], append=-1) != 0
        table |= {"reward": np.array(rewards), "terminated": terminated, "truncated": last & ~terminated}
        keys = list(dict.fromkeys(key for info in infos for key in info))
        for name, key in zip(columns.distinct(f"info.{key}" for key in keys), keys, strict=True):
            table[name] = np.array([info.get(key, np.nan) for info in infos])
        return table

    def _look(self, slot: int) -> tuple[list[Array], Array]:
        obs = self._envs.given(slot).obs
        parts = [np.array(leaf.pick(obs), float).reshape(leaf.space.shape) for leaf in self._seen.values()]
        return parts, self._envs.masks[slot].copy()


def _as_declared(values: Array, leaf: Leaf) -> Array:
    """In the space's dtype, unless the environment gave what that cannot hold."""
    with np.errstate(invalid="ignore", over="ignore"):
        declared = values.astype(leaf.space.dtype)
    return declared if np.array_equal(declared, values) else values
