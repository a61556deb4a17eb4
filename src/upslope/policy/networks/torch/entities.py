"""The network of kernels.entities in PyTorch, over the very same memory. It computes padding too, and masks it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from upslope.kernels.entities import PADDING
from upslope.policy.networks.entities import EntityNetwork


class SetBatch(NamedTuple):
    """Normalised observations."""

    rows: Tensor  # (batch, rows, features)
    present: Tensor  # (batch, rows, 1): false for padding
    context: Tensor  # (batch, features)


class EntityModule(nn.Module):
    others: Tensor

    def __init__(self, network: EntityNetwork) -> None:
        super().__init__()
        self.layout, self.activation = network.entities.layout, nn.ReLU() if network.mlp.relu else nn.Tanh()
        self.register_buffer("others", torch.tensor(self.layout.others), persistent=False)
        self.towers = nn.ModuleList(
            nn.ModuleList(
                nn.ParameterList(map(torch.from_numpy, network.layers("", table).values())) for table in tower
            )
            for tower in network.parts.values()
        )

    def inputs(self, raw: Tensor, norm: Tensor) -> SetBatch:
        """From flat observations."""
        start, count, width, flags, _, _, pointed = self.layout
        rows = raw[:, start : start + count * width].reshape(-1, count, width)
        present = (rows != 0).any(2, keepdim=True)
        if flags >= 0:
            rows = torch.cat(
                [rows, functional.pad(raw[:, flags : flags + pointed], (0, count - pointed))[..., None]], 2
            )
        context = torch.cat([raw[:, self.others], present.sum(1).to(raw.dtype).log1p()], 1)
        each = zip((rows, context), norm.split([rows.shape[2], context.shape[1]], 1), strict=True)
        rows, context = (((x - shift) * scale).clamp(-limit, limit) for x, (shift, scale, limit) in each)
        return SetBatch(rows, present, context)

    def forward(self, obs: SetBatch) -> tuple[Tensor, Tensor | None]:
        outputs, *values = (self._tower(obs, *tower.children()) for tower in self.towers)
        return outputs, values[0][:, 0] if values else None

    def _tower(self, obs: SetBatch, *parts: nn.Module) -> Tensor:
        (rows, present, context), (embed, mix, scorer, head) = obs, (list(part.parameters()) for part in parts)
        e = self.activation(self._mlp(embed[:2], rows) + self._mlp(embed[2:], context)[:, None])
        mean = (e * present).sum(1) / present.sum(1).clamp(min=1)
        most = e.masked_fill(~present, -torch.inf).amax(1).masked_fill(~present.any(1), 0)
        summary = torch.cat([context, mean, most], 1)
        rest = self._mlp(head, summary) if head else summary[:, :0]
        if not scorer:
            return rest
        z = self._mlp(scorer[:2], e) + self._mlp(mix, summary)[:, None]
        z = self._mlp(scorer[2:], self.activation(z)) if scorer[2:] else z
        logits, first = z.masked_fill(~present, PADDING)[:, : self.layout.pointed, 0], self.layout.first
        return torch.cat([rest[:, :first], logits, rest[:, first:]], 1)

    def _mlp(self, weights: list[nn.Parameter], x: Tensor) -> Tensor:
        for i in range(0, len(weights), 2):
            x = functional.linear(self.activation(x) if i else x, weights[i].T, weights[i + 1])
        return x
