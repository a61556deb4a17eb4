"""Any environments, as a policy that looks back sees them."""

from __future__ import annotations

import numpy as np

from upslope.interfaces import TERMINATED, Array, Envs, Metrics
from upslope.jit.compiling import steady
from upslope.kernels import stacking
from upslope.policy.core import PolicyCore


class StackedEnvs:
    def __init__(self, envs: Envs, stack: stacking.Stack) -> None:
        self._envs, self._stack = envs, stack
        self.obs, self.replayable, self.gauges = stack.rows, envs.replayable, envs.gauges
        self._outcomes = np.zeros(len(self.obs), np.int8)
        self._begin, self._advance = steady(stacking.begin), steady(stacking.advance)

    @property
    def masks(self) -> Array:
        return self._envs.masks

    @property
    def infos(self) -> list[Metrics]:
        return self._envs.infos

    def reset(self, episodes: list[int]) -> None:
        self._envs.reset(episodes)
        self._outcomes[:] = TERMINATED
        self._begin(self._stack, self._envs.obs, self._outcomes)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        if ended := self._envs.step(controls, rewards, outcomes):
            self._outcomes[:] = outcomes
        self._advance(self._stack, self._envs.obs, controls)
        return ended

    def restart(self) -> None:
        self._envs.restart()
        self._begin(self._stack, self._envs.obs, self._outcomes)

    def single(self, index: int) -> StackedEnvs:
        return StackedEnvs(self._envs.single(index), self._stack._replace(rows=self.obs[index : index + 1]))

    def close(self) -> None:
        self._envs.close()


def seen_by(policy: PolicyCore, envs: Envs) -> Envs:
    """`envs`, with the rows that the policy's network takes as their observations."""
    return StackedEnvs(envs, policy.stack(len(envs.obs))) if policy.frame_stack else envs
