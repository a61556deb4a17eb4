"""Telling from a few steps and resets whether copies share state."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from upslope.envs.checks import reachable_state
from upslope.spaces.observation_check import Tell

REMEDY = "Give each copy a simulator of its own, or a process of its own, as with --n-envs 4 --workers 4."

_ALLOWANCE, _LEAST_COST = 1500, 30  # a look costs this, and one more for each number or array that it finds
_FEWEST_LOOKS = 8


class Sharing:
    """Looks at all that one copy can reach, before and after a call to any copy.

    A simulator's state is moved by one copy's step and put back by another's reset. A shared counter, log or
    cache only grows, and each copy's own place in a shared table is touched by that copy alone.
    """

    def __init__(self, matters: bool) -> None:
        self.matters = matters
        self.is_harmless: Callable[[], bool] = lambda: False  # an experiment, for when some state is found shared
        self._witness: Any = None
        self._cost = _LEAST_COST
        self._calls: collections.Counter[tuple[str, int]] = collections.Counter()
        self._movers: dict[tuple[str, int, str], set[int]] = collections.defaultdict(set)
        self._fell: set[tuple[str, int]] = set()
        self._steppers: list[int] = []

    def wants(self, env: Any, call: str) -> bool:
        """Looking is slow, so it is kept to two copies' steps and to resets: the first of them, then ever fewer."""
        if self._witness is None:
            self._witness = env
        if not self.matters:
            return False
        if call == "step" and id(env) not in self._steppers and len(self._steppers) < 2:
            self._steppers.append(id(env))
        if call == "step":
            return id(env) in self._steppers and self._is_due((call, id(env)))
        if env is self._witness:
            return self._is_due((call, id(env)))
        return bool(self._steppers) and self._is_due((call, 0))

    def came_later(self, env: Any) -> bool:
        """Whether another copy was in use before this one."""
        return env is not self._witness

    @contextlib.contextmanager
    def around(self, env: Any, call: str, refuse: Tell) -> Iterator[None]:
        before = reachable_state.snapshot(self._witness)
        self._cost = _LEAST_COST + len(before)
        yield
        for name, now in reachable_state.snapshot(self._witness).items():
            then = before.get(name)
            if then is None or then is now:
                continue
            if np.shape(now) == np.shape(then) and self._is_shared(name, then, now, env, call):
                self.matters = False
                if not self.is_harmless():
                    message = f"the copies are not separate: one's step and another's reset both change {name}."
                    refuse("sharing", f"{message} {REMEDY}", "")
                return

    def _is_due(self, account: tuple[str, int]) -> bool:
        self._calls[account] = count = self._calls[account] + 1
        return count <= max(_FEWEST_LOOKS, _ALLOWANCE // self._cost) or count.bit_count() == 1

    def _is_shared(self, name: str, then: Any, now: Any, env: Any, call: str) -> bool:
        if type(now) is not np.ndarray and now == then:
            return False
        fell, rose = np.ravel(now < then), np.ravel(now > then)
        for index in np.flatnonzero(fell | rose).tolist():
            self._movers[name, index, call].add(id(env))
            if fell[index]:
                self._fell.add((name, index))
            stepping, resetting = self._movers[name, index, "step"], self._movers[name, index, "reset"]
            if stepping and resetting and len(stepping | resetting) > 1 and (name, index) in self._fell:
                return True
        return False
