"""Separate actor and critic MLPs, laid out in one flat vector: actor, log_std, critic."""

from __future__ import annotations

import collections
import copy
import itertools
import math
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import steady
from upslope.kernels import keys, mlp, noise

_APPLY: dict[Any, Any] = collections.defaultdict(lambda: steady(mlp.apply))  # by the observations' dtype
_MOST_BY_PROJECTION = 512  # rows


def layer_table(shapes: Iterable[tuple[int, int]], offset: int) -> tuple[Array, int]:
    """A table of layers that starts at `offset`, and where it ends."""
    layers = []
    for n_in, n_out in shapes:
        layers.append((offset, n_in, n_out))
        offset += (n_in + 1) * n_out
    return np.array(layers, np.int64).reshape(-1, 3), offset


def tower_size(widths: list[int]) -> int:
    return sum((n_in + 1) * n_out for n_in, n_out in itertools.pairwise(widths))


def orthogonal(weight: Array, gain: float, key: int) -> None:
    rows = np.empty(sorted(weight.shape))
    if len(rows) <= _MOST_BY_PROJECTION:
        keys.orthonormal_rows(rows, key)
    else:  # random signs and Hartley transforms are all orthogonal, and take the square of the width, not its cube
        rows = np.eye(*rows.shape)
        for turn in range(3):
            spectrum = np.fft.fft(
                np.where(keys.spawn(keys.fold(key, turn), rows.shape[1]) < 0, -rows, rows), norm="ortho"
            )
            rows = spectrum.real - spectrum.imag
    weight[:] = gain * (rows if rows.shape == weight.shape else rows.T)


class MlpNetwork:
    joint, recurrent, hidden_state_size = False, 0, 0

    def __init__(
        self,
        norm: Array,
        n_outputs: int,
        n_continuous: int,
        hidden: tuple[int, ...],
        activation: str,
        critic: bool,
        critic_hidden: tuple[int, ...] | None = None,
    ) -> None:
        self.critic_hidden = hidden if critic_hidden is None or not critic else critic_hidden
        if activation not in ("tanh", "relu") or not all(
            type(width) is int and width > 0 for width in hidden + self.critic_hidden
        ):
            raise ValueError(f"no MLP has the widths {hidden} and the activation {activation!r}")
        self.hidden, self.activation, self.has_critic = hidden, activation, critic
        self.towers: dict[str, Array] = {}
        self.actor_size = self._add_tower("actor", [norm.shape[1], *hidden, n_outputs], 0)
        self.log_std_span = slice(self.actor_size, size := self.actor_size + n_continuous)
        self.weights = mlp.aligned(
            self._add_tower("critic", [norm.shape[1], *self.critic_hidden, 1], size) if critic else size
        )
        actor = self.towers["actor"]
        self.mlp = mlp.Mlp(self.weights, actor, self.towers.get("critic", actor[:0]), activation == "relu", norm)
        self._scratch = threading.local()  # freed with its thread

    def _add_tower(self, side: str, widths: list[int], offset: int) -> int:
        self.towers[side], end = layer_table(itertools.pairwise(widths), offset)
        return end

    def describe(self) -> dict[str, Any]:
        return {
            "type": "mlp",
            "hidden": list(self.hidden),
            "activation": self.activation,
            "critic": self.has_critic,
        } | ({"critic_hidden": list(self.critic_hidden)} if self.critic_hidden != self.hidden else {})

    def tensors(self) -> dict[str, Array]:
        """Named views of the weights. A layer computes `x @ weight + bias`."""
        named = {"log_std": self.weights[self.log_std_span]}
        for side, tower in self.towers.items():
            named |= self.layers(side, tower)
        return named

    def layers(self, name: str, table: Array) -> dict[str, Array]:
        named = {}
        for i, (offset, n_in, n_out) in enumerate(table.tolist()):
            block = self.weights[offset : offset + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            named[f"{name}.{i}.weight"], named[f"{name}.{i}.bias"] = block[:-1], block[-1]
        return named

    def initialize(self, key: int) -> None:
        """Orthogonal weights, with a small last actor layer so that the first policy is nearly uniform."""
        tensors = self.tensors()
        gains = {f"actor.{len(self.hidden)}.weight": 0.01, f"critic.{len(self.critic_hidden)}.weight": 1.0}
        for index, name in enumerate(name for name in tensors if name.endswith("weight")):
            orthogonal(tensors[name], gains.get(name, math.sqrt(2)), keys.fold(key, index))

    def first_layers(self) -> list[tuple[list[int], slice]]:
        """The offset, inputs and outputs of each layer whose inputs begin with normalised features, and which."""
        return [(tower[0].tolist(), slice(None)) for tower in self.towers.values()]

    def scale_outputs(self, tower: str, factor: float, outputs: slice = slice(None)) -> None:
        """Multiply these of a tower's outputs, through its last layer."""
        self.weights[self.last_layer(tower)].reshape(-1, self.towers[tower][-1, 2])[:, outputs] *= factor

    def last_layer(self, tower: str) -> slice:
        """Where a tower's last weights and biases lie."""
        offset, n_in, n_out = self.towers[tower][-1].tolist()
        return slice(offset, offset + (n_in + 1) * n_out)

    def twin(self) -> Self:
        """The same network and normaliser over a copy of the weights."""
        other = copy.copy(self)
        other.weights = mlp.aligned(len(self.weights))
        other.weights[:] = self.weights
        other.mlp = self.mlp._replace(weights=other.weights)
        return other

    def perturb(self, keys: Array, scales: Array) -> None:
        noise.add(self.weights[: self.actor_size], keys, scales)

    def levels(self) -> Array:
        """This thread's scratch space."""
        if not hasattr(self._scratch, "levels"):
            self._scratch.levels = mlp.workspace(self.mlp)
        levels: Array = self._scratch.levels
        return levels

    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        _APPLY[obs.dtype](self.mlp, self.mlp.actor, obs, self.levels(), out)

    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        _APPLY[obs.dtype](self.mlp, self.mlp.critic, obs, self.levels(), out)
