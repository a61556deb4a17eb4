"""The plateau rule as a PyTorch scheduler."""

from __future__ import annotations

from typing import Any, SupportsFloat

import torch

from upslope.optim.plateau import Plateau
from upslope.settings.fields import integer, number, read_as, several


class ReduceLROnPlateau(Plateau, torch.optim.lr_scheduler.ReduceLROnPlateau):  # type: ignore[misc]
    """As torch's, except that a relative threshold is right for negative metrics, and groups may be added.

    A group added later has `min_lr` as its floor, or none if `min_lr` was a list.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        mode: Any = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Any = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        read_as("factor", number(0, 1, below=True), factor)
        for name, count in {"patience": patience, "cooldown": cooldown}.items():
            read_as(name, integer(0), count)
        for name, size in {"threshold": threshold, "min_lr": min_lr, "eps": eps}.items():
            read_as(name, several(number(0)), size)
        torch.optim.lr_scheduler.ReduceLROnPlateau.__init__(
            self, optimizer, mode, factor, patience, threshold, threshold_mode, cooldown, min_lr, eps
        )
        self.verbose = verbose

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        groups = self.optimizer.param_groups
        self.min_lrs += [getattr(self, "default_min_lr", None) or 0] * (len(groups) - len(self.min_lrs))
        if self.stalled(float(metrics.detach() if isinstance(metrics, torch.Tensor) else metrics)):
            for index, group in enumerate(groups):
                self._lower(index, group)
        self._last_lr = [float(group["lr"]) for group in groups]

    def _lower(self, index: int, group: dict[str, Any]) -> None:
        old = float(group["lr"])
        new = self.lowered(old, self.min_lrs[index])
        group["lr"] = group["lr"].fill_(new) if isinstance(group["lr"], torch.Tensor) else new
        if self.verbose and new < old:
            print(f"Epoch {self.last_epoch}: reducing the learning rate of group {index} to {new:.4e}.")
