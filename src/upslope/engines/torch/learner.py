"""Gradients by autograd, gathered into the flat vector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from upslope.engines.torch import losses
from upslope.engines.torch.mirror import Tensors
from upslope.errors import UsageError
from upslope.interfaces import Array, Batch, Metrics, Objective
from upslope.kernels import keys
from upslope.policy.networks.torch.network import seeded, trainable


class TorchLearner:
    def __init__(self, tensors: Tensors, loss: Any, key: int) -> None:
        self.tensors, self.loss = tensors, loss
        self.log_std = tensors.pieces(tensors.weights)[-1].detach().requires_grad_()
        self._parameters = [*trainable(tensors.module), self.log_std]
        self._grad = torch.zeros_like(tensors.weights)
        self._pieces = tensors.pieces(self._grad)
        self._key = key  # seeds dropout, and whatever else the module draws

    def gradient(self, batch: Batch, rows: Array, objective: Objective) -> tuple[Array, Metrics]:
        metrics = self._differentiate((torch.from_numpy(array[rows]) for array in batch), objective)
        return self._grad.numpy(), {name: value.item() for name, value in metrics.items()}

    def _differentiate(self, columns: Iterable[Tensor], objective: Objective) -> dict[str, Tensor]:
        loss_of = self.loss or (losses.a2c_loss if objective.clip_range < 0 else losses.ppo_loss)
        self._key = keys.fold(self._key, keys.NEXT)
        module = self.tensors.module.train()
        try:
            with seeded(self._key, self._grad.device), torch.enable_grad():
                result = loss_of(module, self._minibatch(columns, objective))
                if not (isinstance(result, tuple) and len(result) == 2 and getattr(result[0], "shape", None) == ()):
                    raise UsageError("a loss must return (loss, metrics): a scalar tensor, and a dict of numbers")
                grads = torch.autograd.grad(result[0], self._parameters, materialize_grads=True)
        finally:
            module.eval()
        torch._foreach_copy_(self._pieces, grads)
        return {name: torch.as_tensor(value).detach() for name, value in result[1].items()}

    def _minibatch(self, columns: Iterable[Tensor], objective: Objective) -> losses.Batch:
        obs, masks, actions, log_probs, advantages, targets = columns
        return losses.Batch(
            obs=self.tensors.inputs(obs),
            actions=actions,
            log_probs=log_probs,
            advantages=losses.standardized(advantages) if objective.normalize_advantage else advantages,
            targets=targets,
            masks=masks if masks.numel() else None,
            ent_coef=objective.ent_coef,
            vf_coef=objective.vf_coef,
            clip_range=None if objective.clip_range < 0 else objective.clip_range,
            reduction="sum" if objective.summed else "mean",
            sizes=self.tensors.policy.actions.sizes.tolist(),
            log_std=self.log_std,
        )
