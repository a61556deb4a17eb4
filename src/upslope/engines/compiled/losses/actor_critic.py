"""What the actor-critic losses share: their derivatives by a network's outputs, derived by hand.

The actor's derivative is `slope * score + direct`: the surrogate's slope by the action's log-probability, that
log-probability's derivative by the output, and what the entropy and the penalties on the mean add. Loops run
along the rows, so that they vectorise.
"""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

import numpy as np

from upslope.interfaces import Array, Batch
from upslope.jit.compiling import chosen_by_first, f32, helper, inline
from upslope.kernels.distributions import HALF_LOG_TAU, Heads
from upslope.kernels.elementary import clip, exp
from upslope.objectives import Objective

ACTOR_LOSSES = ("policy_loss", "entropy", "approx_kl", "clip_fraction")


class Scratch(NamedTuple):
    """What the actor's loss keeps beside the derivative of the outputs."""

    log_std_grad: Array
    losses: Array  # sums, in the order of ACTOR_LOSSES
    bounds: Array
    direct: Array  # (outputs, rows); at first, the outputs themselves
    scores: Array  # (outputs, rows)
    log_probs: Array  # (rows,)
    spare: Array  # (4, rows)


@chosen_by_first
def surrogate(objective: type[Objective]) -> Any:
    """`(objective, log_prob, ratio, advantage)` to one policy loss, its slope by `log_prob`, and if it clipped."""
    return importlib.import_module(f"{__package__}.{objective.name()}").surrogate


@inline
def _categorical(actions: Array, rows: Array, first: int, end: int, bonus: float, scratch: Scratch) -> float:
    """Fill in one choice, whose logits are the outputs from `first` to `end`, and give the sum of its entropies."""
    x, scores, n = scratch.direct[first:end], scratch.scores[first:end], len(rows)
    taken, top, total, mean = scratch.spare[0], scratch.spare[1], scratch.spare[2], scratch.spare[3]
    for r in range(n):
        taken[r], top[r], total[r], mean[r] = actions[rows[r]], -np.inf, 0, 0
    for j in range(len(x)):
        for r in range(n):
            top[r] = x[j, r] if x[j, r] > top[r] else top[r]
    for j in range(len(x)):
        for r in range(n):
            logit = x[j, r] = x[j, r] - top[r]
            odds = scores[j, r] = exp(logit)
            total[r] += odds
            mean[r] += odds * logit if odds > 0 else f32(0)  # 0 * log 0 = 0
    entropy = 0.0
    for r in range(n):
        log_total = math.log(total[r])
        scratch.log_probs[r] += x[int(taken[r]), r] - log_total
        mean[r] /= total[r]
        entropy += log_total - mean[r]
    for j in range(len(x)):
        for r in range(n):
            p = scores[j, r] / total[r]
            x[j, r] = f32(bonus) * p * (x[j, r] - mean[r]) if p > 0 else f32(0)
            scores[j, r] = f32(taken[r] == f32(j)) - p
    return entropy


@helper
def actor_delta(
    heads: Heads,
    batch: Batch,
    rows: Array,
    objective: Objective,
    affine: tuple[float, float, float],
    outputs: Array,
    scratch: Scratch,
) -> None:
    """Replace the actor's outputs by the derivative of its terms in the loss by them."""
    shift, scale, weight = affine
    n, width, choices = len(rows), len(outputs) // len(rows), len(heads.sizes)
    direct, scores, log_probs, slopes = scratch.direct, scratch.scores, scratch.log_probs, scratch.spare[0]
    bonus, stiffness, pull = weight * objective.ent_coef, weight * objective.bound_coef, weight * objective.mean_coef
    for r in range(n):
        log_probs[r] = 0
    for j in range(width):
        for r in range(n):
            direct[j, r] = outputs[r * width + j]
    for j in range(batch.masks.shape[1]):
        for r in range(n):
            direct[j, r] = direct[j, r] if batch.masks[rows[r], j] else -np.inf

    at, entropy = 0, 0.0
    for part in range(choices):
        entropy += _categorical(batch.actions[:, part], rows, at, at + heads.sizes[part], bonus, scratch)
        at += heads.sizes[part]
    for i in range(len(heads.log_std)):
        log_std, low, high = heads.log_std[i], scratch.bounds[0, i], scratch.bounds[1, i]
        inverse_std = math.exp(-log_std)
        for r in range(n):
            mean = direct[at + i, r]
            z = (batch.actions[rows[r], choices + i] - mean) * inverse_std
            log_probs[r] -= 0.5 * z * z + log_std + HALF_LOG_TAU
            scores[at + i, r] = z * inverse_std
            direct[at + i, r] = stiffness * (mean - clip(mean, low, high)) + pull * mean
        entropy += n * (log_std + HALF_LOG_TAU + 0.5)

    scratch.losses[1] += entropy
    for r in range(n):
        log_ratio = log_probs[r] - batch.log_probs[rows[r]]
        ratio = math.exp(log_ratio)
        loss, slope, clipped = surrogate(objective, log_probs[r], ratio, (batch.advantages[rows[r]] - shift) * scale)
        slopes[r] = weight * slope
        scratch.losses[0] += loss
        scratch.losses[2] += ratio - 1 - log_ratio
        scratch.losses[3] += clipped

    for j in range(width):
        for r in range(n):
            outputs[r * width + j] = slopes[r] * scores[j, r] + direct[j, r]
    for i in range(len(heads.log_std)):
        std, total = math.exp(heads.log_std[i]), 0.0
        for r in range(n):
            z = scores[at + i, r] * std
            total += slopes[r] * (z * z - 1.0) - bonus
        scratch.log_std_grad[i] += total


@inline
def critic_delta(targets: Array, rows: Array, weight: float, values: Array) -> float:
    """Replace the values by the derivative of `weight * 0.5 * (V - target)^2`, and give the unweighted sum."""
    loss = 0.0
    for r in range(len(rows)):
        error = values[r] - targets[rows[r]]
        loss += 0.5 * error * error
        values[r] = weight * error
    return loss


@inline
def standardizer(advantages: Array, rows: Array) -> tuple[float, float]:
    mean = spread = 0.0
    for row in rows:
        mean += advantages[row]
    mean /= len(rows)
    for row in rows:
        spread += (advantages[row] - mean) * (advantages[row] - mean)
    return mean, 1 / (math.sqrt(spread / (len(rows) - 1)) + 1e-8)
