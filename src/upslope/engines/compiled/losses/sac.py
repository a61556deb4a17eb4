"""The gradients of soft actor-critic's two losses, derived by hand."""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.engines.compiled.split_gradient import TRANSPOSE, Sums, span
from upslope.interfaces import Array
from upslope.jit.compiling import helper
from upslope.kernels.distributions import HALF_LOG_TAU, LOG_STD_RANGE
from upslope.kernels.elementary import clip
from upslope.kernels.matmul import FROM_ZERO, matmul
from upslope.kernels.mlp import (
    CHUNK,
    Mlp,
    backward,
    forward,
    input_gradient,
    normalize_row,
    through_activation,
    transpose,
)
from upslope.kernels.replay import Transitions

CRITIC_LOSSES, ACTOR_LOSSES = ("value_loss", "q_value"), ("policy_loss", "entropy")
_LOG_TWO = math.log(2)
_LEAST, _MOST = LOG_STD_RANGE


class Scratch(NamedTuple):
    """Each has a part for each half, of CHUNK rows."""

    actor: Array  # levels
    critic: Array  # levels
    upstream: Array
    log_probs: Array
    values: Array  # (halves, 2, CHUNK)
    spreads: Array  # std * noise
    slopes: Array  # (halves, 2, CHUNK * actions): each critic's derivative by the action
    one: Array


class Work(NamedTuple):
    for_actor: bool  # or for the critics
    alpha: Array  # (1,)
    noise: Array
    mlp: Mlp
    towers: Array  # the two critics'
    critics: Array
    target: Array
    batch: Transitions
    sums: Sums
    actor_transposed: Array
    critics_transposed: Array
    scratch: Scratch


@helper
def _act(work: Work, half: int, obs: Array, noise: Array) -> None:
    """Draw an action for each row, with its log-probability, and lay out the critics' inputs."""
    mlp, scratch, (rows, width), continuous = work.mlp, work.scratch, obs.shape, noise.shape[1]
    levels, inputs = scratch.actor[half], scratch.critic[half, 0]
    for r in range(rows):
        normalize_row(mlp.norm, obs[r], levels[0, r * width :])
        normalize_row(mlp.norm, obs[r], inputs[r * (width + continuous) :])
    forward(mlp.weights, mlp.actor, mlp.relu, levels, rows)
    for r in range(rows):
        outputs, log_prob = levels[len(mlp.actor), 2 * r * continuous :], 0.0
        for i in range(continuous):
            log_std = clip(outputs[continuous + i], _LEAST, _MOST)
            spread = scratch.spreads[half, r * continuous + i] = math.exp(log_std) * noise[r, i]
            u = outputs[i] + spread
            e = math.exp(-2 * abs(u))  # which gives tanh, and log(1 - tanh^2) even where tanh rounds to one
            inputs[r * (width + continuous) + width + i] = math.copysign((1 - e) / (1 + e), u)
            log_prob -= 0.5 * noise[r, i] * noise[r, i] + log_std + HALF_LOG_TAU
            log_prob -= 2 * (_LOG_TWO - abs(u) - math.log(1 + e))
        scratch.log_probs[half, r] = log_prob


@helper
def _critic_gradient(work: Work, half: int, top: int, rows: int, add: bool) -> None:
    batch, scratch, relu, (size, width) = work.batch, work.scratch, work.mlp.relu, work.batch.obs.shape
    levels, losses, continuous = scratch.critic[half], work.sums.losses[half], work.noise.shape[1]
    values, y, alpha = levels[work.towers.shape[1]], scratch.values[half, 0], work.alpha[0]
    _act(work, half, batch.next_obs[top : top + rows], work.noise[top : top + rows])
    for k in range(2):
        forward(work.target, work.towers[k], relu, levels, rows)
        for r in range(rows):
            y[r] = y[r] if k and y[r] < values[r] else values[r]
    for r in range(rows):
        y[r] = batch.returns[top + r] + batch.discounts[top + r] * (y[r] - alpha * scratch.log_probs[half, r])
        normalize_row(work.mlp.norm, batch.obs[top + r], levels[0, r * (width + continuous) :])
        for i in range(continuous):
            levels[0, r * (width + continuous) + width + i] = batch.actions[top + r, i]
    for k in range(2):
        forward(work.critics, work.towers[k], relu, levels, rows)
        for r in range(rows):
            error = values[r] - y[r]
            losses[0] += 0.25 * error * error / size
            losses[1] += 0.5 * values[r] / size
            values[r] = error / size
        upstream, grad = scratch.upstream[half], work.sums.grads[half]
        backward(work.critics_transposed, work.towers[k], relu, levels, upstream, scratch.one, rows, add, grad)


