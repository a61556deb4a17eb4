"""The loss of PPO."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from upslope.engines.torch.losses.actor_critic import Batch, total
from upslope.errors import UsageError


def ppo_loss(model: Callable[[Any], Any], batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """As A2C's, with -min(ratio * A, clip(ratio, 1 - clip_range, 1 + clip_range) * A) as the first term."""
    if batch.clip_range is None or batch.log_probs is None:
        raise UsageError("ppo_loss needs PPO's clip_range; with A2C, use a2c_loss")
    distribution, values = batch.evaluate(model)
    log_probs = distribution.log_prob(batch.actions)
    ratio = (log_probs - batch.log_probs).exp()
    clipped = ratio.clamp(1 - batch.clip_range, 1 + batch.clip_range)
    surrogate = torch.min(ratio * batch.advantages, clipped * batch.advantages)
    loss, metrics = total(batch, -surrogate, distribution, log_probs, values)
    return loss, metrics | {"clip_fraction": (clipped != ratio).float().mean()}
