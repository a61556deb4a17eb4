"""MLPs with a GRU before each, so that actor and critic keep memories of their own."""

from __future__ import annotations

import collections
import math
from typing import Any

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import steady
from upslope.kernels import gru
from upslope.kernels.mlp import CHUNK
from upslope.policy.networks.mlp import MlpNetwork, layer_table

_APPLY: dict[Any, Any] = collections.defaultdict(lambda: steady(gru.apply))  # by the observations' dtype
_LONGEST = 100  # steps


def first_bias(width: int) -> Array:
    """Update gates that start out keeping each unit for a different time (Tallec and Ollivier, 2018).

    With no bias, a state halves at every step, and no gradient would reach what happened long ago.
    """
    return np.concatenate([np.zeros(width), np.linspace(0, math.log(_LONGEST), width), np.zeros(width)])


class GruNetwork(MlpNetwork):
    joint = True

    def __init__(self, *mlp_arguments: Any, recurrent: int) -> None:
        self.recurrent = recurrent
        self.cells: dict[str, Array] = {}
        super().__init__(*mlp_arguments)
        self.hidden_state_size = recurrent * len(self.cells)

    def _add_tower(self, side: str, widths: list[int], offset: int) -> int:
        features, width = widths[0], self.recurrent
        self.cells[side], offset = layer_table([(features, 3 * width), (width, 3 * width)], offset)
        return super()._add_tower(side, [features + width, *widths[1:]], offset)

    def tensors(self) -> dict[str, Array]:
        named = super().tensors()
        for side, cell in self.cells.items():
            named |= self.layers(f"{side}.gru", cell)
        return named

    def initialize(self, key: int) -> None:
        super().initialize(key)
        for side, cell in self.cells.items():
            weight, bias, *_ = self.layers(side, cell).values()
            weight /= math.sqrt(len(weight) * np.square(weight).mean())  # a few inputs must still move the gates
            bias[:] = first_bias(self.recurrent)

    def first_layers(self) -> list[tuple[list[int], slice]]:
        return super().first_layers() + [(cell[0].tolist(), slice(None)) for cell in self.cells.values()]

    def tapes(self, rows: int) -> tuple[gru.Tape, ...]:
        """Scratch space for each tower's passes of up to `rows` rows."""
        return tuple(gru.blank_tape(cell, i * self.recurrent, rows) for i, cell in enumerate(self.cells.values()))

    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        self._apply(0, obs, hidden_state, out)
        if values is not None:
            self._apply(1, obs, hidden_state, values)

    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        assert hidden_state is not None
        self._apply(1, obs, hidden_state.copy(), out)

    def _apply(self, side: int, obs: Array, hidden_state: Array | None, out: Array) -> None:
        if not hasattr(self._scratch, "tapes"):
            self._scratch.tapes = self.tapes(CHUNK)
        tower = self.mlp.critic if side else self.mlp.actor
        _APPLY[obs.dtype](self.mlp, tower, self._scratch.tapes[side], obs, hidden_state, self.levels(), out)
