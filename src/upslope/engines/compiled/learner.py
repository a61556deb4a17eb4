"""The gradient of the actor-critic loss, derived by hand."""

from __future__ import annotations

import contextlib
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from upslope.interfaces import Array, Batch, Metrics, Objective
from upslope.jit import handoff, threads
from upslope.jit.compiling import helper, inline, kernel, steady
from upslope.kernels.distributions import HALF_LOG_TAU, Heads, apply_mask, log_sum_exp
from upslope.kernels.mlp import CHUNK, Mlp, aligned, backward, forward, normalize_row, transpose, workspace
from upslope.policy.policy import Policy

ACTOR, CRITIC = 0, 1
LOSSES = ("policy_loss", "entropy", "approx_kl", "clip_fraction", "value_loss")
# Rows times weights that repay a second thread: if calls come in a burst, and if it must be woken for each.
_SHARED_WORK, _WAKING_WORK, _BURST_SECONDS = 3e5, 4e6, 1e-4


class Buffers(NamedTuple):
    """Actor and critic write to separate parts of these, so they can run side by side."""

    grad: Array
    log_std_grad: Array  # a view into `grad`
    transposed: Array
    levels: Array  # (2, layers + 2, ...): each tower's levels, and a spare
    losses: Array


@inline
def _surrogate(log_prob: float, old: float, advantage: float, clip: float) -> tuple[float, float, float, bool]:
    """One sample's policy loss, its derivative by `log_prob`, a KL estimate, and whether it is out of range."""
    ratio = math.exp(log_prob - old)
    kl = ratio - 1 - (log_prob - old)
    if clip < 0:
        return -log_prob * advantage, -advantage, kl, False
    clipped = min(max(ratio, 1 - clip), 1 + clip)
    if clipped * advantage < ratio * advantage:
        return -clipped * advantage, 0.0, kl, True
    return -ratio * advantage, -ratio * advantage, kl, clipped != ratio


@helper
def _actor_delta(
    heads: Heads,
    batch: Batch,
    rows: Array,
    objective: Objective,
    affine: tuple[float, float, float],
    outputs: Array,
    buffers: Buffers,
) -> None:
    """Replace the actor's outputs by the derivative of `policy_loss - ent_coef * entropy` by them."""
    shift, scale, weight = affine
    width, choices = len(outputs) // len(rows), len(heads.sizes)
    bonus, inverse_std = weight * objective.ent_coef, buffers.levels[ACTOR, -1]
    for i in range(len(heads.log_std)):
        inverse_std[i] = math.exp(-heads.log_std[i])
    for r in range(len(rows)):
        row, out = rows[r], outputs[r * width : (r + 1) * width]
        apply_mask(out, batch.masks[row])
        # The log-probability of the action, leaving log-probabilities and z-scores in `out`.
        at, log_prob, entropy = 0, 0.0, 0.0
        for part in range(choices):
            logits = out[at : at + heads.sizes[part]]
            log_total = log_sum_exp(logits)
            log_prob += logits[int(batch.actions[row, part])] - log_total
            for j in range(len(logits)):
                logits[j] -= log_total
            at += len(logits)
        for i in range(len(heads.log_std)):
            z = out[at + i] = (batch.actions[row, choices + i] - out[at + i]) * inverse_std[i]
            log_prob -= 0.5 * z * z + heads.log_std[i] + HALF_LOG_TAU

        advantage = (batch.advantages[row] - shift) * scale
        loss, slope, kl, clipped = _surrogate(log_prob, batch.log_probs[row], advantage, objective.clip_range)
        slope *= weight

        at, probs = 0, inverse_std[len(heads.log_std) :]
        for part in range(choices):
            log_p, own = out[at : at + heads.sizes[part]], 0.0
            for j in range(len(log_p)):
                probs[j] = math.exp(log_p[j])
                log_p[j] = log_p[j] if probs[j] > 0 else 0  # 0 * log 0 = 0
                own -= probs[j] * log_p[j]
            for j in range(len(log_p)):
                taken = j == batch.actions[row, part]
                log_p[j] = slope * (taken - probs[j]) + bonus * probs[j] * (log_p[j] + own)
            entropy += own
            at += len(log_p)
        for i in range(len(heads.log_std)):
            z = out[at + i]
            out[at + i] = slope * z * inverse_std[i]
            buffers.log_std_grad[i] += slope * (z * z - 1) - bonus
            entropy += heads.log_std[i] + HALF_LOG_TAU + 0.5

        buffers.losses[0] += loss
        buffers.losses[1] += entropy
        buffers.losses[2] += kl
        buffers.losses[3] += clipped


