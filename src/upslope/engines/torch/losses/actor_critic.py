"""What the actor-critic losses share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from upslope.kernels.distributions import HALF_LOG_TAU
from upslope.policy.networks.torch.inputs import split_outputs


class Distribution:
    """Independent categorical choices of the given `sizes`, then a diagonal Gaussian."""

    def __init__(self, outputs: Tensor, sizes: list[int], log_std: Tensor, masks: Tensor | None = None) -> None:
        logits, self.means = outputs.split([sum(sizes), len(log_std)], 1)
        if masks is not None:
            logits = logits.masked_fill(~masks, -1e30)  # not -inf, whose entropy and gradient are NaN
        self.choices = [part.log_softmax(1) for part in logits.split(sizes, 1)] if sizes else []
        self.log_std = log_std

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions[:, len(self.choices) :] - self.means) / self.log_std.exp()
        gaussian: Tensor = -(0.5 * z**2 + self.log_std + HALF_LOG_TAU).sum(1)
        return sum(
            (log_p.gather(1, actions[:, i, None].long())[:, 0] for i, log_p in enumerate(self.choices)), gaussian
        )

    def entropy(self) -> Tensor:
        gaussian = (self.log_std + HALF_LOG_TAU + 0.5).sum().expand(len(self.means))
        return sum((-(log_p.exp() * log_p).sum(1) for log_p in self.choices), gaussian)


@dataclass(frozen=True)
class Batch:
    """One minibatch, and the coefficients that apply to it."""

    obs: Any  #: the observations, as the model takes them
    actions: Tensor  #: (rows, parts): the index of each choice, then the Gaussian's raw samples
    log_probs: Tensor | None  #: the log probabilities of those actions when they were taken
    advantages: Tensor  #: the advantages, normalised if the settings ask for that
    targets: Tensor  #: the value targets
    masks: Tensor | None  #: the action masks, if there are any
    ent_coef: float  #: the entropy coefficient, as scheduled
    vf_coef: float  #: the value loss coefficient
    clip_range: float | None  #: PPO's clipping range; None for A2C
    reduction: str  #: mean or sum
    sizes: list[int]
    log_std: Tensor
    bound_coef: float = 0.0
    bounds: Tensor | None = None  #: (2, continuous actions): the bounds of the Gaussian's means
    mean_coef: float = 0.0

    def evaluate(self, model: Callable[[Any], Any]) -> tuple[Distribution, Tensor]:
        """The model's distribution over actions, which has `log_prob` and `entropy`, and its values."""
        width = sum(self.sizes) + len(self.log_std)
        outputs, values = split_outputs(model(self.obs), len(self.actions), width, need_value=True)
        return Distribution(outputs, self.sizes, self.log_std, self.masks), values


def total(
    batch: Batch, policy_loss: Tensor, distribution: Distribution, log_probs: Tensor, values: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    value_loss, entropy = 0.5 * (values - batch.targets) ** 2, distribution.entropy()
    loss = policy_loss + batch.vf_coef * value_loss - batch.ent_coef * entropy
    if batch.bound_coef and batch.bounds is not None:
        excess = distribution.means - distribution.means.detach().clamp(*batch.bounds)
        loss = loss + batch.bound_coef * 0.5 * excess.square().sum(1)
    if batch.mean_coef:
        loss = loss + batch.mean_coef * 0.5 * distribution.means.square().sum(1)
    parts = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
    if batch.log_probs is not None:
        log_ratio = log_probs - batch.log_probs
        parts["approx_kl"] = log_ratio.expm1() - log_ratio
    means = {name: part.detach().mean() for name, part in parts.items()}
    return loss.sum() if batch.reduction == "sum" else loss.mean(), means


def standardized(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages
