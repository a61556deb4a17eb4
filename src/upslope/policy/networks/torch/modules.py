"""The modules that upslope brings itself."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from upslope.interfaces import Array
from upslope.policy.networks.gru import GruNetwork, first_bias
from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.networks.torch.inputs import flatten_leaf
from upslope.spaces.images import image_layout, is_image
from upslope.spaces.tree import Space, leaves


class Gru(nn.Module):
    """The cell of kernels.gru. `weights` are its two layers' matrices and biases."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self, x: Tensor, h: Tensor, counts: list[int] | None) -> Tensor:
        """The state after each row: of one step, or with `counts` of packed sequences (see kernels.sequences)."""
        a = torch.addmm(self.weights[1], x, self.weights[0])
        if counts is None:
            return self._step(a, h)
        return torch.cat([h := self._step(step, h[: len(step)]) for step in a.split(counts)])

    def _step(self, a: Tensor, h: Tensor) -> Tensor:
        a_r, a_z, a_n = a.chunk(3, 1)
        b_r, b_z, b_n = torch.addmm(self.weights[3], h, self.weights[2]).chunk(3, 1)
        n = (a_n + (a_r + b_r).sigmoid() * b_n).tanh()
        return n + (a_z + b_z).sigmoid() * (h - n)


class MlpModule(nn.Module):
    """The compiled engine's MLPs, over the very same memory. It takes flat, normalised rows.

    Given a `hidden_state`, this and `NatureCNN` also return the state after each row.
    """

    def __init__(self, network: MlpNetwork) -> None:
        super().__init__()
        self.activation, self.recurrent = nn.ReLU() if network.activation == "relu" else nn.Tanh(), network.recurrent

        def weights(table: Array) -> Iterable[Tensor]:
            return map(torch.from_numpy, network.layers("", table).values())

        self.actor, self.critic = (
            nn.ParameterList(weights(tower)) for tower in (network.mlp.actor, network.mlp.critic)
        )
        cells = network.cells.values() if isinstance(network, GruNetwork) else ()
        self.cells = nn.ModuleList(Gru(weights(cell)) for cell in cells)

    def forward(
        self, obs: Tensor, hidden_state: Tensor | None = None, counts: list[int] | None = None
    ) -> tuple[Any, ...]:
        if hidden_state is None:
            return self._towers([obs, obs])
        # A hidden state that holds only the actor's state leaves the critic out.
        states = [
            cell(obs, h, counts) for cell, h in zip(self.cells, hidden_state.split(self.recurrent, 1), strict=False)
        ]
        return *self._towers([torch.cat([obs, h], 1) for h in states]), torch.cat(states, 1)

    def _towers(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor | None]:
        valued = len(self.critic) and len(inputs) > 1
        return self._tower(self.actor, inputs[0]), self._tower(self.critic, inputs[1])[:, 0] if valued else None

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
        # In float32, cuDNN is faster with channels first.
        x = frames.contiguous(memory_format=torch.contiguous_format if frames.is_cuda else torch.channels_last).float()
        features: Tensor = self.layers(x.div_(255) if frames.dtype == torch.uint8 else x)
        return features.permute(0, 2, 3, 1).flatten(1)


class NatureCNN(nn.Module):
    """The network of Mnih et al. (2015), shared by actor and critic. Other observations join its dense layer."""

    def __init__(self, space: Space, n_outputs: int, recurrent: int = 0) -> None:
        super().__init__()
        self.leaves = leaves(space)
        simple = [leaf.space for leaf in self.leaves]
        self.eyes = nn.ModuleList(_Convolutions(leaf.shape or ()) for leaf in simple if is_image(leaf))
        features = sum(spaces.flatdim(leaf) for leaf in simple if not is_image(leaf))
        features += sum(eye.features for eye in self.eyes if isinstance(eye, _Convolutions))
        self.dense = _orthogonal(nn.Linear(features, 512))
        width = 512 + recurrent
        self.actor, self.critic = _orthogonal(nn.Linear(width, n_outputs), 0.01), _orthogonal(nn.Linear(width, 1), 1)
        if recurrent:
            by_input, by_state = (nn.init.orthogonal_(torch.empty(n_in, 3 * recurrent)) for n_in in (512, recurrent))
            self.gru = Gru(
                [by_input, torch.tensor(first_bias(recurrent)).float(), by_state, torch.zeros(3 * recurrent)]
            )

    def forward(
        self, obs: Any, hidden_state: Tensor | None = None, counts: list[int] | None = None
    ) -> tuple[Tensor, ...]:
        eyes, parts = iter(self.eyes), ((leaf.space, leaf.pick(obs)) for leaf in self.leaves)
        features = [next(eyes)(x) if is_image(leaf) else flatten_leaf(leaf, x) for leaf, x in parts]
        hidden = self.dense(torch.cat(features, 1) if len(features) > 1 else features[0]).relu_()
        states = [] if hidden_state is None else [self.gru(hidden, hidden_state, counts)]
        hidden = torch.cat([hidden, *states], 1) if states else hidden
        return self.actor(hidden), self.critic(hidden)[:, 0], *states
