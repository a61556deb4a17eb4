"""A whole rollout of a native environment in one kernel."""

from __future__ import annotations

from upslope.engines.collector import NOT_FINITE, Collector
from upslope.envs.native.world import NativeEnvs, World, restart, step
from upslope.errors import DivergedError
from upslope.interfaces import TRUNCATED, Array, Metrics, Rollout
from upslope.kernels.distributions import Heads, sample
from upslope.kernels.jit import kernel
from upslope.kernels.mlp import Mlp, apply


@kernel
def _play(
    mlp: Mlp,
    heads: Heads,
    world: World,
    rollout: Rollout,
    keys: Array,
    start: int,
    levels: Array,
    outputs: Array,
    controls: Array,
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
        network, envs = self.policy.perceptron, self.envs
        models, buffers = (network.mlp, self.policy.heads), (network.levels(), self.outputs, self.controls)
        if not envs.run(_play, *models, envs.world, self.rollout, self.keys, start, *buffers):
            raise DivergedError(NOT_FINITE)
        return []
