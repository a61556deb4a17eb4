"""Drawn parameters, action delay and sensor noise. Each is a pure function of the episode's key and the step."""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import inline, keep_loops_plain, kernel
from upslope.kernels.keys import fold, normal, uniform

_VARY, _DELAY, _SENSORS = -2, -3, -4  # what an episode's key is folded with, beside keys.NEXT


class Disturbances(NamedTuple):
    sigmas: Array  # (D,), or empty without noise
    least_delay: int
    rest: Array  # (A,): the controls that arrive before an episode's first
    queue: Array  # (N, the longest delay + 1, A): a ring of the last controls
    arrived: Array  # (N, A)
    delays: Array  # (N,)
    ages: Array  # (N,): the steps of each episode so far
    noise_keys: Array  # (N,)


@kernel
def draw(values: Array, spans: Array, key: int) -> None:
    """Add a uniform draw to each value. `spans` has each one's width, and then whether it is a whole number."""
    keep_loops_plain()
    for j in range(len(values)):
        if spans[0, j]:
            share = uniform(fold(fold(key, _VARY), len(values) - j))
            values[j] += math.floor(share * (spans[0, j] + 1)) if spans[1, j] else share * spans[0, j]


@inline
def _add_noise(state: Disturbances, n: int, obs: Array) -> None:
    for j in range(len(state.sigmas)):
        if state.sigmas[j]:
            obs[n, j] += state.sigmas[j] * normal(fold(state.noise_keys[n], state.ages[n] * len(state.sigmas) + j))


@kernel
def begin(state: Disturbances, episodes: Array, outcomes: Array, obs: Array) -> None:
    """Wherever an episode had ended, `episodes` has the next one's key, and `obs` its true first observation."""
    keep_loops_plain()
    for n in range(len(outcomes)):
        if outcomes[n] != RUNNING:
            choices = state.queue.shape[1] - state.least_delay
            state.delays[n] = state.least_delay + int(uniform(fold(episodes[n], _DELAY)) * choices)
            state.ages[n], state.noise_keys[n] = 0, fold(episodes[n], _SENSORS)
            _add_noise(state, n, obs)


@kernel
def send(state: Disturbances, controls: Array) -> None:
    """Queue the controls, and fill `arrived`."""
    keep_loops_plain()
    length = state.queue.shape[1]
    for n in range(len(controls)):
        age, delay = state.ages[n], state.delays[n]
        now = age % length
        then = now - delay + length * (now < delay)
        for j in range(controls.shape[1]):
            state.queue[n, now, j] = controls[n, j]
            state.arrived[n, j] = state.queue[n, then, j] if age >= delay else state.rest[j]


@kernel
def sense(state: Disturbances, obs: Array) -> None:
    """After a step, with its true observations."""
    keep_loops_plain()
    for n in range(len(obs)):
        state.ages[n] += 1
        _add_noise(state, n, obs)
