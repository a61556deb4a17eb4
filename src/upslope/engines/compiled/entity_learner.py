"""The gradient of an actor-critic loss for a network over entities. Its actor costs most, so the batch is halved."""

from __future__ import annotations

import collections
from typing import NamedTuple, cast

import numpy as np

from upslope.engines.compiled.learner import LOSSES
from upslope.engines.compiled.losses.actor_critic import Scratch, actor_delta, critic_delta, standardizer
from upslope.engines.compiled.split_gradient import TRANSPOSE, SplitGradient, Sums, span
from upslope.interfaces import Array, Batch, Metrics, Sequences
from upslope.jit.compiling import helper
from upslope.kernels import entities
from upslope.kernels.distributions import Heads
from upslope.kernels.entities import DeepSet, Tape
from upslope.kernels.mlp import CHUNK, aligned
from upslope.objectives import Objective
from upslope.optim.flat import Optimizer
from upslope.policy.core import PolicyCore
from upslope.policy.networks.entities import EntityNetwork
from upslope.settings.common import Settings

_HALVES, _WAKES = 2, 10**6  # the second, as a size that repays a thread where calls come in a burst


class Work(NamedTuple):
    net: DeepSet
    heads: Heads
    batch: Batch
    rows: Array
    objective: Objective
    sums: Sums
    transposed: Array
    tapes: tuple[Tape, ...]  # for each half, as are the rest
    scratches: tuple[Scratch, ...]
    outputs: Array


@helper
def share(work: Work, stage: int, half: int) -> None:
    net, batch, objective = work.net, work.batch, work.objective
    if stage == TRANSPOSE:
        entities.transpose(net, net.critic if half else net.actor, work.transposed)
        return
    tape, scratch, outputs, grad = work.tapes[half], work.scratches[half], work.outputs[half], work.sums.grads[half]
    weight, shift, scale = 1.0 if objective.summed else 1 / len(work.rows), 0.0, 1.0
    if objective.normalize_advantage and len(work.rows) > 1:
        shift, scale = standardizer(batch.advantages, work.rows)
    for i in range(len(grad)):
        grad[i] = 0
    for i in range(len(scratch.losses)):
        scratch.losses[i] = 0

    top, end = span(work.sums, half, len(work.rows))
    while top < end:
        count = entities.gather(net, batch.obs, work.rows[top:end], tape)
        chunk, logits = work.rows[top : top + count], outputs[: count * len(scratch.direct)]
        entities.forward(net, net.actor, tape, count, logits)
        actor_delta(work.heads, batch, chunk, objective, (shift, scale, weight), logits, scratch)
        entities.backward(net, net.actor, work.transposed, tape, count, logits, grad)
        entities.forward(net, net.critic, tape, count, outputs)
        scratch.losses[-1] += critic_delta(batch.targets, chunk, weight * objective.vf_coef, outputs)
        entities.backward(net, net.critic, work.transposed, tape, count, outputs, grad)
        top += count
    for i in range(len(scratch.losses)):
        work.sums.losses[half, i] = scratch.losses[i] / len(work.rows)


class EntityLearner:
    def __init__(self, policy: PolicyCore) -> None:
        network = cast(EntityNetwork, policy.network)
        self._net, self._heads, size, actions = network.net, policy.heads, len(policy.weights), policy.actions
        sums = Sums(aligned(_HALVES, size + -size % 16), aligned(_HALVES, 16))
        scratches = []
        for grad in sums.grads:
            columns = *aligned(2, actions.n_outputs, CHUNK), np.zeros(CHUNK), aligned(4, CHUNK)
            scratches.append(Scratch(grad[network.log_std_span], np.zeros(len(LOSSES)), actions.raw_bounds(), *columns))
        tapes = tuple(entities.blank_tape(network.net) for _ in scratches)
        self._buffers = sums, aligned(size), tapes, tuple(scratches), aligned(_HALVES, CHUNK * actions.n_outputs)
        self._gradients: dict[type, SplitGradient] = collections.defaultdict(lambda: SplitGradient(_WAKES))

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return Optimizer(settings, self._net.weights, total_steps)

    def load(self, batch: Batch, sequences: Sequences | None = None) -> None:
        self._batch = batch

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Array, Metrics]:
        work = Work(self._net, self._heads, self._batch, rows, objective, *self._buffers)
        self._gradients[type(objective)].run(work)
        losses = dict(zip(LOSSES, work.sums.losses[0].tolist(), strict=False))
        return work.sums.grads[0, : len(self._net.weights)], losses
