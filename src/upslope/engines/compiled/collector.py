"""A whole rollout of a native environment in one kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from upslope.engines.collector import NOT_FINITE, Collector
from upslope.envs.native.world import NativeEnvs, World, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import RUNNING, TRUNCATED, Array, Metrics, Rollout
from upslope.jit.compiling import kernel, steady
from upslope.kernels.distributions import Heads, sample
from upslope.kernels.mlp import Mlp, apply, workspace


@kernel
def _play(
    mlp: Mlp,
    heads: Heads,
    world: World,
    rollout: Rollout,
    keys: Array,
    levels: Array,
    outputs: Array,
    controls: Array,
    infos: Array,
    start: int,
) -> int:
    """Gives how many rows of `infos` it filled, or -1 if the policy's outputs were not finite."""
    (count, features), finished = world.obs.shape, 0
    for t in range(len(rollout.obs)):
        for n in range(count):
            for j in range(features):
                rollout.obs[t, n, j] = world.obs[n, j]
        for n in range(count if world.masks.size else 0):
            for j in range(world.masks.shape[1]):
                rollout.masks[t, n, j] = world.masks[n, j]
        apply(mlp, mlp.actor, world.obs, levels, outputs)
        if not sample(
            heads,
            outputs,
            rollout.masks[t],
            keys,
            start + t,
            rollout.actions[t],
            rollout.log_probs[t],
            controls,
        ):
            return -1
        ended = step(world, controls)
        for n in range(count):
            rollout.rewards[t, n], rollout.outcomes[t, n] = world.rewards[n], world.outcomes[n]
            if world.outcomes[n] == TRUNCATED and rollout.final_obs.size:
                for j in range(features):
                    rollout.final_obs[t, n, j] = world.obs[n, j]
                for j in range(world.masks.shape[1]):
                    rollout.final_masks[t, n, j] = world.masks[n, j]
            elif world.outcomes[n] == TRUNCATED:
                apply(mlp, mlp.critic, world.obs[n : n + 1], levels, rollout.final_values[t, n : n + 1])
        for n in range(count if ended and infos.size else 0):
            for j in range(infos.shape[1]):
                infos[finished, j] = world.infos[n, j]
            finished += world.outcomes[n] != RUNNING
        if ended:
            restart(world, True)
    return finished


class NativeCollector(Collector):
    envs: NativeEnvs

    def play(self, start: int) -> list[Metrics]:
        if (finished := self.envs.run(self._play, start)) < 0:
            raise DivergedError(NOT_FINITE)
        return self.envs.metrics(self._infos[:finished]) if finished else []

    @functools.cached_property
    def _infos(self) -> Array:
        return np.zeros((self.rollout.rewards.size, self.envs.world.infos.shape[1]))

    @functools.cached_property
    def _play(self) -> Callable[[int], int]:
        mlp, buffers = self.policy.mlp.mlp, (self.outputs, self.controls, self._infos)
        parts = (mlp, self.heads, self.envs.world, self.rollout, self.keys, workspace(mlp), *buffers)
        return functools.partial(steady(_play), *parts)
