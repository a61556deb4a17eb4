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
        self.verbose, self.default_min_lr = verbose, None if isinstance(min_lr, list | tuple) else min_lr

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """The counting is torch's own, so a subclass can override whatever it can there."""
        added = len(self.optimizer.param_groups) - len(self.min_lrs)
        self.min_lrs += [self.default_min_lr or 0] * added
        super().step(metrics.detach() if isinstance(metrics, torch.Tensor) else metrics, epoch)

    def is_better(self, metric: float, best: float | None = None) -> bool:
        rule = Plateau(self.mode, threshold=self.threshold, threshold_mode=self.threshold_mode)
        rule.best = self.best if best is None else best
        return rule.is_better(metric)

    def _is_better(self, a: float, best: float) -> bool:
        """The later name of torch's `is_better`."""
        return self.is_better(a, best)

    def _reduce_lr(self, epoch: int) -> None:
        for index, group in enumerate(self.optimizer.param_groups):
            old = float(group["lr"])
            new = self.lowered(old, self.min_lrs[index])
            group["lr"] = group["lr"].fill_(new) if isinstance(group["lr"], torch.Tensor) else new
            if self.verbose and new < old:
                print(f"Epoch {epoch}: reducing the learning rate of group {index} to {new:.4e}.")
