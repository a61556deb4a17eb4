"""Telling whether a wrapper learns from what passes through it, by playing a recording to copies of it.

The simulator takes no step for this, so it may be slow, random, or the only one of its kind.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from upslope.envs.checks import reachable_state
from upslope.envs.generators import Generators

STEPS = 16  # in a recording
_PLAIN = (int, float, str, list, tuple, dict, np.ndarray, np.generic, gymnasium.Space, types.NoneType)


class _Inert:
    """In place of what cannot be copied, such as an open file."""

    def __getattr__(self, name: str) -> Self:
        return self

    def __call__(self, *args: Any, **options: Any) -> Self:
        return self


class _Playback:
    """In place of all that is inside a wrapper. It shows the real one's data, and none of its methods."""

    def __init__(self, real: Any) -> None:
        self._real, self.np_random, self.unwrapped = real, np.random.default_rng(0), self
        self.start: Any = None
        self.steps: Iterator[Any] = iter(())

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real if hasattr(self._real, name) else self._real.unwrapped, name)
        if not isinstance(value, _PLAIN):
            raise AttributeError(name)
        return copy.deepcopy(value)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def reset(self, **options: Any) -> Any:
        return _kept(self.start)

    def step(self, action: Any) -> Any:
        return _kept(next(self.steps))


def _kept(result: Any) -> tuple[Any, ...]:
    return *copy.deepcopy(result[:-1]), copy.copy(result[-1])


def _flat(value: Any) -> list[Any]:
    if isinstance(value, Mapping | tuple):
        return [x for part in (value.values() if isinstance(value, Mapping) else value) for x in _flat(part)]
    return [np.array(value)]


def _same(ours: Any, theirs: Any) -> bool:
    ours, theirs = _flat(ours), _flat(theirs)
    return len(ours) == len(theirs) and all(
        np.array_equal(x, y, equal_nan=x.dtype.kind == y.dtype.kind == "f") for x, y in zip(ours, theirs, strict=True)
    )


def _stretched(value: Any) -> Any:
    """Other real numbers and pixels. Categories stay, since a wrapper may use them as indices."""
    if isinstance(value, Mapping):
        return {key: _stretched(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_stretched, value))
    if np.asarray(value).dtype == np.uint8:
        return value // 2
    return value * 3 + 1 if np.asarray(value).dtype.kind == "f" and not isinstance(value, list) else value


def _twin(layer: Any, real: Any) -> Any:
    """A copy of a wrapper, around a playback in place of `real`."""
    twin, playback = object.__new__(type(layer)), _Playback(real)
    memo = {id(layer): twin} | {id(inner): playback for inner in (layer.env, real, real.unwrapped)}
    for name, value in vars(layer).items():
        try:
            vars(twin)[name] = copy.deepcopy(value, memo)
        except Exception:
            vars(twin)[name] = _Inert()
    return twin


class WrapperReplay:
    """Records what goes into one wrapper and what comes out."""

    def __init__(self, layer: Any) -> None:
        self.layer, self._alters = layer, False
        self._new = _twin(layer, layer.env)
        self._start: Any = None
        self._steps: collections.deque[Any] = collections.deque(maxlen=STEPS)
        self._action: Any = None

    def is_ready(self, least: int) -> bool:
        """One that has only passed observations and rewards on, as a logger does, is never played to."""
        return self._alters and self._start is not None and len(self._steps) >= least

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        inner = self.layer.env
        with (
            _tapped(inner, "reset", self._see_reset),
            _tapped(inner, "step", self._see_input),
            _tapped(self.layer, "step", self._see_output),
        ):
            yield

    def learns(self) -> bool:
        """Whether the same input gives other output for what came before. Noise and schedules do not count."""
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # it may need more than a playback offers
            real, shared = list(self._steps), self._shared()
            if _same(self._after(self._new, []), self._after(self.layer, [real])):
                return False
            other = [(_stretched(obs), _stretched(reward + 0.0), *rest) for obs, reward, *rest in real]
            # Each history ends alike, so that a memory of the last few steps makes no difference.
            first, second, again = (self._after(self.layer, [steps, real]) for steps in (real, other, real))
            return not _same(first, second) and (_same(first, again) or not _same(shared, self._shared()))
        return False

    def _shared(self) -> dict[str, Any]:
        """What its twins can change too: globals, closures and class attributes."""
        own = [part for part in vars(self.layer).values() if not isinstance(part, gymnasium.Env | VectorEnv)]
        return reachable_state.snapshot([type(self.layer), *own])

    def _after(self, layer: Any, history: list[list[Any]]) -> tuple[Any, ...]:
        """What a twin of `layer` makes of the recording, after it has been played these others."""
        twin = _twin(layer, self.layer.env)

        def play() -> tuple[Any, ...]:
            return [self._play(twin, steps) for steps in (*history, list(self._steps))][-1]

        return tuple(Generators(True).make(play, 0))

    def _play(self, twin: Any, steps: list[Any]) -> tuple[Any, ...]:
        twin.env.start, twin.env.steps = self._start, itertools.cycle(steps)
        outputs = _flat(twin.reset(seed=0)[0])
        for _ in steps:
            obs, reward, terminated, truncated, _ = twin.step(copy.deepcopy(self._action))
            outputs += _flat((obs, reward))
            if not isinstance(twin, VectorEnv) and (terminated or truncated):
                twin.reset()
        return tuple(outputs)

    def _see_reset(self, args: Any, result: Any) -> None:
        self._start = _kept(result)

    def _see_input(self, args: Any, result: Any) -> None:
        self._steps.append(_kept(result))

    def _see_output(self, args: Any, result: Any) -> None:
        self._action = copy.deepcopy(args[0])
        self._alters = self._alters or not _same(tuple(result[:2]), self._steps[-1][:2])


@contextlib.contextmanager
def _tapped(env: Any, name: str, see: Any) -> Iterator[None]:
    method, own = getattr(env, name), vars(env).get(name)

    @functools.wraps(method)
    def tap(*args: Any, **options: Any) -> Any:
        result = method(*args, **options)
        with contextlib.suppress(Exception):  # the adapter names what is amiss with a result
            see(args, result)
        return result

    vars(env)[name] = tap
    try:
        yield
    finally:
        if own is not None:
            vars(env)[name] = own
        elif vars(env).get(name) is tap:
            del vars(env)[name]
