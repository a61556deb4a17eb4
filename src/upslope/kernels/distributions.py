"""The action distribution: independent categorical choices, then a diagonal Gaussian.

A network's outputs are each choice's logits in turn, then the Gaussian's means. An action is the index of
each choice, then the Gaussian's raw sample. A control is that action in the environment's units.

Two heads differ. Where outputs are Q-values, a sample is the greatest. Where the Gaussian is squashed, its log
deviations follow its means among the outputs, and an action is the tanh of the sample.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import inline, keep_loops_plain, kernel
from upslope.kernels.elementary import clip
from upslope.kernels.keys import fold, normal, uniform

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = _LEAST, _MOST = -20.0, 2.0  # of a squashed Gaussian
_HOLDS = (4, 16, 64)  # steps


class Heads(NamedTuple):
    sizes: Array  # the number of options in each choice
    log_std: Array
    mapping: Array  # (4, A): control = clip(offset + scale * action, low, high)
    epsilon: Array  # (1,): the chance of a uniformly random action, for either of these two
    squashed: bool
    q_values: bool
    persistence: float = 0.0  # the share of the noise's variance that lasts for some steps


@inline
def apply_mask(outputs: Array, mask: Array) -> None:
    for j in range(len(mask)):
        if not mask[j]:
            outputs[j] = -np.inf


@inline
def log_sum_exp(logits: Array) -> float:
    best = _argmax(logits)
    total = 1.0
    for j in range(len(logits)):
        if j != best:
            total += math.exp(logits[j] - logits[best])
    return float(logits[best] + math.log(total))


@inline
def _argmax(logits: Array) -> int:
    best = 0
    for j in range(1, len(logits)):
        if logits[j] > logits[best]:
            best = j
    return best


@inline
def _control(mapping: Array, part: int, action: float) -> Any:
    return clip(mapping[0, part] + mapping[1, part] * action, mapping[2, part], mapping[3, part])


@inline
def _noise(key: int, step: int, part: int, persistence: float) -> float:
    """A standard normal. Its persistent share is a sum of draws, each held for some steps, so it needs no state."""
    white = normal(fold(fold(key, step), part))
    if persistence == 0:
        return white
    held = 0.0
    for steps in _HOLDS:
        held += normal(fold(fold(fold(key, -steps), step // steps), part))
    return math.sqrt(1 - persistence) * white + math.sqrt(persistence / len(_HOLDS)) * held


@inline
def _quantile(key: int, step: int, part: int, persistence: float) -> float:
    """A uniform number that persists as the noise does."""
    if persistence == 0:
        return uniform(fold(fold(key, step), part))
    return 0.5 * math.erfc(-_noise(key, step, part, persistence) / math.sqrt(2))


@kernel
def greedy(heads: Heads, outputs: Array, masks: Array, controls: Array) -> bool:
    """The controls of each row's most likely action, and whether the outputs behind them are finite."""
    at, finite = 0, True
    for row in range(len(outputs) if masks.size else 0):
        apply_mask(outputs[row], masks[row])
    for part in range(len(heads.sizes)):
        for row in range(len(outputs)):
            best = _argmax(outputs[row, at : at + heads.sizes[part]])
            controls[row, part] = heads.mapping[0, part] + best
            finite &= math.isfinite(outputs[row, at + best])
        at += heads.sizes[part]
    for i in range(len(heads.log_std)):
        part = len(heads.sizes) + i
        for row in range(len(outputs)):
            action = math.tanh(outputs[row, at + i]) if heads.squashed else outputs[row, at + i]
            controls[row, part] = _control(heads.mapping, part, action)
            finite &= math.isfinite(outputs[row, at + i])
    return finite


@kernel
def sample(
    heads: Heads,
    outputs: Array,
    masks: Array,
    keys: Array,
    step: int,
    actions: Array,
    log_probs: Array,
    controls: Array,
) -> bool:
    """Draw an action for each row from `fold(keys[row], step)`, and say whether all are finite."""
    keep_loops_plain()
    check = 0.0
    for row in range(len(outputs)):
        out = outputs[row]
        apply_mask(out, masks[row])
        at, log_prob, epsilon = 0, 0.0, heads.epsilon[0]
        at_random = epsilon > 0 and _quantile(keys[row], step, actions.shape[1], heads.persistence) < epsilon
        if heads.q_values:  # leave equal logits on the options that may be taken
            best = _argmax(out)
            for j in range(len(out)):
                out[j] = 0 * out[j] if out[j] != -np.inf and (at_random or j == best) else -np.inf
        for part in range(len(heads.sizes)):
            logits = out[at : at + heads.sizes[part]]
            log_total, choice = log_sum_exp(logits), 0
            left = _quantile(keys[row], step, part, heads.persistence)
            for j in range(len(logits)):
                if logits[j] > -np.inf:  # rounding may leave `left` positive: never fall on a masked option
                    choice = j
                    left -= math.exp(logits[j] - log_total)
                    if left < 0:
                        break
            actions[row, part] = choice
            controls[row, part] = heads.mapping[0, part] + choice
            log_prob += logits[choice] - log_total
            at += len(logits)
        for i in range(len(heads.log_std)):
            part = len(heads.sizes) + i
            noise = _noise(keys[row], step, part, heads.persistence)
            if heads.squashed:  # nothing reads its log-probability
                raw = out[i] + math.exp(clip(out[len(heads.log_std) + i], _LEAST, _MOST)) * noise
                actions[row, part] = math.erf(noise / math.sqrt(2)) if at_random else math.tanh(raw)
                check += raw
            else:
                std = math.exp(heads.log_std[i])
                actions[row, part] = out[at + i] + std * noise
                z = (actions[row, part] - out[at + i]) / std
                log_prob -= 0.5 * z * z + heads.log_std[i] + HALF_LOG_TAU
            controls[row, part] = _control(heads.mapping, part, actions[row, part])
        log_probs[row] = log_prob
        check += log_prob
    return math.isfinite(check)
