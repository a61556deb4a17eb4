"""SAC's critics for images: the two MLPs look through one Nature CNN of their own."""

from __future__ import annotations

import torch
from torch import Tensor

from upslope.interfaces import Array
from upslope.kernels import keys
from upslope.policy.networks.critics import Critics
from upslope.policy.networks.torch import inputs
from upslope.policy.networks.torch.modules import NatureCNN
from upslope.policy.networks.torch.network import normalized, pieces, seeded
from upslope.spaces.observations import Observations

_FEATURES = 64


class CnnCritics(Critics):
    def __init__(self, observations: Observations, continuous: int, seed: int) -> None:
        with seeded(keys.fold(seed, 0)):
            self._eyes, self._space = NatureCNN(observations.space, _FEATURES), observations.space
            torch.nn.init.orthogonal_(self._eyes.actor.weight)
        first = torch.nn.utils.parameters_to_vector(self._eyes.parameters()).detach().numpy()
        super().__init__(_FEATURES, continuous, spare=len(first))
        self._start = len(self.weights) - len(first)
        self.weights[self._start :] = first

    def tensors(self) -> dict[str, Array]:
        return super().tensors() | {f"q.{name}": x.numpy() for name, x in self._named(self.weights).items()}

    def features(self, weights: Tensor, norm: Tensor, rows: Tensor) -> Tensor:
        """What the MLPs see of raw observation rows, under any vector like `self.weights`."""
        scaled = normalized(norm, rows) if norm[2, 0].isfinite() else rows
        obs = inputs.unflatten(self._space, rows, scaled)
        features: Tensor = torch.func.functional_call(self._eyes, self._named(weights), (obs,))[0]
        return features

    def value(self, norm: Array, row: Array, action: Array) -> float:
        return self._mean(self.features(*map(torch.from_numpy, (self.weights, norm, row[None])))[0].numpy(), action)

    def _named(self, weights: Array | Tensor) -> dict[str, Tensor]:
        named = dict(self._eyes.named_parameters())
        return dict(zip(named, pieces(weights[self._start :], list(named.values())), strict=True))
