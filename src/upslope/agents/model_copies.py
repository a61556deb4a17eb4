"""Copies of a user's module that share what they do not change."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch

from upslope.kernels.torch import noise
from upslope.policy.networks.torch.copies import replica


class ModelCopy:
    """A copy in eval mode that owns the tensors in `own`. The others, and all buffers, are the parent's."""

    def __init__(self, model: torch.nn.Module, own: list[torch.nn.Parameter]) -> None:
        self._parts, self.own = _parts(model), [torch.nn.Parameter(p.detach().clone()) for p in own]
        given: dict[int, Any] = {id(p): p for p in model.parameters()}
        given |= {id(layer._buffers): layer._buffers for layer in model.modules()}
        self.module = replica(model, given | dict(zip(map(id, own), self.own, strict=True)))
        self.module.eval()

    def follows(self, model: torch.nn.Module, own: list[torch.nn.Parameter]) -> bool:
        """False once the model has other layers or tensors, or has moved to another type or device."""
        parts = _parts(model)
        same = len(parts) == len(self._parts) and all(map(operator.is_, parts, self._parts))
        return same and all(a.dtype is b.dtype and a.device == b.device for a, b in zip(own, self.own, strict=True))


def _parts(model: torch.nn.Module) -> list[Any]:
    return [part for layer in model.modules() for part in (layer, *layer._parameters.values())]


def perturb(parameters: list[torch.nn.Parameter], key: int, scale: float) -> None:
    """Add `scale * eps(key)`, one stream over all the tensors."""
    keys, scales, start = np.array([key]), np.array([scale]), 0
    for parameter in parameters:
        noise.add(parameter.detach(), keys, scales, start)
        start += parameter.numel()


@torch.no_grad()
def copy_into(targets: list[Any], sources: list[Any]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def as_input(x: Any, like: torch.Tensor) -> Any:
    """NumPy arrays and lists as tensors that suit the model; anything else as it is."""
    if isinstance(x, dict):
        return {name: as_input(part, like) for name, part in x.items()}
    if isinstance(x, tuple):
        return tuple(as_input(part, like) for part in x)
    if isinstance(x, np.ndarray) or (isinstance(x, list) and np.asarray(x).dtype.kind in "fiub"):
        array = np.ascontiguousarray(x)  # cast before it is sent, since Apple's GPU has no float64
        return torch.tensor(array, dtype=like.dtype if array.dtype.kind == "f" else None, device="cpu").to(like.device)
    return x
