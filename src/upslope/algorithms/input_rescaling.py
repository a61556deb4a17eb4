"""Keeping an MLP's outputs steady while the statistics that normalise its inputs move."""

from __future__ import annotations

import numpy as np

from upslope.interfaces import Array
from upslope.policy.core import PolicyCore


def preserve_outputs(policy: PolicyCore, before: Array) -> None:
    """Rewrite the first layers for the normaliser's move from `before`, as PopArt rewrites a last one.

    As a regulator learns, what it sees narrows, and the growing scale would keep raising its gain. A feature that
    spreads is left to shrink: weights that grew to match would blow up what clipping had held back.
    """
    (old_shift, old_scale, _), (shift, scale, _) = before, policy.normalizer.norm
    weights = policy.actor.weights
    alike = getattr(weights, "new_tensor", np.asarray)  # on a device, they are a tensor
    shrink, moved = alike(np.minimum(old_scale / scale, 1)[:, None]), alike(((shift - old_shift) * scale)[:, None])
    for (offset, n_in, n_out), features in policy.mlp.first_layers():
        layer = weights[offset : offset + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
        rows = layer[: len(scale[features])]
        rows *= shrink[features]
        layer[-1] += (moved[features] * rows).sum(0)
