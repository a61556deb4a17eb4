"""The loss of double Q-learning."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from upslope.kernels.replay import Transitions

Network: TypeAlias = Callable[[Tensor], Tensor]


def dqn_target(q: Network, q_target: Network, batch: Transitions) -> Tensor:
    """The live network chooses among the next state's legal actions, and the target network values that choice."""
    _, _, returns, discounts, next_obs, next_masks = map(torch.as_tensor, batch)
    best = q(next_obs).masked_fill(~next_masks, -torch.inf).argmax(1, keepdim=True)
    return returns + discounts * q_target(next_obs).gather(1, best)[:, 0]


def dqn_loss(q: Network, obs: Tensor, actions: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    values = q(obs).gather(1, actions.long())[:, 0]
    loss = 0.5 * (values - y).square().mean()
    return loss, {"value_loss": loss, "q_value": values.mean()}
