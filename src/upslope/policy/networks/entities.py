"""The network of kernels.entities. The first hidden width is that of a row's embedding, and the rest follow it."""

from __future__ import annotations

import copy
import itertools
import math
import threading
from typing import Any, Self

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import steady
from upslope.kernels import entities as kernels
from upslope.kernels import keys
from upslope.kernels.entities import DeepSet, Tower
from upslope.policy.networks.mlp import MlpNetwork, layer_table, orthogonal
from upslope.spaces.entities import Entities

_apply = steady(kernels.apply)


class EntityNetwork(MlpNetwork):
    """Its `towers` are the heads. An actor whose only options are the rows has an empty one."""

    def __init__(self, *mlp_arguments: Any, entities: Entities) -> None:
        self.entities = entities
        self.parts: dict[str, Tower] = {}
        super().__init__(*mlp_arguments)
        actor = self.parts["actor"]
        critic = self.parts.get("critic", Tower(*(table[:0] for table in actor)))
        self.net = DeepSet(self.weights, actor, critic, self.mlp.relu, self.mlp.norm, entities.layout)

    def _add_tower(self, side: str, widths: list[int], offset: int) -> int:
        if len(widths) < 3:
            raise ValueError("entities need a hidden layer")
        (_, width, *hidden, outputs), context = widths, self.entities.context_size
        pointed = self.entities.layout.pointed * (side == "actor")
        scorer = list(itertools.pairwise([width, *hidden, 1])) * bool(pointed)
        shapes = (
            [(self.entities.row_size, width), (context, width)],
            [(context + 2 * width, n_out) for _, n_out in scorer[:1]],
            scorer,
            list(itertools.pairwise([context + 2 * width, *hidden, outputs - pointed])) * (outputs > pointed),
        )
        tables = []
        for each in shapes:
            table, offset = layer_table(each, offset)
            tables.append(table)
        self.parts[side] = Tower(*tables)
        self.towers[side] = self.parts[side].head
        return offset

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"entities": self.entities.describe()}

    def tensors(self) -> dict[str, Array]:
        named = super().tensors()
        for side, tower in self.parts.items():
            for part in ("embed", "mix", "scorer"):
                named |= self.layers(f"{side}.{part}", getattr(tower, part))
        return named

    def initialize(self, key: int) -> None:
        """The count starts with no weight, so that a policy relies on it only if that pays."""
        for index, (name, weight) in enumerate(self.tensors().items()):
            if name.endswith("weight"):
                orthogonal(weight, math.sqrt(2), keys.fold(key, index))
        for (offset, _, n_out), features in self.first_layers():
            if features.start:
                self.weights[offset + (self.entities.context_size - 1) * n_out :][:n_out] = 0
        for side, gain in zip(self.parts, (0.01, 1.0), strict=False):
            self.scale_outputs(side, gain / math.sqrt(2))

    def first_layers(self) -> list[tuple[list[int], slice]]:
        edge, found = self.entities.row_size, []
        for embed, mix, _, head in self.parts.values():
            found.append((embed[0].tolist(), slice(edge)))
            found += [(layer.tolist(), slice(edge, None)) for layer in (embed[1], *mix, *head[:1])]
        return found

    def scale_outputs(self, tower: str, factor: float, outputs: slice = slice(None)) -> None:
        """`outputs` has all the options of the choice that points, or none of them."""
        parts, layout = self.parts[tower], self.entities.layout
        pointed = layout.pointed * len(parts.mix)
        start, stop, _ = outputs.indices(pointed + int(parts.head[-1:, 2].sum()))
        if len(parts.head):
            ends = (end - pointed * (end > layout.first) for end in (start, stop))
            super().scale_outputs(tower, factor, slice(*ends))
        if pointed and start <= layout.first < stop:
            for offset, n_in, _ in (parts.scorer[-1], *parts.mix[: len(parts.scorer) == 1]):
                self.weights[offset : offset + n_in + 1] *= factor

    def twin(self) -> Self:
        other = super().twin()
        other.net = self.net._replace(weights=other.weights)
        return other

    def resized(self, entities: Entities) -> Self:
        other = copy.copy(self)
        other.entities, other.net, other._scratch = (
            entities,
            self.net._replace(layout=entities.layout),
            threading.local(),
        )
        return other

    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        self._apply(self.net.actor, obs, out)

    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        self._apply(self.net.critic, obs, out)

    def _apply(self, tower: Tower, obs: Array, out: Array) -> None:
        if not hasattr(self._scratch, "tape"):
            self._scratch.tape = kernels.blank_tape(self.net)
        _apply(self.net, tower, obs, np.arange(len(obs)), self._scratch.tape, out.reshape(-1))
