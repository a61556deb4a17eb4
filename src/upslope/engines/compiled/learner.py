"""The gradient of an actor-critic loss: each tower forward, its loss, and backward."""

from __future__ import annotations

import collections
import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from upslope.engines.compiled.gradient_thread import GradientThread
from upslope.engines.compiled.losses.actor_critic import ACTOR_LOSSES, Scratch, actor_delta, critic_delta, standardizer
from upslope.interfaces import Array, Batch, Metrics, Sequences
from upslope.jit import handoff
from upslope.jit.compiling import helper, kernel, steady
from upslope.kernels import gru
from upslope.kernels.distributions import Heads
from upslope.kernels.mlp import (
    CHUNK,
    Mlp,
    aligned,
    backward,
    forward,
    input_gradient,
    normalize_row,
    transpose,
    workspace,
)
from upslope.kernels.sequences import pack
from upslope.objectives import Objective
from upslope.optim.flat import Optimizer
from upslope.policy.core import PolicyCore
from upslope.policy.networks.gru import GruNetwork
from upslope.settings.common import Settings

ACTOR, CRITIC = 0, 1
LOSSES = (*ACTOR_LOSSES, "value_loss")


class Buffers(NamedTuple):
    """Actor and critic write to separate parts of these, so they can run side by side."""

    grad: Array
    transposed: Array
    levels: Array  # each tower's
    upstream: Array  # each tower's
    one: Array
    losses: Array
    scratch: Scratch  # its gradient and losses are views into those above


class Unrolling(NamedTuple):
    """What a recurrent network's gradient needs beside. Its rows are packed: see kernels.sequences."""

    hidden_states: Array
    counts: Array
    tapes: tuple[gru.Tape, ...]  # each tower's


Work: TypeAlias = tuple[Mlp, Heads, Batch, Array, Objective, Buffers, Unrolling | None]


@helper
def _tower_gradient(
    side: int,
    mlp: Mlp,
    heads: Heads,
    batch: Batch,
    rows: Array,
    objective: Objective,
    buffers: Buffers,
    unrolling: Unrolling | None,
) -> None:
    """Fill one tower's part of the gradient, and its parts of LOSSES as means over the rows."""
    weight, width = 1.0 if objective.summed else 1 / len(rows), batch.obs.shape[1]
    tower = mlp.actor if side == ACTOR else mlp.critic
    levels, upstream = buffers.levels[side], buffers.upstream[side]
    losses = buffers.losses[:-1] if side == ACTOR else buffers.losses[-1:]
    shift, scale = 0.0, 1.0
    for i in range(len(losses)):
        losses[i] = 0
    if side == ACTOR:
        for i in range(len(buffers.scratch.log_std_grad)):
            buffers.scratch.log_std_grad[i] = 0
        if objective.normalize_advantage and len(rows) > 1:
            shift, scale = standardizer(batch.advantages, rows)

    recurrent = tower[0, 1] - width
    transpose(mlp.weights, tower, buffers.transposed, recurrent)
    if unrolling is not None:
        tape = unrolling.tapes[side]
        gru.unroll(mlp, tape, batch.obs, unrolling.hidden_states, rows, unrolling.counts)
    for top in range(0, len(rows), CHUNK):
        chunk = rows[top : top + CHUNK]
        if unrolling is None:
            for r in range(len(chunk)):
                normalize_row(mlp.norm, batch.obs[chunk[r]], levels[0, r * width :])
        else:
            gru.join(tape, top, len(chunk), levels[0])
        forward(mlp.weights, tower, mlp.relu, levels, len(chunk))
        outputs = levels[len(tower), : len(chunk) * tower[-1, 2]]
        if side == ACTOR:
            actor_delta(heads, batch, chunk, objective, (shift, scale, weight), outputs, buffers.scratch)
        else:
            losses[0] += critic_delta(batch.targets, chunk, weight * objective.vf_coef, outputs)
        backward(buffers.transposed, tower, mlp.relu, levels, upstream, buffers.one, len(chunk), top > 0, buffers.grad)
        if unrolling is not None:
            input_gradient(buffers.transposed, tower, levels, len(chunk), recurrent, tape.deltas[top * recurrent :])
    if unrolling is not None:
        transpose(mlp.weights, tape.cell, buffers.transposed, 0)
        gru.backward(buffers.transposed, tape, unrolling.counts, len(rows), buffers.one, buffers.grad)
    for i in range(len(losses)):
        losses[i] /= len(rows)


@kernel
def _gradient(work: Work, desk: Array, as_partner: bool) -> None:
    """Both towers. A second thread that calls this `as_partner` takes the critic of the calls that follow."""
    if as_partner:
        address = handoff.take(desk)
        while address:
            _tower_gradient(CRITIC, *handoff.work_at(address, work))
            handoff.finish(desk)
            address = handoff.take(desk)
    else:
        address = handoff.address_of(work)
        handoff.offer(desk, address)
        _tower_gradient(ACTOR, *work)
        if not handoff.done_by_partner(desk, address):
            _tower_gradient(CRITIC, *work)


class CompiledLearner:
    def __init__(self, policy: PolicyCore) -> None:
        network = self._network = policy.mlp
        self._mlp, self._heads, size = network.mlp, policy.heads, len(policy.weights)
        grad, (depth, width) = aligned(size), workspace(network.mlp).shape
        losses, actions = np.zeros(len(LOSSES)), policy.actions
        direct, scores = aligned(2, actions.n_outputs, CHUNK)
        columns = direct, scores, np.zeros(CHUNK), aligned(4, CHUNK)
        scratch = Scratch(grad[network.log_std_span], losses[:-1], actions.raw_bounds(), *columns)
        levels, upstream = aligned(2, depth, width), aligned(2, width)
        self._buffers = Buffers(grad, aligned(size), levels, upstream, np.ones(1, np.float32), losses, scratch)
        self._kernels: dict[type, Any] = collections.defaultdict(lambda: steady(_gradient))  # by the objective's class
        self._partner, self._size = GradientThread(waking=4e6, burst=1e-4), size
        self._tapes: tuple[gru.Tape, ...] = ()

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return Optimizer(settings, self._mlp.weights, total_steps)

    def load(self, batch: Batch, sequences: Sequences | None = None) -> None:
        self._batch, self._sequences = batch, sequences

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Array, Metrics]:
        rows, unrolling = self._packed(rows, self._sequences) if self._sequences else (rows, None)
        work = self._mlp, self._heads, self._batch, rows, objective, self._buffers, unrolling
        gradient = functools.partial(self._kernels[type(objective)], work, self._partner.desk)
        self._partner.run(gradient, len(rows) * self._size)
        return self._buffers.grad, dict(zip(LOSSES, self._buffers.losses.tolist(), strict=True))

    def _packed(self, rows: Array, sequences: Sequences) -> tuple[Array, Unrolling]:
        assert isinstance(self._network, GruNetwork)
        if not self._tapes or len(self._tapes[0].states) < len(rows) * self._network.recurrent:
            self._tapes = self._network.tapes(len(rows))
        rows, counts = pack(rows, sequences.previous)
        return rows, Unrolling(sequences.hidden_states, counts, self._tapes)