@helper
def _value_and_slope(work: Work, half: int, k: int, rows: int) -> None:
    """One critic's values of the actions drawn, and their derivatives by those actions."""
    scratch, tower, transposed = work.scratch, work.towers[k], work.critics_transposed
    levels, upstream = scratch.critic[half], scratch.upstream[half]
    forward(work.critics, tower, work.mlp.relu, levels, rows)
    for r in range(rows):
        scratch.values[half, k, r], levels[len(tower), r] = levels[len(tower), r], 1
    for i in range(len(tower) - 1, 0, -1):  # `backward`, less the weights' own gradient
        offset, n_in, n_out = tower[i, 0], tower[i, 1], tower[i, 2]
        matmul(upstream, levels[i + 1], transposed[offset:], upstream, rows, n_in, n_out, n_out, 1, FROM_ZERO)
        through_activation(levels[i, : rows * n_in], upstream, work.mlp.relu)
    input_gradient(transposed, tower, levels, rows, work.noise.shape[1], scratch.slopes[half, k])


@helper
def _actor_gradient(work: Work, half: int, top: int, rows: int, add: bool) -> None:
    """With u = mean + std * noise and a = tanh(u): d log pi / du = 2a, and da / du = 1 - a^2."""
    mlp, scratch, alpha, (size, width) = work.mlp, work.scratch, work.alpha[0], work.batch.obs.shape
    levels, losses, continuous = scratch.actor[half], work.sums.losses[half], work.noise.shape[1]
    _act(work, half, work.batch.obs[top : top + rows], work.noise[top : top + rows])
    for k in range(2):
        _value_and_slope(work, half, k, rows)
    for r in range(rows):
        lesser = int(scratch.values[half, 1, r] < scratch.values[half, 0, r])
        losses[0] += (alpha * scratch.log_probs[half, r] - scratch.values[half, lesser, r]) / size
        losses[1] -= scratch.log_probs[half, r] / size
        outputs = levels[len(mlp.actor), 2 * r * continuous :]
        for i in range(continuous):
            action = scratch.critic[half, 0, r * (width + continuous) + width + i]
            by_u = 2 * alpha * action - scratch.slopes[half, lesser, r * continuous + i] * (1 - action * action)
            by_log_std = by_u * scratch.spreads[half, r * continuous + i] - alpha
            outputs[i] = by_u / size
            outputs[continuous + i] = by_log_std / size if _LEAST <= outputs[continuous + i] <= _MOST else 0
    upstream, grad = scratch.upstream[half], work.sums.grads[half]
    backward(work.actor_transposed, mlp.actor, mlp.relu, levels, upstream, scratch.one, rows, add, grad)


@helper
def share(work: Work, stage: int, half: int) -> None:
    if stage == TRANSPOSE:
        first, end = span(work.sums, half, 2)
        for k in range(first, end):
            transpose(work.critics, work.towers[k], work.critics_transposed, work.noise.shape[1] * work.for_actor)
        if work.for_actor and half == 0:
            transpose(work.mlp.weights, work.mlp.actor, work.actor_transposed, 0)
        return
    first, end = span(work.sums, half, len(work.noise))
    work.sums.losses[half, 0] = work.sums.losses[half, 1] = 0
    for top in range(first, end, CHUNK):
        if work.for_actor:
            _actor_gradient(work, half, top, min(CHUNK, end - top), top > first)
        else:
            _critic_gradient(work, half, top, min(CHUNK, end - top), top > first)
