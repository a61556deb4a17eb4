"""A batch of compiled environments, for kernels and for Python alike."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from upslope.envs import checks
from upslope.envs.native.compiler import address_of, advance
from upslope.envs.native.env import NativeEnv
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Metrics
from upslope.jit.compiling import kernel
from upslope.kernels.keys import NEXT, fold
from upslope.kernels.moments import all_finite
from upslope.spaces.observations import Observations

NO_LIMIT = 2**62


class NotFiniteError(Exception):
    """A kernel met NaN or infinity; `NativeEnvs.blame` finds out where."""


class World(NamedTuple):
    block: int  # the address of the compiled environment
    limit: int
    state: Array
    obs: Array
    episodes: Array  # the key of each episode in progress
    streams: Array
    ages: Array
    rewards: Array
    outcomes: Array
    cursor: Array  # the environment being advanced, and the steps taken: for error messages


@kernel
def step(world: World, controls: Array) -> bool:
    world.cursor[1] += 1
    operands = (
        world.state,
        world.streams,
        controls,
        world.obs,
        world.rewards,
        world.outcomes,
        world.cursor,
        False,
    )
    advance(world.block, operands)
    ended, total = False, 0.0
    for i in range(len(world.ages)):
        world.ages[i] += 1
        if world.outcomes[i] == RUNNING and world.ages[i] >= world.limit:
            world.outcomes[i] = TRUNCATED
        ended |= world.outcomes[i] != RUNNING
        total += world.rewards[i]
    if not (math.isfinite(total) and all_finite(world.obs)):
        raise NotFiniteError
    return ended


@kernel
def restart(world: World, chain: bool) -> None:
    """Reset wherever an episode has ended: by the key in `episodes`, or by the next in its `chain`."""
    for i in range(len(world.ages)):
        if world.outcomes[i] != RUNNING:
            if chain:
                world.episodes[i] = fold(world.episodes[i], NEXT)
            world.streams[i], world.ages[i] = world.episodes[i], 0
    no_controls = world.state[:0]
    operands = (
        world.state,
        world.streams,
        no_controls,
        world.obs,
        world.rewards,
        world.outcomes,
        world.cursor,
        True,
    )
    advance(world.block, operands)
    if not all_finite(world.obs):
        raise NotFiniteError


class NativeEnvs:
    replayable = True

    def __init__(self, env: NativeEnv, compiled: Any, limit: int | None, count: int, first: int = 0) -> None:
        self._env, self._compiled, self._limit, self._first = env, compiled, limit, first
        self._observations = Observations(env.observation_space)
        self.obs = np.zeros((count, self._observations.size), np.float32)
        self.masks = np.ones((count, 0), bool)
        self.infos: list[Metrics] = [{}] * count
        episodes, streams, ages = np.zeros((3, count), np.int64)
        self.world = World(
            address_of(compiled),
            limit or NO_LIMIT,
            np.zeros((count, len(env.state))),
            self.obs,
            episodes,
            streams,
            ages,
            np.zeros(count),
            np.zeros(count, np.int8),
            np.zeros(2, np.int64),
        )

    def others(self, count: int, cap: int | None) -> NativeEnvs:
        """More of the same environment, with `cap` as their time limit if they have none."""
        return NativeEnvs(self._env, self._compiled, self._limit or cap, count)

    def single(self, index: int) -> NativeEnvs:
        one, span = NativeEnvs(self._env, self._compiled, self._limit, 1, self._first + index), slice(index, index + 1)
        rows = ("state", "obs", "episodes", "streams", "ages", "rewards", "outcomes")
        one.world = one.world._replace(**{name: getattr(self.world, name)[span] for name in rows})
        one.obs = one.world.obs
        return one

    def reset(self, episodes: list[int]) -> None:
        self.world.episodes[:], self.world.outcomes[:] = episodes, TERMINATED
        self.run(restart, self.world, False)

    def restart(self) -> None:
        self.run(restart, self.world, True)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        ended: bool = self.run(step, self.world, controls)
        rewards[:], outcomes[:] = self.world.rewards, self.world.outcomes
        return ended

    def close(self) -> None:
        pass

    def run(self, function: Any, *args: Any) -> Any:
        """Call a kernel that steps this world, and say where any failure came."""
        try:
            return function(*args)
        except NotFiniteError:
            self._blame(*checks.first_nonfinite(self._observations, self.obs, self.world.rewards))
        except Exception as error:
            self._blame(int(self.world.cursor[0]), error)

    def _blame(self, index: int, error: Exception) -> NoReturn:
        checks.blame(error, f"environment {self._first + index}, ", int(self.world.cursor[1]))
