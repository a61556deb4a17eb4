"""Any environments, as a policy plays them that looks back or has a rate limit."""

from __future__ import annotations

import numpy as np

from upslope.interfaces import TERMINATED, Array, Envs, Metrics
from upslope.jit.compiling import steady
from upslope.kernels import rate_limit, stacking
from upslope.policy.core import PolicyCore


class MemoryEnvs:
    """`step` limits the controls in place, and the stack then holds them as they were sent."""

    def __init__(self, envs: Envs, stack: stacking.Stack | None, limiter: rate_limit.Limiter | None) -> None:
        self.inner, self.stack, self.limiter = envs, stack, limiter
        self.obs, self.replayable, self.gauges = stack.rows if stack else envs.obs, envs.replayable, envs.gauges
        self._outcomes = np.zeros(len(self.obs), np.int8)
        self._begin, self._advance = steady(stacking.begin), steady(stacking.advance)
        self._settle, self._limit = steady(rate_limit.settle), steady(rate_limit.limit)

    @property
    def masks(self) -> Array:
        return self.inner.masks

    @property
    def infos(self) -> list[Metrics]:
        return self.inner.infos

    def reset(self, episodes: list[int]) -> None:
        self.inner.reset(episodes)
        self._outcomes[:] = TERMINATED
        self._forget()

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        if self.limiter:
            self._limit(self.limiter, controls)
        if ended := self.inner.step(controls, rewards, outcomes):
            self._outcomes[:] = outcomes
        if self.stack:
            self._advance(self.stack, self.inner.obs, controls)
        return ended

    def restart(self) -> None:
        self.inner.restart()
        self._forget()

    def single(self, index: int) -> MemoryEnvs:
        stack = self.stack and self.stack._replace(rows=self.obs[index : index + 1])
        limiter = self.limiter and self.limiter._replace(last=self.limiter.last[index : index + 1])
        return MemoryEnvs(self.inner.single(index), stack, limiter)

    def close(self) -> None:
        self.inner.close()

    def _forget(self) -> None:
        if self.stack:
            self._begin(self.stack, self.inner.obs, self._outcomes)
        if self.limiter:
            self._settle(self.limiter, self._outcomes)


def seen_by(policy: PolicyCore, envs: Envs) -> Envs:
    """`envs`, with the rows that the policy's network takes as their observations, and under its rate limit."""
    count = len(envs.obs)
    stack, limiter = policy.stack(count) if policy.frame_stack else None, policy.limiter(count)
    return MemoryEnvs(envs, stack, limiter) if stack or limiter else envs


def bare(envs: Envs) -> Envs:
    """What `seen_by` was given."""
    return envs.inner if isinstance(envs, MemoryEnvs) else envs
