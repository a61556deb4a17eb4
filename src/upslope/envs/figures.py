"""Measuring the figures of requirements in environments of any kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from upslope.envs.adapters.foreign import REPEATED
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.checks import faults
from upslope.errors import RunError
from upslope.interfaces import FILLER, Array
from upslope.jit.compiling import steady
from upslope.kernels import figures
from upslope.kernels.figures import Gauges
from upslope.settings.requirements import BUILT_IN, REDUCTIONS, info_names, parse
from upslope.spaces.actions import Actions

_SOURCES = dict(zip(BUILT_IN, (figures.REWARD, figures.STEP, figures.TRAVEL), strict=True))


class Figures:
    """What a task's requirements measure."""

    def __init__(self, texts: Sequence[str], actions: Actions) -> None:
        self.requirements, self.names = list(map(parse, texts)), info_names(texts)
        inverse_ranges = actions.inverse_ranges()
        self._inverse_ranges = np.zeros(actions.size) if inverse_ranges is None else inverse_ranges

    def gauges(self, count: int, columns: list[str]) -> Gauges:
        """For `count` environments, whose infos come as rows with these `columns`."""
        sources = [_SOURCES[each.name] if each.built_in else columns.index(each.name) for each in self.requirements]
        reductions = [REDUCTIONS.index(each.reduction) for each in self.requirements]
        return Gauges(
            np.array(sources, np.int64),
            np.array(reductions, np.int64),
            self._inverse_ranges,
            np.zeros((count, len(self._inverse_ranges))),
            np.zeros(count, np.int64),
            *np.zeros((3, count, len(sources))),  # type: ignore[call-arg]
            np.zeros(2, np.int64),
        )

    def missing(self, gauges: Gauges) -> tuple[int, RunError]:
        """After a MissingFigureError: the environment, and what to say."""
        index, requirement = int(gauges.fault[0]), self.requirements[gauges.fault[1]]
        where = "every step's info" if requirement.every_step else "each episode's last info"
        fault = f"info[{requirement.name!r}] is missing, or is not a finite number"
        return index, RunError(f"{fault}. {requirement.text!r} needs it in {where}")


def one_row(gauges: Gauges, index: int) -> Gauges:
    """Those of one environment, over the same memory."""
    names = "previous", "ages", "signals", "sums", "figures"
    return gauges._replace(**{name: getattr(gauges, name)[index : index + 1] for name in names})


class MeasuredEnvs:
    """Environments that are stepped through Gymnasium's API, with gauges. `first` is the run's index of the first."""

    def __init__(self, envs: RealEnvs, measured: Figures, first: int = 0, gauges: Gauges | None = None) -> None:
        self._envs, self._measured, self._first, self.obs = envs, measured, first, envs.obs
        self.gauges = gauges or measured.gauges(len(envs.obs), measured.names)
        self._infos, self._steps = np.zeros((len(envs.obs), len(measured.names))), 0
        self._measure = steady(figures.measure)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self.gauges.ages[:] = 0
        self._envs.reset(episodes)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        eventful, info_of, rows = self._envs.step(controls, rewards, outcomes), self._envs.info, self._infos
        self._steps += 1
        for column, name in enumerate(self._measured.names):
            for index in range(len(rows)):
                value = None if eventful and outcomes[index] == FILLER else info_of(index).get(name)
                if type(value) is not float:
                    value = faults.numbers_in({name: value}).get(name, math.nan)
                rows[index, column] = value
        repeated = [n for n in range(len(rows)) if REPEATED in info_of(n) and self.gauges.ages[n]] if eventful else []
        before = self.gauges.figures[repeated] if repeated else ()
        try:
            self._measure(self.gauges, rows, rewards, controls, outcomes)
        except figures.MissingFigureError:
            index, error = self._measured.missing(self.gauges)
            faults.blame(error, f"environment {self._first + index}, ", self._steps)
        for index, kept in zip(repeated, before, strict=True):
            adds = (self.gauges.sources >= 0) & np.isin(self.gauges.reductions, (figures.SUM, figures.MEAN))
            self.gauges.figures[index, adds] = kept[adds]
            self.gauges.signals[index, adds & (self.gauges.reductions == figures.SUM)] = 0
        return eventful

    def single(self, index: int) -> MeasuredEnvs:
        one: Any = self._envs.single(index)
        return MeasuredEnvs(one, self._measured, self._first + index, one_row(self.gauges, index))
