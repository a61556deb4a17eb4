"""Recording only the episodes that a page shows under requirements, since their test may play thousands."""

from __future__ import annotations

import numpy as np

from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.task import Task
from upslope.evaluation.recording.recorded_envs import RecordedEnvs
from upslope.interfaces import Array


class WorstEpisodes(RecordedEnvs):
    """It keeps the first, and the worst for each requirement. Or it keeps those that the recording `like` did."""

    def __init__(self, envs: RealEnvs, task: Task, like: RecordedEnvs | None) -> None:
        super().__init__(envs, task, whole=True)
        assert task.figures
        self._requirements, self._wanted = task.figures.requirements, like and set(like._episodes)

    def reset(self, episodes: list[int]) -> None:
        self._drop_others()
        super().reset(episodes)

    def table(self) -> dict[str, Array]:
        """With what each requirement limits: a step's own value under max and min, and else the figure so far."""
        self._drop_others()
        values = np.array([step.figures for episode in self._episodes.values() for step in episode])
        return super().table() | {
            f"require.{each.text}": values[:, int(each.reduction in ("max", "min")), r]
            for r, each in enumerate(self._requirements)
        }

    def _figures(self, slot: int) -> Array:
        assert self._envs.gauges
        return np.array([self._envs.gauges.figures[slot], self._envs.gauges.signals[slot]])

    def _drop_others(self) -> None:
        if self._episodes:
            figures = np.array([steps[-1].figures[0] for steps in self._episodes.values()])
            worst = np.take(list(self._episodes), (figures * [each.sign for each in self._requirements]).argmax(0))
            wanted = {0, *worst.tolist(), *(self._wanted or ())}
            self._episodes = {number: steps for number, steps in self._episodes.items() if number in wanted}
            self._size = self._step_size * sum(map(len, self._episodes.values()))
