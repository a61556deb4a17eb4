"""Taking down what happens in environments, whoever plays them."""

from __future__ import annotations

import json
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from upslope.envs.adapters.foreign import REPEATED
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.checks.faults import numbers_in
from upslope.envs.task import Task
from upslope.evaluation.recording import columns
from upslope.interfaces import RUNNING, TERMINATED, Array, Metrics
from upslope.ram import check_ram
from upslope.spaces.actions import Actions
from upslope.spaces.masks import widened
from upslope.spaces.names import distinct
from upslope.spaces.tree import Leaf, leaves

MOST_RARE_KEYS = 50  # of info, that get a column of their own though most steps lack them
# Bytes, from when they are taken down until the file is written.
_PER_NUMBER, _PER_INFO, _PER_STEP = 48, 200, 1000
_CAUSE = "episodes or max_episode_steps, or leave out record"


def step_size(task: Task) -> int:
    """The memory that one step takes, without its info."""
    parts = leaves(task.observation_space) + leaves(task.action_space)
    return _PER_STEP + sum(_PER_INFO + _PER_NUMBER * math.prod(leaf.space.shape) for leaf in parts)


def check_size(need: float) -> None:
    check_ram(need, _CAUSE)


class Step(NamedTuple):
    obs: list[Array]  # each leaf's, from before the action
    mask: Array
    controls: Array
    reward: float
    outcome: int
    info: Metrics
    figures: Any = None  # what a page draws of each requirement


class RecordedEnvs:
    """Environments that keep how each episode began, and if `whole`, its every step.

    `episodes` is how many the whole recording will have. With it, one that cannot fit is refused after the first few.
    """

    def __init__(self, envs: RealEnvs, task: Task, whole: bool, episodes: int = 0) -> None:
        self._envs, self._whole, self._actions = envs, whole, Actions(task.action_space)
        self._seen = columns.fields(task.observation_space, "observation")
        self.starts: dict[int, int] = {}  # by each episode's key, a hash of its first observation
        self._episodes: dict[int, list[Step]] = {}  # by their numbers
        self._live: dict[int, list[Step]] = {}  # by slot
        self._expected, self._step_size = episodes, step_size(task) + _PER_NUMBER * envs.masks.shape[1]
        self._size = self._checked = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._foresee()
        self._envs.reset(episodes)
        self._live = {}
        for slot, key in enumerate(episodes):
            if key not in self.starts:  # slots that are left over repeat an episode
                self.starts[key] = hash(self._envs.obs[slot].tobytes())
                if self._whole:
                    self._live[slot] = self._episodes[len(self.starts) - 1] = []
        self._before = {slot: self._look(slot) for slot in self._live}

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        envs = self._envs
        taken = controls.copy()
        ended = envs.step(controls, rewards, outcomes)
        for slot, steps in list(self._live.items()):
            outcome, info = outcomes.item(slot), {} if REPEATED in (given := envs.info(slot)) else numbers_in(given)
            steps.append(Step(*self._before[slot], taken[slot], rewards.item(slot), outcome, info, self._figures(slot)))
            self._size += self._step_size + _PER_INFO * len(info)
            if outcome == RUNNING:
                self._before[slot] = self._look(slot)
            else:
                del self._live[slot]
        if self._size > self._checked:
            self._checked = self._size + max(self._size // 8, 10**7)
            check_size(self._checked)
        return ended

    def table(self) -> dict[str, Array]:
        """Each field, with a row for each step. A number that an info lacked is NaN."""
        lengths = [len(episode) for episode in self._episodes.values()]
        steps = [step for episode in self._episodes.values() for step in episode]
        obs, masks, controls, rewards, outcomes, infos, _ = zip(*steps, strict=True)
        table = {
            "episode": np.repeat(list(self._episodes), lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
        }
        for (name, leaf), values in zip(self._seen.items(), zip(*obs, strict=True), strict=True):
            table[name] = _as_declared(np.array(values), leaf)
        if any(mask.size for mask in masks):
            table[columns.MASK] = np.array(widened(masks))
        actions = self._actions.decoder(len(steps))(np.array(controls))
        table |= {name: leaf.pick(actions) for name, leaf in columns.fields(self._actions.space, "action").items()}
        terminated, last = np.equal(outcomes, TERMINATED), np.diff(table["episode"], append=-1) != 0
        table |= {"reward": np.array(rewards), "terminated": terminated, "truncated": last & ~terminated}
        return table | _info_columns(infos)

    def _figures(self, slot: int) -> Any:
        return None

    def _foresee(self) -> None:
        """Judge by the shortest episode, since those to come may end early. This looks ever less often."""
        count = len(self._episodes)
        if self._expected and count >= 4 and count.bit_count() == 1:
            check_size(self._expected * min(map(len, self._episodes.values())) * self._step_size)

    def _look(self, slot: int) -> tuple[list[Array], Array]:
        obs = self._envs.given(slot).obs
        parts = [np.array(leaf.pick(obs), float).reshape(leaf.space.shape) for leaf in self._seen.values()]
        return parts, self._envs.masks[slot].copy()


def _info_columns(infos: tuple[Metrics, ...]) -> dict[str, Array]:
    """A column for each key. But a new key at each step would square the size, so the rarest share one, as JSON."""
    counts = Counter(key for info in infos for key in info)
    rare = [key for key, count in counts.most_common() if count < len(infos) / 10]
    shared = set()
    if len(rare) > MOST_RARE_KEYS:
        shared = {key for rank, key in enumerate(rare) if rank >= MOST_RARE_KEYS or counts[key] == 1}
    keys = [key for key in counts if key not in shared]
    check_size(_PER_NUMBER * len(keys) * len(infos))
    names = distinct(f"info.{key}" for key in keys)
    table = {name: np.array([info.get(key, np.nan) for info in infos]) for name, key in zip(names, keys, strict=True)}
    if shared:
        rest = ({key: value for key, value in info.items() if key in shared} for info in infos)
        table["info"] = np.array([json.dumps(each) if each else "" for each in rest], object)
    return table


def _as_declared(values: Array, leaf: Leaf) -> Array:
    """In the space's dtype, unless the environment gave what that cannot hold."""
    with np.errstate(invalid="ignore", over="ignore"):
        declared = values.astype(leaf.space.dtype)
    return declared if np.array_equal(declared, values) else values
