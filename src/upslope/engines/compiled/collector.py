"""A whole rollout of a native environment in one kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable

from upslope.engines.collector import NOT_FINITE, Collector
from upslope.envs.native.world import NativeEnvs, World, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import TRUNCATED, Array, Metrics, Rollout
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
    start: int,
) -> bool:
    count, features = world.obs.shape
    for t in range(len(rollout.obs)):
        for n in range(count):
            for j in range(features):
                rollout.obs[t, n, j] = world.obs[n, j]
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
            return False
        ended = step(world, controls)
        for n in range(count):
            rollout.rewards[t, n], rollout.outcomes[t, n] = world.rewards[n], world.outcomes[n]
            if world.outcomes[n] == TRUNCATED:
                apply(mlp, mlp.critic, world.obs[n : n + 1], levels, rollout.final_values[t, n : n + 1])
        if ended:
            restart(world, True)
    return True


class NativeCollector(Collector):
    envs: NativeEnvs

    def play(self, start: int) -> list[Metrics]:
        if not self.envs.run(self._play, start):
            raise DivergedError(NOT_FINITE)
        return []

    @functools.cached_property
    def _play(self) -> Callable[[int], bool]:
        mlp, buffers = self.policy.perceptron.mlp, (self.outputs, self.controls)
        parts = (mlp, self.policy.heads, self.envs.world, self.rollout, self.keys, workspace(mlp), *buffers)
        return functools.partial(steady(_play), *parts)
