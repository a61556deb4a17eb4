"""From the rewards of a population to the gradient of evolution strategies."""

from __future__ import annotations

import numpy as np

from upslope.interfaces import Array
from upslope.kernels import noise


def centered_ranks(rewards: Array) -> Array:
    """rank / (n - 1) - 0.5, with ties averaged and NaN ranked worst.

    >>> centered_ranks(np.array([1.0, np.nan, 3.0])).tolist()
    [0.0, -0.5, 0.5]
    """
    known = ~np.isnan(rewards)
    ordered, missing = np.sort(rewards[known]), len(rewards) - known.sum()
    ranks = (np.searchsorted(ordered, rewards, "left") + np.searchsorted(ordered, rewards, "right") - 1) / 2
    centered: Array = np.where(known, missing + ranks, (missing - 1) / 2) / (len(rewards) - 1) - 0.5
    return centered


def z_scores(rewards: Array) -> Array:
    """(reward - mean) / std, and zeros for equal rewards. What is not finite counts as the nearest that is."""
    finite = rewards[np.isfinite(rewards)]
    if not len(finite) or finite.min() == finite.max():
        return centered_ranks(rewards)  # all that is left to tell apart is NaN and infinity
    rewards = np.nan_to_num(rewards, nan=finite.min(), neginf=finite.min(), posinf=finite.max())
    rewards = rewards / np.abs(rewards).max()  # so that the squares cannot overflow
    scores: Array = (rewards - rewards.mean()) / rewards.std()
    return scores


TRANSFORMS = {"centered-rank": centered_ranks, "z-score": z_scores}


def best_members(rewards: Array, keys: Array, top_k: int | None) -> Array:
    """The members of the `top_k` noise keys whose better member scored highest, with any that tie the last."""
    if top_k is None:
        return np.arange(len(rewards))
    unique, pair = np.unique(keys, return_inverse=True)
    best = np.full(len(unique), -np.inf)
    np.fmax.at(best, pair, rewards)
    return np.flatnonzero(best[pair] >= np.sort(best)[-min(top_k, len(best))])


def terms(utilities: Array, keys: Array, scales: Array) -> tuple[Array, Array]:
    """The keys and scales whose noise sums to -(1/n) * sum(u_i * (x_i - theta)).

    x_i - theta is scales[i] * eps(keys[i]). A mirrored pair shares its key, so its noise is made once.
    """
    unique, pair = np.unique(keys, return_inverse=True)
    return unique, -np.bincount(pair, utilities * scales) / len(utilities)


def gradient(utilities: Array, keys: Array, scales: Array, out: Array) -> None:
    out[:] = 0
    noise.add(out, *terms(utilities, keys, scales))
