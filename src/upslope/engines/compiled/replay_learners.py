"""The compiled learners of DQN and SAC: the memory that their gradients work in, and their target networks."""

from __future__ import annotations

import numpy as np

from upslope.engines.compiled.losses import dqn, sac
from upslope.engines.compiled.split_gradient import SplitGradient, blank_sums
from upslope.interfaces import Q_VALUES, SQUASHED, Array, Metrics, State
from upslope.jit.compiling import f32, kernel, use_widest_vectors
from upslope.kernels.mlp import CHUNK, aligned
from upslope.kernels.replay import Transitions
from upslope.optim.flat import Optimizer
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings


@kernel
def _blend(target: Array, live: Array, tau: float) -> None:
    use_widest_vectors()
    for i in range(len(target)):
        target[i] = f32(1 - tau) * target[i] + f32(tau) * live[i]


def _levels(*towers: Array) -> Array:
    """For each half, the levels of a pass through any of the towers."""
    return aligned(2, len(towers[0]) + 1, CHUNK * int(np.vstack(towers)[:, 1:].max()))


class _Learner:
    """`live` are the weights that the target network follows."""

    def __init__(self, policy: PolicyCore, live: Array) -> None:
        self._mlp, self._live, self._target = policy.mlp.mlp, live, aligned(len(live))
        self._target[:] = live
        self._batch: Transitions | None = None

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return Optimizer(settings, self._mlp.weights, total_steps)

    def load(self, batch: Transitions) -> None:
        if batch is not self._batch:  # the buffer refills one batch, so its memory is laid out once
            self._batch = batch
            self._prepare(batch, len(batch.returns))

    def _prepare(self, batch: Transitions, rows: int) -> None:
        raise NotImplementedError

    def follow(self, tau: float) -> None:
        _blend(self._target, self._live, tau)

    def settle(self) -> None:
        pass

    def state(self) -> State:
        return {"target": self._target}

    def restore(self, state: State) -> None:
        self._target[:] = state["target"]


class CompiledQLearner(_Learner):
    def __init__(self, policy: PolicyCore) -> None:
        super().__init__(policy, policy.weights)

    def _prepare(self, batch: Transitions, rows: int) -> None:
        size, levels = len(self._live), _levels(self._mlp.actor)
        sums, halves = blank_sums(size, rows, size), SplitGradient(rows * size)
        scratch = aligned(size), levels, aligned(2, levels.shape[2]), np.zeros(rows), np.ones(1, np.float32)
        self._run = halves.prepared(dqn.Work(self._mlp, self._target, batch, sums, *scratch))
        self._grad, self._losses = sums.grads[0, :size], sums.losses[0, :2]

    def gradient(self, key: int) -> tuple[Array, Metrics]:
        self._run()
        return self._grad, dict(zip(dqn.LOSSES, self._losses.tolist(), strict=True))


class CompiledSoftLearner(_Learner):
    def __init__(self, policy: PolicyCore) -> None:
        assert policy.critics
        super().__init__(policy, policy.critics.weights)
        self._towers = policy.critics.towers

    def _prepare(self, batch: Transitions, rows: int) -> None:
        actor, critics, continuous = len(self._mlp.weights), len(self._live), batch.actions.shape[1]
        actor_levels, critic_levels = (_levels(self._mlp.actor, self._towers[0]) for _ in range(2))
        scratch = sac.Scratch(
            actor=actor_levels,
            critic=critic_levels,
            upstream=aligned(2, actor_levels.shape[2]),
            log_probs=aligned(2, CHUNK),
            values=aligned(2, 2, CHUNK),
            spreads=aligned(2, CHUNK * continuous),
            slopes=aligned(2, 2, CHUNK * continuous),
            one=np.ones(1, np.float32),
        )
        self._alpha, self._noise = np.zeros(1), np.zeros((rows, continuous), np.float32)
        halves, networks = SplitGradient(rows * (actor + critics)), (self._mlp, self._towers, self._live, self._target)
        memory, self._parts = (aligned(actor), aligned(critics), scratch), []
        for for_actor, size in (False, critics), (True, actor):
            sums = blank_sums(size, rows, actor + critics)
            work = sac.Work(for_actor, self._alpha, self._noise, *networks, batch, sums, *memory)
            self._parts.append((halves.prepared(work), sums.grads[0, :size], sums.losses[0, :2]))

    def critic_optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return Optimizer(settings, self._live, total_steps)

    def critic_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        return self._gradient(False, noise, alpha, sac.CRITIC_LOSSES)

    def actor_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        return self._gradient(True, noise, alpha, sac.ACTOR_LOSSES)

    def _gradient(self, for_actor: bool, noise: Array, alpha: float, names: tuple[str, ...]) -> tuple[Array, Metrics]:
        (run, grad, losses), self._alpha[0], self._noise[...] = self._parts[for_actor], alpha, noise
        run()
        return grad, dict(zip(names, losses.tolist(), strict=True))


LEARNERS = {Q_VALUES: CompiledQLearner, SQUASHED: CompiledSoftLearner}
