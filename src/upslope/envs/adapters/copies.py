"""Reaching the copies inside a vector environment, where they are in this process."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any

from upslope.envs.adapters.masks import OwnMask
from upslope.envs.checks.monitor import Monitor
from upslope.envs.checks.running_stats import holder_of_copies
from upslope.envs.generators import Generators, Streams


class _StandIn:
    def __init__(self, env: Any, watch: Monitor, streams: Streams) -> None:
        self._env, self._watch, self.streams = env, watch, streams
        self.own_mask, self.keeps_mask, self.final_mask = OwnMask(env), False, None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, **options: Any) -> Any:
        call = functools.partial(self._watch.call, self._env, "reset", **options)
        return self.streams.reset(call, options.get("seed"))

    def step(self, action: Any) -> Any:
        result = self.streams.step(functools.partial(self._watch.call, self._env, "step", action))
        if self.keeps_mask and result[3]:
            self.final_mask = None
            with contextlib.suppress(Exception):  # it may not expect to be called past the end
                self.final_mask = copy.deepcopy(self.own_mask())
        return result


class Copies:
    """Stand-ins that give each copy its own streams, show its calls to `watch`, and can keep its final mask."""

    def __init__(self, vector: Any, watch: Monitor, generators: Generators) -> None:
        self._holder = holder_of_copies(vector)
        self.each = [_StandIn(env, watch, Streams(generators, env)) for env in getattr(self._holder, "envs", ())]

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        if not self._holder:
            yield
            return
        copies, self._holder.envs = self._holder.envs, self.each
        try:
            yield
        finally:
            self._holder.envs = copies
