"""Measuring the figures of requirements in environments of any kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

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
        try:
            self._measure(self.gauges, rows, rewards, controls, outcomes)
        except figures.MissingFigureError:
            index, error = self._measured.missing(self.gauges)
            faults.blame(error, f"environment {self._first + index}, ", self._steps)
        return eventful

    def single(self, index: int) -> MeasuredEnvs:
        one: Any = self._envs.single(index)
        return type(self)(one, self._measured, self._first + index, one_row(self.gauges, index))


class MeasuredSimulations(MeasuredEnvs):
    """Each info counts once: the first decision's, which is the reset's, and a last one that is repeated."""

    def __init__(self, envs: RealEnvs, measured: Figures, first: int = 0, gauges: Gauges | None = None) -> None:
        super().__init__(envs, measured, first, gauges)
        each = enumerate(zip(self.gauges.sources, self.gauges.reductions, strict=True))
        self._reduced = [(r, measured.names[at], how) for r, (at, how) in each if at >= 0 and how != figures.LAST]
        self._counts = np.zeros(self.gauges.sums.shape, np.int64)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        gauges, counts = self.gauges, self._counts
        firsts = {n: faults.numbers_in(self._envs.info(n)) for n, age in enumerate(gauges.ages.tolist()) if not age}
        before, eventful = gauges.sums.copy(), super().step(controls, rewards, outcomes)
        repeated = [n for n in range(len(counts)) if REPEATED in self._envs.info(n)] if eventful else []
        for r, name, how in self._reduced:
            signals, sums, so_far = gauges.signals[:, r], gauges.sums[:, r], gauges.figures[:, r]
            opened = [(n, x) for n, info in firsts.items() if math.isfinite(x := info.get(name, math.nan))]
            if how in (figures.MAX, figures.MIN):
                for n, x in opened:
                    so_far[n] = (max if how == figures.MAX else min)(so_far[n], x)
                continue
            for n in firsts:
                counts[n, r] = before[n, r] = 0
            counts[:, r] += 1
            for n in repeated:
                sums[n], counts[n, r] = before[n, r], counts[n, r] - 1
                signals[n] *= how == figures.MEAN
            for n, x in opened:
                sums[n], counts[n, r] = sums[n] + x, counts[n, r] + 1
                signals[n] += x * (how == figures.SUM)
            so_far[:] = sums if how == figures.SUM else sums / counts[:, r]
        return eventful

    def single(self, index: int) -> MeasuredEnvs:
        one: Any = super().single(index)
        one._counts = self._counts[index : index + 1]
        return cast(MeasuredEnvs, one)
