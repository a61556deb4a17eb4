"""Copies of a user's module that share what they do not change."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch

from upslope.kernels.torch import noise


def shadow(model: torch.nn.Module, own_weights: bool) -> torch.nn.Module:
    """A copy in eval mode whose buffers and frozen weights are the parent's, and so follow it."""
    shared: list[Any] = [p for p in model.parameters() if not (own_weights and p.requires_grad)]
    shared += [module._buffers for module in model.modules()]
    return copy.deepcopy(model, {id(thing): thing for thing in shared}).eval()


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
        tensor = torch.tensor(np.ascontiguousarray(x), device=like.device)
        return tensor.to(like.dtype) if tensor.is_floating_point() else tensor
    return x
