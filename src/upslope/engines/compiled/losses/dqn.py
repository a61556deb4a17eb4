"""The gradient of double Q-learning's loss, derived by hand."""

from __future__ import annotations

import math
from typing import NamedTuple

from upslope.engines.compiled.split_gradient import TRANSPOSE, Sums, span
from upslope.interfaces import Array
from upslope.jit.compiling import helper, inline
from upslope.kernels.mlp import CHUNK, Mlp, backward, forward, normalize_row, transpose
from upslope.kernels.replay import Transitions

LOSSES = ("value_loss", "q_value")


class Work(NamedTuple):
    mlp: Mlp
    target: Array
    batch: Transitions
    sums: Sums
    transposed: Array
    levels: Array  # each half's
    upstream: Array  # each half's
    targets: Array  # each row's y, and before that the next action
    one: Array


@inline
def _best_legal(values: Array, mask: Array) -> int:
    best, most = 0, -math.inf
    for j in range(len(mask)):
        if mask[j] and values[j] > most:
            best, most = j, values[j]
    return best


@helper
def share(work: Work, stage: int, half: int) -> None:
    mlp, batch, tower = work.mlp, work.batch, work.mlp.actor
    if stage == TRANSPOSE:
        if half == 0:
            transpose(mlp.weights, tower, work.transposed, 0)
        return
    levels, grad, losses = work.levels[half], work.sums.grads[half], work.sums.losses[half]
    (size, width), options, values = batch.obs.shape, tower[-1, 2], levels[len(tower)]
    first, end = span(work.sums, half, size)
    losses[0] = losses[1] = 0
    for top in range(first, end, CHUNK):
        rows, y = min(CHUNK, end - top), work.targets[top:]
        for r in range(rows):
            normalize_row(mlp.norm, batch.next_obs[top + r], levels[0, r * width :])
        forward(mlp.weights, tower, mlp.relu, levels, rows)
        for r in range(rows):
            y[r] = _best_legal(values[r * options :], batch.next_masks[top + r])
        forward(work.target, tower, mlp.relu, levels, rows)
        for r in range(rows):
            y[r] = batch.returns[top + r] + batch.discounts[top + r] * values[r * options + int(y[r])]

        for r in range(rows):
            normalize_row(mlp.norm, batch.obs[top + r], levels[0, r * width :])
        forward(mlp.weights, tower, mlp.relu, levels, rows)
        for r in range(rows):
            taken = r * options + int(batch.actions[top + r, 0])
            error = values[taken] - y[r]
            losses[0] += 0.5 * error * error / size
            losses[1] += values[taken] / size
            for j in range(r * options, (r + 1) * options):
                values[j] = 0
            values[taken] = error / size
        backward(work.transposed, tower, mlp.relu, levels, work.upstream[half], work.one, rows, top > first, grad)
