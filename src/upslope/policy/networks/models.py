"""Copying whatever a user gave as `model`, without loading PyTorch for a policy that has none."""

from __future__ import annotations

import copy
from typing import Any


def copied(model: Any) -> Any:
    """`model` is a module, a function that makes one, or None."""
    if isinstance(model, type) or not hasattr(model, "named_modules"):
        return copy.deepcopy(model)
    from upslope.policy.networks.torch.copies import replica

    return replica(model)
