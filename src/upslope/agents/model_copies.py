"""Copies of a user's module that share what they do not change."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from upslope.agents.attributes import Attributes, Ledger, Snapshot
from upslope.kernels.torch import noise
from upslope.policy.networks.torch.copies import replica

_HOLDERS = ("_modules", "_parameters", "_forward_hooks", "_forward_pre_hooks")


class ModelCopy:
    """A copy in eval mode that owns the tensors in `own`. The others, and all buffers, are the parent's."""

    def __init__(
        self, model: torch.nn.Module, own: list[torch.nn.Parameter], ledgers: list[Ledger], private: bool = False
    ) -> None:
        self._model, self._sources = model, own
        self._parts = Snapshot(getattr(layer, name) for layer in model.modules() for name in _HOLDERS)
        self.own = [torch.nn.Parameter(p.detach().clone()) for p in own]
        given: dict[int, Any] = {id(p): p for p in model.parameters()}
        given |= {id(layer._buffers): layer._buffers for layer in model.modules()}
        self.module = replica(model, given | dict(zip(map(id, own), self.own, strict=True)))
        self.module.eval()
        self.attributes = Attributes(model, self.module, ledgers, private)

    def follow(self, model: torch.nn.Module, restart: bool = False) -> bool:
        """Take the model's attributes. False if it needs a new copy: it has other parts, or another type or device."""
        return (
            model is self._model
            and self._parts.is_current()
            and all(a.dtype is b.dtype and a.device == b.device for a, b in zip(self._sources, self.own, strict=True))
            and not (restart and self.attributes.may_be_stale)
            and self.attributes.pull(restart)
        )

    def __call__(self, like: torch.Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return self.module(*[as_input(x, like) for x in args], **(kwargs and as_input(kwargs, like)))
        finally:
            self.attributes.push()


@contextlib.contextmanager
def in_mode(model: torch.nn.Module, training: bool) -> Iterator[None]:
    before = [module.training for module in model.modules()]
    model.train(training)
    try:
        with torch.set_grad_enabled(training):
            yield
    finally:
        for module, mode in zip(model.modules(), before, strict=True):
            module.training = mode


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
        return getattr(x, "_make", tuple)(as_input(part, like) for part in x)
    if isinstance(x, np.ndarray) or (isinstance(x, list) and np.asarray(x).dtype.kind in "fiub"):
        array = np.ascontiguousarray(x)  # cast before it is sent, since Apple's GPU has no float64
        return torch.tensor(array, dtype=like.dtype if array.dtype.kind == "f" else None, device="cpu").to(like.device)
    return x
