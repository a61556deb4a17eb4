"""Trying an export against the policy that it came from."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.spaces.tree import leaves, nest

EPISODE = 8  # with memory, the observations make episodes of this many steps
# As shares of an action's scale: what no continuous action may be off by, and what float32 sums are seldom off by.
TOLERANCE, _ROUNDING = 1e-4, 1e-5


class Examples(NamedTuple):
    observations: list[Any]
    batches: list[Array]  # the same, leaf by leaf
    masks: Array | None


def is_masked(policy: PolicyCore, masks: bool | None) -> bool:
    """Whether the export takes a mask: as asked, or else if the policy trained with them."""
    masked = policy.masked if masks is None else masks
    if masked and not policy.actions.n_logits:
        raise UsageError(f"there is nothing to mask in {policy.action_space}")
    if policy.masked and policy.mask_key and not masked:
        raise UsageError(
            f"this policy keeps to {policy.mask_key.name('observation')}, and an export without masks would not:"
            " export it with them, and give that mask as action_mask too"
        )
    return masked


def examples(policy: PolicyCore, masked: bool, count: int) -> Examples:
    """Observations, half of them like those seen in training where that is known."""
    space, rng = copy.deepcopy(policy.observation_space), np.random.default_rng(0)
    space.seed(0)
    samples, batches = [space.sample() for _ in range(count)], []
    stats = _statistics(policy)
    for leaf, span, stacked in zip(leaves(space), policy.observations.spans, policy.inputs.spans, strict=False):
        batches.append(batch := np.array([leaf.pick(sample) for sample in samples], leaf.space.dtype))
        if policy.normalizer.normalizes_obs and batch.dtype.kind == "f":
            mean, variance = stats[:, stacked.stop - (span.stop - span.start) : stacked.stop]
            batch[::2] = rng.normal(mean, np.sqrt(variance), (count // 2, len(mean))).reshape(batch[::2].shape)
    if policy.entities:  # from no padding to nothing else
        rows, kept = batches[policy.entities.index], rng.uniform(-0.05, 1.2, (count, 1))
        rows[rng.random(rows.shape[:2]) > kept] = 0
    observations = [nest(space, (batch[row] for batch in batches)) for row in range(count)]
    if not masked:
        return Examples(observations, batches, None)
    flags = [rng.permuted(np.arange(n) <= rng.integers(n, size=(count, 1)), axis=1) for n in policy.actions.sizes]
    return Examples(observations, batches, np.hstack(flags))


def _statistics(policy: PolicyCore) -> Array:
    """The mean and variance of each of the network's inputs."""
    if not (entities := policy.entities):
        return policy.normalizer.stats
    layout, stats, shared = entities.layout, np.zeros((2, policy.inputs.size)), policy.normalizer.stats
    stats[:, entities.span] = np.tile(shared[:, : layout.width], layout.rows)
    stats[:, layout.others] = shared[:, entities.row_size : -1]
    return stats


def check(policy: PolicyCore, tried: Examples, played: list[Array], what: str) -> None:
    """`played` has the export's actions, leaf by leaf. `what` names the export."""
    expected = _controls(policy, tried)
    for leaf, span, actions in zip(leaves(policy.action_space), policy.actions.spans, played, strict=True):
        wanted, (offset, scale) = expected[:, span], policy.actions.mapping[:2, span]
        error, size = np.abs(actions.reshape(wanted.shape) - wanted), scale + np.abs(wanted - offset)
        # The gap between neighbours in the coarsest float that the action passes through.
        floats = [np.finfo(kind) for kind in (leaf.space.dtype, actions.dtype) if kind.kind == "f"]
        eps = max((float(kind.eps) for kind in floats), default=0.0)
        gap = eps * 2 ** np.floor(np.log2(np.maximum(np.abs(offset) + np.abs(wanted - offset), 1e-300)))
        if not isinstance(leaf.space, spaces.Box):  # rounding can tip a choice between two options that all but tie
            agrees = bool(np.count_nonzero(error) <= error.size // 100)
        elif leaf.space.dtype.kind == "f":
            agrees = bool(np.all(error <= TOLERANCE * size + gap))
        else:  # `wanted` is not yet rounded
            error -= 0.5 + np.where(gap > 1, gap, 0)
            agrees = bool(np.all(error <= TOLERANCE * size) and (error > _ROUNDING * size).sum() <= error.size // 100)
        if not agrees:
            raise RunError(f"{what} disagrees with the policy on {leaf.name('action')}, so it was not written")


def _controls(policy: PolicyCore, tried: Examples) -> Array:
    """What `predict` gives, before that is rounded to the action space's types."""
    policy, count = policy.copy(), len(tried.observations)
    policy.decode = np.copy
    sessions, masks = [policy.session() for _ in tried.observations[::EPISODE]], tried.masks
    if masks is None and policy.actions.n_logits:  # an export without a mask allows everything
        masks = np.ones((count, policy.actions.n_logits), bool)
    rows = enumerate(tried.observations)
    return np.array([sessions[i // EPISODE].predict(obs, None if masks is None else masks[i]) for i, obs in rows])
