"""SAC's two critics. They stay with the policy, so that it has values and can be trained further."""

from __future__ import annotations

import itertools
import math

import numpy as np

from upslope.interfaces import Array
from upslope.kernels import keys, mlp
from upslope.policy.networks.mlp import layer_table, orthogonal


class Critics:
    """Two MLPs from `features` and an action to its value, in one flat vector with `spare` weights after."""

    def __init__(
        self,
        features: int,
        continuous: int,
        hidden: tuple[int, ...] = (256, 256),
        activation: str = "relu",
        spare: int = 0,
    ) -> None:
        shapes = list(itertools.pairwise([features + continuous, *hidden, 1]))
        first, size = layer_table(shapes, 0)
        self.towers, self.relu = np.stack([first, layer_table(shapes, size)[0]]), activation == "relu"
        self.weights = mlp.aligned(2 * size + spare)
        self.log_alpha = np.zeros(1, np.float32)  # the temperature that their values include

    def tensors(self) -> dict[str, Array]:
        named = {"log_alpha": self.log_alpha}
        for k, layers in enumerate(self.towers.tolist(), 1):
            for i, (offset, n_in, n_out) in enumerate(layers):
                block = self.weights[offset : offset + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
                named[f"q{k}.{i}.weight"], named[f"q{k}.{i}.bias"] = block[:-1], block[-1]
        return named

    def initialize(self, key: int) -> None:
        """Orthogonal weights, with small last layers so that the first values are nearly zero."""
        for index, (offset, n_in, n_out) in enumerate(self.towers.reshape(-1, 3).tolist()):
            gain = math.sqrt(2) if (index + 1) % self.towers.shape[1] else 0.01
            orthogonal(self.weights[offset : offset + n_in * n_out].reshape(n_in, n_out), gain, keys.fold(key, index))

    def value(self, norm: Array, row: Array, action: Array) -> float:
        """The mean of the two, for one raw observation row."""
        shift, scale, limit = norm
        return self._mean(np.clip((row - shift) * scale, -limit, limit), action)

    def _mean(self, features: Array, action: Array) -> float:
        tensors, total = self.tensors(), 0.0
        for k in (1, 2):
            x = np.concatenate([features, action])
            for i in range(self.towers.shape[1]):
                x = x if i == 0 else np.maximum(x, 0) if self.relu else np.tanh(x)
                x = x @ tensors[f"q{k}.{i}.weight"] + tensors[f"q{k}.{i}.bias"]
            total += x.item() / 2
        return total
