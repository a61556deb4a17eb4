"""Telling from a few steps and resets whether copies share state, or draw from a generator that no seed reaches."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from upslope.envs.checks import randomness, reachable_state
from upslope.spaces.observation_check import Tell

REMEDY = "Give each copy a simulator of its own, or a process of its own, as with --n-envs 4 --workers 4."


class Sharing:
    """Looks at all that one copy can reach, before and after a call to any copy.

    A simulator's state is moved by one copy's step and put back by another's reset. A shared counter, log or
    cache only grows, and each copy's own place in a shared table is touched by that copy alone.
    """

    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self._witness: Any = None
        self._looks: collections.Counter[tuple[str, int]] = collections.Counter()
        self._movers: dict[tuple[str, int, str], set[int]] = collections.defaultdict(set)
        self._fell: set[tuple[str, int]] = set()
        self._steppers: list[int] = []

    def wants(self, env: Any, call: str) -> bool:
        """Looking is slow, so it is kept to the first steps of two copies, and the first resets."""
        if self._witness is None:
            self._witness = env
        if call == "step" and id(env) not in self._steppers and len(self._steppers) < 2:
            self._steppers.append(id(env))
        if call == "step":
            return id(env) in self._steppers and self._spend((call, id(env)), 2)
        if env is self._witness:
            return self._spend((call, id(env)), 2)
        return bool(self._steppers) and self._spend((call, 0), 3)

    def came_later(self, env: Any) -> bool:
        """Whether another copy was in use before this one."""
        return env is not self._witness

    @contextlib.contextmanager
    def around(self, env: Any, call: str) -> Iterator[None]:
        before = reachable_state.snapshot(self._witness)
        yield
        for name, now in reachable_state.snapshot(self._witness).items():
            then = before.get(name)
            if isinstance(now, reachable_state.Stream):
                if now != then:
                    self._see_stream(name, now, env)
            elif then is not None and not isinstance(then, reachable_state.Stream) and np.shape(now) == np.shape(then):
                self._see_numbers(name, then, now, env, call)

    def _spend(self, account: tuple[str, int], allowance: int) -> bool:
        self._looks[account] += 1
        return self._looks[account] <= allowance

    def _see_stream(self, name: str, stream: reachable_state.Stream, env: Any) -> None:
        (movers := self._movers[name, 0, "draw"]).add(id(env))
        if stream.unseeded or len(movers) > 1:
            why = "which reset's seed does not reach" if stream.unseeded else "which its copies share"
            shown = name.replace("._np_random", ".np_random")
            message = f"the environment draws from {shown}, {why}, so a seed does not repeat. {randomness.ADVICE}"
            self._tell("randomness", message, "")

    def _see_numbers(self, name: str, then: Any, now: Any, env: Any, call: str) -> None:
        if type(now) is not np.ndarray and now == then:
            return
        fell, rose = np.ravel(now < then), np.ravel(now > then)
        for index in np.flatnonzero(fell | rose).tolist():
            self._movers[name, index, call].add(id(env))
            if fell[index]:
                self._fell.add((name, index))
            stepping, resetting = self._movers[name, index, "step"], self._movers[name, index, "reset"]
            if stepping and resetting and len(stepping | resetting) > 1 and (name, index) in self._fell:
                message = f"the copies are not separate: one's step and another's reset both change {name}. {REMEDY}"
                self._tell("sharing", message, "")
