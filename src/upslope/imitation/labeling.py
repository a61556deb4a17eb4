"""Asking a teacher what it would do, wherever another controller goes."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.envs.adapters.raw import RealEnvs
from upslope.evaluation.rules import RuleController
from upslope.interfaces import RUNNING, Array
from upslope.spaces.masks import widened


class LabelingEnvs:
    """Environments that ask `teacher` before each step. While they are `obeying`, its action is the one taken."""

    def __init__(self, envs: RealEnvs, teacher: RuleController) -> None:
        self._envs, self._teacher, self.obeying = envs, teacher, False
        self._episodes: list[list[tuple[Array, Array, Array, Array, bool]]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._live: dict[int, list[Any]] = {slot: [] for slot in range(len(episodes))}
        self._episodes += self._live.values()
        for slot, key in enumerate(episodes):
            self._teacher.reset(slot, key)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        envs = self._envs
        for slot, steps in self._live.items():
            taught = np.zeros(controls.shape[1])
            self._teacher.act(slot, envs.given(slot), envs.masks[slot], taught)
            if self.obeying:
                controls[slot] = taught
            steps.append((envs.obs[slot].copy(), envs.masks[slot].copy(), controls[slot].copy(), taught, not steps))
        if ended := envs.step(controls, rewards, outcomes):
            self._live = {slot: steps for slot, steps in self._live.items() if outcomes[slot] == RUNNING}
        return ended

    def take(self) -> list[Array]:
        """Since the last call: observations, masks, the controls taken, the teacher's, and where episodes start."""
        steps, self._episodes = [step for episode in self._episodes for step in episode], []
        obs, masks, *rest = zip(*steps, strict=True)
        return list(map(np.array, (obs, widened(masks), *rest)))
