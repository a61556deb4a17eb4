"""A batch of compiled environments, as Python sees it."""

from __future__ import annotations

import copy
import math
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from upslope.envs import checks, disturbances
from upslope.envs.disturbances import Disturber
from upslope.envs.figures import Figures, one_row
from upslope.envs.native.stepping import EnvBatch, NotFiniteError, restart, step
from upslope.errors import UsageError, of_compiled_code
from upslope.interfaces import TERMINATED, Array, Metrics
from upslope.kernels.figures import MissingFigureError, measure
from upslope.spaces.observations import Observations

NO_LIMIT = 2**62


class ProgramData(Protocol):
    """What some environments need beside their rows of state: parameters, say, or a heap."""

    address: int

    def explain(self, error: Exception) -> Exception:
        """What to raise for an exception from the block."""


class Program(Protocol):
    """An environment's compiled code."""

    observation_space: Any
    state_size: int
    mask_size: int
    info_names: list[str]

    @property
    def address(self) -> int:
        """Of its block."""

    def allocate(self, state: Array) -> ProgramData:
        """Make ready for as many environments as `state` has rows."""


class Conditions(NamedTuple):
    """What episodes are played under."""

    scheduled: Array = np.zeros(0)  # the values for those that begin now
    spans: Array | None = None  # of their draws
    disturber: Disturber | None = None


class NativeEnvs:
    replayable = True

    def __init__(
        self,
        program: Program,
        limit: int | None,
        count: int,
        first: int = 0,
        conditions: Conditions = Conditions(),  # noqa: B008
        measured: Figures | None = None,
    ) -> None:
        self._program, self._limit, self._first, self._measured = program, limit, first, measured
        self.gauges = measured.gauges(count, program.info_names) if measured else None
        self._observations = Observations(program.observation_space)
        self.obs = np.zeros((count, self._observations.size), np.float32)
        self.masks = np.ones((count, program.mask_size), bool)
        self.infos: list[Metrics] = [{}] * count
        scheduled, spans, disturber = self._conditions = conditions
        if disturber and disturber.delay[1] and program.mask_size:
            raise UsageError(disturbances.MASKS_AND_DELAY)
        state = np.zeros((count, program.state_size + len(scheduled)))
        self.home = program.allocate(state)
        episodes, streams, left = np.zeros((3, count), np.int64)
        self.batch = EnvBatch(
            program.address,
            self.home.address,
            limit or NO_LIMIT,
            state,
            scheduled,
            np.zeros((2, len(scheduled))) if spans is None else spans,
            disturber.state(count) if disturber else disturbances.undisturbed(),
            self.obs,
            self.masks,
            np.zeros((count, len(program.info_names))),
            episodes,
            streams,
            left,
            np.zeros(count),
            np.zeros(count, np.int8),
            np.zeros(2, np.int64),
        )

    def others(self, count: int, cap: int | None) -> NativeEnvs:
        """More of the same environment, with `cap` as their time limit if they have none."""
        return NativeEnvs(self._program, self._limit or cap, count, 0, self._conditions, self._measured)

    def single(self, index: int) -> NativeEnvs:
        one, span = copy.copy(self), slice(index, index + 1)
        rows = ("state", "obs", "masks", "infos", "episodes", "streams", "left", "rewards", "outcomes")
        one.batch = self.batch._replace(
            cursor=np.zeros(2, np.int64),
            disturbances=disturbances.one_row(self.batch.disturbances, index),
            **{name: getattr(self.batch, name)[span] for name in rows},
        )
        one.obs, one.masks, one.infos, one._first = one.batch.obs, one.batch.masks, [{}], self._first + index
        one.gauges = self.gauges and one_row(self.gauges, index)
        return one

    def reset(self, episodes: list[int]) -> None:
        self.batch.episodes[:], self.batch.outcomes[:] = episodes, TERMINATED
        if self.gauges:
            self.gauges.ages[:] = 0
        self.run(restart, self.batch, False)

    def restart(self) -> None:
        self.run(restart, self.batch, True)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        ended: bool = self.run(step, self.batch, controls)
        rewards[:], outcomes[:] = self.batch.rewards, self.batch.outcomes
        if self.gauges:
            self.run(measure, self.gauges, self.batch.infos, rewards, controls, outcomes)
        for index in np.flatnonzero(outcomes) if ended and self.batch.infos.size else ():
            self.infos[index] = next(iter(self.metrics(self.batch.infos[index : index + 1])), {})
        return ended

    def metrics(self, rows: Array) -> list[Metrics]:
        """The infos that rows of `batch.infos` stand for, without those that are empty."""
        names = self._program.info_names
        if np.isfinite(rows).all():
            return [dict(zip(names, row, strict=True)) for row in rows.tolist() if row]
        infos = ({name: x for name, x in zip(names, row, strict=True) if math.isfinite(x)} for row in rows.tolist())
        return [info for info in infos if info]

    def close(self) -> None:
        pass

    def run(self, function: Any, *args: Any) -> Any:
        """Call a kernel that steps this batch, and say where any failure came."""
        try:
            return function(*args)
        except NotFiniteError:
            self._blame(*checks.first_nonfinite(self._observations, self.obs, self.batch.rewards))
        except MissingFigureError:
            assert self._measured
            assert self.gauges
            self._blame(*self._measured.missing(self.gauges))
        except Exception as error:
            self._blame(int(self.batch.cursor[0]), self.home.explain(error))

    def _blame(self, index: int, error: Exception) -> NoReturn:
        with of_compiled_code():
            checks.blame(error, f"environment {self._first + index}, ", int(self.batch.cursor[1]))
