"""Acting on many observations at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.kernels import distributions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import nest

if TYPE_CHECKING:
    from upslope.policy.core import PolicyCore

_ROWS = 1024  # in one pass, which bounds a CNN's memory


def _each(observations: Observations, batch: Any) -> Any:
    """A list holds observations. A dict, or a tuple for a Tuple space, holds a batch for each part."""
    by_part = isinstance(batch, Mapping) or (isinstance(batch, tuple) and isinstance(observations.space, spaces.Tuple))
    try:
        if not by_part:
            return list(batch) if isinstance(batch, list | tuple) else np.asarray(batch)[:]
        parts = zip(*(leaf._replace(is_sequence=False).pick(batch) for leaf in observations.leaves), strict=True)
        return [nest(observations.space, iter(values)) for values in parts]
    except (TypeError, ValueError, LookupError) as error:
        raise UsageError(f"this is no batch of observations of {observations.space}: {batch!r:.200}") from error


def _rows(policy: PolicyCore, each: Any) -> Array:
    observations, space = policy.observations, policy.observation_space
    rows = np.empty((len(each), observations.size), observations.dtype)
    plain = isinstance(space, spaces.Box) and isinstance(each, np.ndarray) and each.shape[1:] == space.shape
    if whole := plain and each.dtype.kind in "biuf" and (rows.dtype != np.uint8 or each.dtype == np.uint8):
        with np.errstate(over="ignore"):
            rows[:] = each.reshape(rows.shape)
    # The way of one observation has the checks and their messages.
    for index in [0, *np.flatnonzero(~np.isfinite(rows).all(axis=1))][: len(rows)] if whole else range(len(rows)):
        try:
            rows[index] = policy.inputs_after(None, each[index])[0]
        except UsageError as error:
            raise UsageError(f"row {index} of the batch: {error}") from error.__cause__
    return rows


def predict_batch(policy: PolicyCore, observations: Any, masks: Any) -> Any:
    each = _each(policy.observations, observations)
    if len(each):
        first = masks[0] if masks is not None and len(masks) else None
        sizes = {policy.sized_for(obs, first) for obs in (each if policy.entities else each[:1])}
        if len(sizes) > 1:
            raise UsageError("the observations of a batch must have one number of rows: pad them with zeros")
        (policy,) = sizes
    rows, actions = _rows(policy, each), policy.actions
    if masks is not None and len(masks) != len(rows):
        raise UsageError(f"there are {len(masks)} masks for {len(rows)} observations")
    flags = np.ones((len(rows), actions.n_logits if policy.masked or masks is not None else 0), bool)
    for index, mask in enumerate([None] * len(rows) * policy.masked if masks is None else masks):
        try:
            given = policy.mask_row(each[index], mask)
        except UsageError as error:
            raise UsageError(f"row {index} of the batch: {error}") from None
        flags[index] = given[0] if given.size else True
    outputs, controls = np.empty((len(rows), actions.n_outputs), np.float32), np.empty((len(rows), actions.size))
    for top in range(0, len(rows), _ROWS):
        policy.network.outputs(rows[top : top + _ROWS], outputs[top : top + _ROWS])
    if not distributions.greedy(policy.heads, outputs, flags, controls):
        raise UsageError("the policy's output for one of these observations is not finite")
    return actions.decoder(batch=-1)(controls)
