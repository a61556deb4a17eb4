"""What the actor-critic losses share: their derivatives by a network's outputs, derived by hand."""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

from upslope.interfaces import Array, Batch
from upslope.jit.compiling import chosen_by_first, helper, inline
from upslope.kernels.distributions import HALF_LOG_TAU, Heads, apply_mask, log_sum_exp
from upslope.kernels.elementary import clip
from upslope.objectives import Objective

ACTOR_LOSSES = ("policy_loss", "entropy", "approx_kl", "clip_fraction")


class Scratch(NamedTuple):
    """What the actor's loss keeps beside the derivative of the outputs."""

    log_std_grad: Array
    losses: Array  # sums, in the order of ACTOR_LOSSES
    inverse_std: Array
    probs: Array  # of one choice's options
    excess: Array  # how far each mean lies beyond `bounds`
    bounds: Array


@chosen_by_first
def surrogate(objective: type[Objective]) -> Any:
    """`(objective, log_prob, ratio, advantage)` to one policy loss, its slope by `log_prob`, and if it clipped."""
    return importlib.import_module(f"{__package__}.{objective.name()}").surrogate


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
    width, choices = len(outputs) // len(rows), len(heads.sizes)
    bonus, inverse_std = weight * objective.ent_coef, scratch.inverse_std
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
            scratch.excess[i] = out[at + i] - clip(out[at + i], scratch.bounds[0, i], scratch.bounds[1, i])
            z = out[at + i] = (batch.actions[row, choices + i] - out[at + i]) * inverse_std[i]
            log_prob -= 0.5 * z * z + heads.log_std[i] + HALF_LOG_TAU

        advantage = (batch.advantages[row] - shift) * scale
        log_ratio = log_prob - batch.log_probs[row]
        ratio = math.exp(log_ratio)
        loss, slope, clipped = surrogate(objective, log_prob, ratio, advantage)
        slope *= weight

        at, probs = 0, scratch.probs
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
            out[at + i] = slope * z * inverse_std[i] + weight * objective.bound_coef * scratch.excess[i]
            scratch.log_std_grad[i] += slope * (z * z - 1) - bonus
            entropy += heads.log_std[i] + HALF_LOG_TAU + 0.5

        scratch.losses[0] += loss
        scratch.losses[1] += entropy
        scratch.losses[2] += ratio - 1 - log_ratio
        scratch.losses[3] += clipped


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
