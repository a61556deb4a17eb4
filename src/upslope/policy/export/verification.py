"""Trying an export against the policy that it came from."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.spaces.tree import leaves, nest

EPISODE = 8  # with memory, the observations make episodes of this many steps


class Examples(NamedTuple):
    observations: list[Any]
    batches: list[Array]  # the same, leaf by leaf
    masks: Array | None


def is_masked(policy: PolicyCore, masks: bool | None) -> bool:
    """Whether the export takes a mask: as asked, or else if the policy trained with them."""
    masked = policy.masked if masks is None else masks
    if masked and not policy.actions.n_logits:
        raise UsageError(f"there is nothing to mask in {policy.action_space}")
    return masked


def examples(policy: PolicyCore, masked: bool, count: int) -> Examples:
    """Observations, half of them like those seen in training where that is known."""
    space, rng = copy.deepcopy(policy.observation_space), np.random.default_rng(0)
    space.seed(0)
    samples, batches = [space.sample() for _ in range(count)], []
    for leaf, span, stacked in zip(leaves(space), policy.observations.spans, policy.inputs.spans, strict=False):
        batches.append(batch := np.array([leaf.pick(sample) for sample in samples], leaf.space.dtype))
        if policy.normalizer.normalizes_obs and batch.dtype.kind == "f":
            mean, variance = policy.normalizer.stats[:, stacked.stop - (span.stop - span.start) : stacked.stop]
            batch[::2] = rng.normal(mean, np.sqrt(variance), (count // 2, len(mean))).reshape(batch[::2].shape)
    observations = [nest(space, (batch[row] for batch in batches)) for row in range(count)]
    if not masked:
        return Examples(observations, batches, None)
    flags = [rng.permuted(np.arange(n) <= rng.integers(n, size=(count, 1)), axis=1) for n in policy.actions.sizes]
    return Examples(observations, batches, np.hstack(flags))


def check(policy: PolicyCore, tried: Examples, played: list[Array], what: str) -> None:
    """`played` has the export's actions, leaf by leaf. `what` names the export."""
    count, sessions = len(tried.observations), [policy.session() for _ in tried.observations[::EPISODE]]
    masks = [None] * count if tried.masks is None else tried.masks
    expected = [sessions[i // EPISODE].predict(obs, masks[i]) for i, obs in enumerate(tried.observations)]
    for leaf, span, found in zip(leaves(policy.action_space), policy.actions.spans, played, strict=True):
        wanted = np.array([leaf.pick(action) for action in expected], float).reshape(count, -1)
        real = leaf.space.dtype.kind == "f"
        share = max(1e-4, np.finfo(leaf.space.dtype).eps) if real else 0
        wrong = ~(np.abs(found.reshape(count, -1) - wanted) <= share * (policy.actions.mapping[1, span] + abs(wanted)))
        # Rounding can tip a choice between two options that all but tie.
        if wrong.sum() > (0 if real else wrong.size // 100):
            raise RunError(f"{what} disagrees with the policy on {leaf.name('action')}, so it was not written")
