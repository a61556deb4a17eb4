"""A module's buffers, such as BatchNorm's statistics, move with the steps that are taken and not with those tried."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor


class Buffers:
    def __init__(self, module: torch.nn.Module) -> None:
        self._places = [
            (layer._buffers, name)
            for layer in module.modules()
            for name, buffer in layer._buffers.items()
            if buffer is not None and buffer.layout is torch.strided and 0 not in buffer.stride()  # can be written
        ]
        self._moves: list[tuple[Tensor, Tensor]] = []

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Undo what a block does to them, and remember it. One that the block replaces keeps its own memory."""
        buffers: list[Tensor] = [holder[name] for holder, name in self._places]  # type: ignore[misc]
        before = [buffer.detach().clone() for buffer in buffers]
        try:
            yield
        finally:
            self._moves = []
            for (holder, name), buffer in zip(self._places, buffers, strict=True):
                after = holder[name]
                if after is not None and (after.shape, after.dtype) == (buffer.shape, buffer.dtype):
                    self._moves.append((buffer, after.detach().clone()))
                holder[name] = buffer
            for buffer, old in zip(buffers, before, strict=True):
                buffer.detach().copy_(old)

    def advance(self) -> None:
        """Redo what the last block did."""
        for buffer, new in self._moves:
            buffer.detach().copy_(new)
