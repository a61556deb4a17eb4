"""Sensor noise and action delay, in environments of any kind."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.envs.adapters.raw import RawStep, RealEnvs
from upslope.errors import UsageError
from upslope.interfaces import RUNNING, TERMINATED, Array
from upslope.jit.compiling import steady
from upslope.kernels import disturbances, keys
from upslope.kernels.disturbances import Disturbances
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.masks import KEYS
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf, Space, nest

MASKS_AND_DELAY = "delay does not work with action masks, since an action could be forbidden by the time it arrives"


def takes_noise(leaf: Leaf) -> bool:
    plain = isinstance(leaf.space, spaces.Box) and not (is_image(leaf.space) or leaf.is_sequence)
    return plain and set(KEYS).isdisjoint(leaf.path)


class Disturber:
    """A task's noise and delay."""

    def __init__(
        self, noise: tuple[float, ...] | None, delay: tuple[int, int] | None, observed: Space, acted: Space
    ) -> None:
        self.observations, self.delay, self._rest = Observations(observed), delay or (0, 0), Actions(acted).rest()
        self.sigmas = self._sigmas(noise) if noise and any(noise) else np.zeros(0)

    def state(self, count: int) -> Disturbances:
        queue = np.zeros((count, self.delay[1] + 1, len(self._rest)))
        delays, ages, noise_keys = np.zeros((3, count), np.int64)
        return Disturbances(self.sigmas, self.delay[0], self._rest, queue, queue[:, 0].copy(), delays, ages, noise_keys)

    def _sigmas(self, noise: tuple[float, ...]) -> Array:
        observations = self.observations
        if len(noise) not in (1, observations.size):
            raise UsageError(
                f"sensor_noise: give one standard deviation, or one for each of the observation's {observations.size}"
                f" features, not {len(noise)}"
            )
        sigmas = np.resize(np.array(noise, float), observations.size)
        for leaf, span in zip(observations.leaves, observations.spans, strict=True):
            if sigmas[span].any() and not takes_noise(leaf):
                kind = "an image" if is_image(leaf.space) else "a Sequence" if leaf.is_sequence else "categorical"
                hint = f" Give one for each of the {observations.size} features, with 0 for its {_places(span)}."
                raise UsageError(
                    f"sensor_noise: {leaf.name('observation')} is {kind}, so Gaussian noise has no meaning for it."
                    + hint * (kind != "an image" and any(map(takes_noise, observations.leaves)))
                )
        return sigmas


def _places(span: slice) -> str:
    return f"place {span.start}" if span.stop - span.start == 1 else f"places {span.start} to {span.stop - 1}"


def undisturbed() -> Disturbances:
    """Of no environments, which the kernels take for none."""
    none, whole = np.zeros(0), np.zeros(0, np.int64)
    return Disturbances(none, 0, none, np.zeros((0, 1, 0)), np.zeros((0, 0)), whole, whole, whole)


def one_row(state: Disturbances, index: int) -> Disturbances:
    """That of one environment, over the same memory."""
    names = "queue", "arrived", "delays", "ages", "noise_keys"
    return state._replace(**{name: getattr(state, name)[index : index + 1] for name in names})


class DisturbedEnvs:
    """Environments that are stepped through Gymnasium's API. Rewards and infos stay true."""

    def __init__(self, envs: RealEnvs, disturber: Disturber) -> None:
        self._envs, self._disturber, self._state = envs, disturber, disturber.state(count := len(envs.obs))
        self.obs = envs.obs.copy() if disturber.sigmas.size else envs.obs
        self._episodes, self._outcomes = np.zeros(count, np.int64), np.zeros(count, np.int8)
        self._begin, self._send = steady(disturbances.begin), steady(disturbances.send)
        self._sense = steady(disturbances.sense)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._episodes[:], self._outcomes[:] = episodes, TERMINATED
        self._start()

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._send(self._state, controls)
        if eventful := self._envs.step(self._state.arrived, rewards, outcomes):
            self._outcomes[:] = outcomes
        self._refuse_masks()
        self.obs[:] = self._envs.obs
        self._sense(self._state, self.obs)
        return eventful

    def restart(self) -> None:
        self._envs.restart()
        for index in np.flatnonzero(self._outcomes):
            self._episodes[index] = keys.fold(self._episodes.item(index), keys.NEXT)
        self._start()

    def given(self, index: int) -> RawStep:
        """A rule reads the very numbers that a policy would."""
        step, sigmas, observations = self._envs.given(index), self._disturber.sigmas, self._disturber.observations
        if not sigmas.size:
            return step
        values = []
        for leaf, span in zip(observations.leaves, observations.spans, strict=True):
            value = leaf._replace(is_sequence=False).pick(step.obs)
            if (noisy := sigmas[span] > 0).any():
                value = np.where(noisy, self.obs[index, span], np.ravel(value)).reshape(leaf.space.shape)
            values.append(value)
        return step._replace(obs=nest(observations.space, iter(values)))

    def single(self, index: int) -> DisturbedEnvs:
        inner: Any = self._envs.single(index)
        one, span = DisturbedEnvs(inner, self._disturber), slice(index, index + 1)
        one.obs, one._episodes, one._state = self.obs[span], self._episodes[span], one_row(self._state, index)
        return one

    def _start(self) -> None:
        self._refuse_masks()
        ended = self._outcomes != RUNNING
        self.obs[ended] = self._envs.obs[ended]
        self._begin(self._state, self._episodes, self._outcomes, self.obs)
        self._outcomes[:] = RUNNING

    def _refuse_masks(self) -> None:
        if self._disturber.delay[1] and self._envs.masks.size:
            raise UsageError(MASKS_AND_DELAY)