@inline
def _critic_delta(targets: Array, rows: Array, weight: float, values: Array) -> float:
    """Replace the values by the derivative of `weight * 0.5 * (V - target)^2`, and give the unweighted sum."""
    loss = 0.0
    for r in range(len(rows)):
        error = values[r] - targets[rows[r]]
        loss += 0.5 * error * error
        values[r] = weight * error
    return loss


@inline
def _standardizer(advantages: Array, rows: Array) -> tuple[float, float]:
    mean = spread = 0.0
    for row in rows:
        mean += advantages[row]
    mean /= len(rows)
    for row in rows:
        spread += (advantages[row] - mean) * (advantages[row] - mean)
    return mean, 1 / (math.sqrt(spread / (len(rows) - 1)) + 1e-8)


@helper
def _tower_gradient(work: tuple[Mlp, Heads, Batch, Array, Objective, Buffers], side: int) -> None:
    """Fill one tower's part of the gradient, and its parts of LOSSES as means over the rows."""
    mlp, heads, batch, rows, objective, buffers = work
    weight, width = 1.0 if objective.summed else 1 / len(rows), batch.obs.shape[1]
    tower = mlp.actor if side == ACTOR else mlp.critic
    levels, spare = buffers.levels[side], buffers.levels[side, -1]
    losses = buffers.losses[:-1] if side == ACTOR else buffers.losses[-1:]
    shift, scale = 0.0, 1.0
    for i in range(len(losses)):
        losses[i] = 0
    if side == ACTOR:
        for i in range(len(buffers.log_std_grad)):
            buffers.log_std_grad[i] = 0
        if objective.normalize_advantage and len(rows) > 1:
            shift, scale = _standardizer(batch.advantages, rows)

    transpose(mlp.weights, tower, buffers.transposed)
    for top in range(0, len(rows), CHUNK):
        chunk = rows[top : top + CHUNK]
        for r in range(len(chunk)):
            normalize_row(mlp.norm, batch.obs[chunk[r]], levels[0, r * width :])
        forward(mlp.weights, tower, mlp.relu, levels, len(chunk))
        outputs = levels[len(tower), : len(chunk) * tower[-1, 2]]
        if side == ACTOR:
            _actor_delta(heads, batch, chunk, objective, (shift, scale, weight), outputs, buffers)
        else:
            losses[0] += _critic_delta(batch.targets, chunk, weight * objective.vf_coef, outputs)
        backward(buffers.transposed, tower, mlp.relu, levels, spare, len(chunk), top > 0, buffers.grad)
    for i in range(len(losses)):
        losses[i] /= len(rows)


@kernel
def _gradient(work: tuple[Mlp, Heads, Batch, Array, Objective, Buffers], desk: Array, as_partner: bool) -> None:
    """Both towers. A second thread that calls this `as_partner` takes the critic of the calls that follow."""
    if as_partner:
        address = handoff.take(desk)
        while address:
            _tower_gradient(handoff.work_at(address, work), CRITIC)
            handoff.finish(desk)
            address = handoff.take(desk)
    else:
        address = handoff.address_of(work)
        handoff.offer(desk, address)
        _tower_gradient(work, ACTOR)
        if not handoff.done_by_partner(desk, address):
            _tower_gradient(work, CRITIC)


class CompiledLearner:
    def __init__(self, policy: Policy) -> None:
        network = policy.perceptron
        self._mlp, self._heads, size = network.mlp, policy.heads, len(policy.weights)
        grad, (depth, width) = aligned(size), workspace(network.mlp).shape
        self._buffers = Buffers(
            grad,
            grad[network.log_std_span],
            aligned(size),
            aligned(2, depth + 1, width),
            np.zeros(len(LOSSES)),
        )
        self._gradient, self._desk = steady(_gradient), aligned(16).view(np.int64)  # a cache line to itself
        self._weights = size if handoff.AVAILABLE and threads.count() > 1 else 0
        self._thread = ThreadPoolExecutor(1, "upslope-critic")  # it could hold the shared pool for a whole run
        self._partner: Future[None] | None = None
        self._ended = 0.0

    def gradient(self, batch: Batch, rows: Array, objective: Objective) -> tuple[Array, Metrics]:
        work, size = (self._mlp, self._heads, batch, rows, objective, self._buffers), len(rows) * self._weights
        shared = size > (_SHARED_WORK if time.perf_counter() - self._ended < _BURST_SECONDS else _WAKING_WORK)
        if shared and (self._partner is None or self._partner.done()):
            with contextlib.suppress(RuntimeError):  # no thread starts once the main one has returned
                self._partner = self._thread.submit(self._gradient, work, self._desk, True)
        self._gradient(work, self._desk, False)
        self._ended = time.perf_counter()
        return self._buffers.grad, dict(zip(LOSSES, self._buffers.losses.tolist(), strict=True))
