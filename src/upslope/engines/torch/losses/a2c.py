"""The loss of A2C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from upslope.engines.torch.losses.actor_critic import Batch, total


def a2c_loss(model: Callable[[Any], Any], batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """-log pi(a|s) * A + vf_coef * 0.5 * (V - target)^2 - ent_coef * H"""
    distribution, values = batch.evaluate(model)
    log_probs = distribution.log_prob(batch.actions)
    return total(batch, -log_probs * batch.advantages, distribution, log_probs, values)
