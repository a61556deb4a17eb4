"""The trainer's optimizer over a flat tensor on a device. A step never waits for the device."""

from __future__ import annotations

import math
from typing import Any

import torch

from upslope.interfaces import State
from upslope.kernels.torch import rmsprop
from upslope.optim.flat import Optimizer


class DeviceOptimizer(Optimizer):
    """Its state is that of `Optimizer`, so that checkpoints move between devices."""

    weights: Any

    def state(self) -> State:
        return super().state() | {name: x.numpy(force=True) for name, x in self.averages.items()}

    def restore(self, state: State) -> None:
        super().restore(state | {name: torch.tensor(state[name]) for name in self.averages})

    def _descend(self, grad: Any, lr: float, max_norm: float | None) -> Any:
        """This uses up `grad`. The norm stays on the device, and the caller must see that it is finite."""
        p, g, rule = self.weights, grad.to(self.weights.dtype), self.rule
        norm = torch.linalg.vector_norm(g)
        if max_norm is not None:
            g *= (max_norm / norm).clamp(max=1)
        self.updates += 1
        if self.kind.startswith("rmsprop"):
            m, b = (x if len(x) else self.square for x in (self.mean, self.velocity))
            rmsprop.step([(p, g, self.square, m, b)], rule, lr, 1.0)
            return norm

        if rule.weight_decay and rule.decoupled_decay:
            p *= 1 - lr * rule.weight_decay
        elif rule.weight_decay:
            g.add_(p, alpha=rule.weight_decay)
        if self.kind == "sgd":
            p.sub_(self.velocity.mul_(rule.momentum).add_(g, alpha=1 - rule.dampening), alpha=lr)
        else:
            self.mean.lerp_(g, 1 - rule.beta1)
            self.square.lerp_(g.square_(), 1 - rule.beta2)
            unbias = math.sqrt(1 - rule.beta2**self.updates)
            root = torch.sqrt(self.square, out=g).add_(rule.eps * unbias)
            p.addcdiv_(self.mean, root, value=-lr * unbias / (1 - rule.beta1**self.updates))
        return norm

    def _zeros(self, size: int) -> Any:
        return self.weights.new_zeros(size)
