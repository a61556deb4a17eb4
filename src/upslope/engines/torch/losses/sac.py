"""The losses of soft actor-critic. Critics give both of their values, as (2, rows)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from upslope.kernels.distributions import HALF_LOG_TAU, LOG_STD_RANGE
from upslope.kernels.replay import Transitions

Actor: TypeAlias = Callable[[Tensor], Tensor]
Twins: TypeAlias = Callable[[Tensor, Tensor], Tensor]


def squashed(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions, and their log-probabilities."""
    mean, log_std = outputs.chunk(2, 1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    u = mean + log_std.exp() * noise
    log_slope = 2 * (math.log(2) - u - torch.nn.functional.softplus(-2 * u))  # of tanh, even where it rounds to one
    return u.tanh(), -(0.5 * noise.square() + log_std + HALF_LOG_TAU + log_slope).sum(1)


def sac_target(actor: Actor, targets: Twins, batch: Transitions, noise: Tensor, alpha: float) -> Tensor:
    _, _, returns, discounts, next_obs, _ = map(torch.as_tensor, batch)
    actions, log_probs = squashed(actor(next_obs), noise)
    return returns + discounts * (targets(next_obs, actions).min(0).values - alpha * log_probs)


def critic_loss(critics: Twins, obs: Tensor, actions: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    values = critics(obs, actions)
    losses = 0.5 * (values - y).square().mean(1)
    return losses.sum(), {"value_loss": losses.mean(), "q_value": values.mean()}


def actor_loss(
    actor: Actor, critics: Twins, obs: Tensor, noise: Tensor, alpha: float
) -> tuple[Tensor, dict[str, Tensor]]:
    actions, log_probs = squashed(actor(obs), noise)
    loss = (alpha * log_probs - critics(obs, actions).min(0).values).mean()
    return loss, {"policy_loss": loss, "entropy": -log_probs.mean()}
