"""The modules that upslope brings itself."""

from __future__ import annotations

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.networks.torch.inputs import flatten_leaf
from upslope.spaces.images import image_layout, is_image
from upslope.spaces.tree import Space, leaves


class MlpModule(nn.Module):
    """The compiled engine's perceptrons, over the very same memory. It takes flat, normalised rows."""

    def __init__(self, network: MlpNetwork) -> None:
        super().__init__()
        self.activation = nn.ReLU() if network.activation == "relu" else nn.Tanh()
        tensors = network.tensors()
        self.actor, self.critic = (
            nn.ParameterList(torch.from_numpy(array) for name, array in tensors.items() if name.startswith(side))
            for side in ("actor", "critic")
        )

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        return self._tower(self.actor, obs), self._tower(self.critic, obs)[:, 0] if len(self.critic) else None

    def _tower(self, weights: nn.ParameterList, x: Tensor) -> Tensor:
        for i in range(0, len(weights), 2):
            x = torch.addmm(weights[i + 1], self.activation(x) if i else x, weights[i])
        return x


def _orthogonal(layer: Any, gain: float = math.sqrt(2)) -> Any:
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class _Convolutions(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.axes = image_layout(shape)
        height, width = (shape[axis] for axis in self.axes[-2:])
        self.layers = nn.Sequential()
        channels = math.prod(shape) // (height * width)
        for wider, kernel, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            self.layers.extend([_orthogonal(nn.Conv2d(channels, wider, kernel, stride)), nn.ReLU(inplace=True)])
            channels, height, width = wider, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.features = channels * height * width

    def forward(self, frames: Tensor) -> Tensor:
        frames = frames.permute(0, *(axis + 1 for axis in self.axes))
        frames = frames.reshape(frames.shape[0], -1, *frames.shape[-2:])
        # Channels last, the CPU's convolutions need no reordering; bytes are the cheapest thing to move there.
        x = frames.contiguous(memory_format=torch.channels_last).float()
        features: Tensor = self.layers(x / 255 if frames.dtype == torch.uint8 else x)
        return features.permute(0, 2, 3, 1).flatten(1)


class NatureCNN(nn.Module):
    """The network of Mnih et al. (2015), shared by actor and critic. Other observations join its dense layer."""

    def __init__(self, space: Space, n_outputs: int) -> None:
        super().__init__()
        self.leaves = leaves(space)
        simple = [leaf.space for leaf in self.leaves]
        self.eyes = nn.ModuleList(_Convolutions(leaf.shape or ()) for leaf in simple if is_image(leaf))
        features = sum(spaces.flatdim(leaf) for leaf in simple if not is_image(leaf))
        features += sum(eye.features for eye in self.eyes if isinstance(eye, _Convolutions))
        self.dense = _orthogonal(nn.Linear(features, 512))
        self.actor, self.critic = _orthogonal(nn.Linear(512, n_outputs), 0.01), _orthogonal(nn.Linear(512, 1), 1)

    def forward(self, obs: Any) -> tuple[Tensor, Tensor]:
        eyes, parts = iter(self.eyes), ((leaf.space, leaf.pick(obs)) for leaf in self.leaves)
        features = [next(eyes)(x) if is_image(leaf) else flatten_leaf(leaf, x) for leaf, x in parts]
        hidden = self.dense(torch.cat(features, 1) if len(features) > 1 else features[0]).relu_()
        return self.actor(hidden), self.critic(hidden)[:, 0]
