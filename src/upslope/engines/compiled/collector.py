"""A whole rollout of a native environment in one kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import cast

import numpy as np

from upslope.engines.collector import NOT_FINITE, Collector
from upslope.engines.compiled.acting import act
from upslope.envs.adapters.memory import MemoryEnvs, bare
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.stepping import EnvBatch, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import RUNNING, TRUNCATED, Array, Metrics, Rollout
from upslope.jit.binding import bound
from upslope.jit.compiling import helper
from upslope.kernels.distributions import Heads
from upslope.kernels.figures import Gauges, measure
from upslope.kernels.mlp import Mlp, apply, workspace
from upslope.kernels.rate_limit import Limiter, limit, settle
from upslope.kernels.stacking import Stack, advance, begin


@helper
def _play(
    mlp: Mlp,
    heads: Heads,
    batch: EnvBatch,
    rollout: Rollout,
    keys: Array,
    levels: Array,
    outputs: Array,
    controls: Array,
    infos: Array,
    gauges: Gauges | None,
    stack: Stack | None,
    limiter: Limiter | None,
    start: int,
) -> int:
    """Gives how many rows of `infos` it filled, or -1 if the policy's outputs were not finite."""
    obs = rollout.next_obs  # the stack's rows, if there is one
    (count, features), finished = obs.shape, 0
    for t in range(len(rollout.obs)):
        if not act(mlp, heads, rollout, batch.masks, keys, levels, outputs, controls, t, start + t):
            return -1
        if limiter is not None:
            limit(limiter, controls)
        ended = step(batch, controls)
        if stack is not None:
            advance(stack, batch.obs, controls)
        if gauges is not None:
            measure(gauges, batch.infos, batch.rewards, controls, batch.outcomes)
            for n in range(count):
                for r in range(len(gauges.sources)):
                    rollout.signals[t, n, r], rollout.figures[t, n, r] = gauges.signals[n, r], gauges.figures[n, r]
        for n in range(count):
            rollout.rewards[t, n], rollout.outcomes[t, n] = batch.rewards[n], batch.outcomes[n]
            if batch.outcomes[n] == TRUNCATED and rollout.final_obs.size:
                for j in range(features):
                    rollout.final_obs[t, n, j] = obs[n, j]
                for j in range(batch.masks.shape[1]):
                    rollout.final_masks[t, n, j] = batch.masks[n, j]
            elif batch.outcomes[n] == TRUNCATED:
                apply(mlp, mlp.critic, obs[n : n + 1], levels, rollout.final_values[t, n : n + 1])
        for n in range(count if ended and infos.size else 0):
            for j in range(infos.shape[1]):
                infos[finished, j] = batch.infos[n, j]
            finished += batch.outcomes[n] != RUNNING
        if ended:
            restart(batch, True)
            if stack is not None:
                begin(stack, batch.obs, batch.outcomes)
            if limiter is not None:
                settle(limiter, batch.outcomes)
    return finished


class NativeCollector(Collector):
    def play(self, start: int) -> list[Metrics]:
        if (finished := self._native.run(self._play, start)) < 0:
            raise DivergedError(NOT_FINITE)
        return self._native.metrics(self._infos[:finished]) if finished else []

    @functools.cached_property
    def _native(self) -> NativeEnvs:
        return cast(NativeEnvs, bare(self.envs))

    @functools.cached_property
    def _infos(self) -> Array:
        return np.zeros((self.rollout.rewards.size, self._native.batch.infos.shape[1]))

    @functools.cached_property
    def _play(self) -> Callable[[int], int]:
        envs, mlp = self.envs, self.policy.mlp.mlp
        memory = (envs.stack, envs.limiter) if isinstance(envs, MemoryEnvs) else (None, None)
        buffers = workspace(mlp), self.outputs, self.controls, self._infos, envs.gauges, *memory
        return bound(_play, mlp, self.heads, self._native.batch, self.rollout, self.keys, *buffers)
