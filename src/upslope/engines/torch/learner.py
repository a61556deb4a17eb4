"""Gradients by autograd, gathered into the flat vector."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from upslope.engines.torch import losses
from upslope.errors import UsageError
from upslope.interfaces import Array, Batch, Metrics, Objective
from upslope.kernels import keys
from upslope.policy.policy import Policy
from upslope.policy.torch.modules import MlpModule
from upslope.policy.torch.network import TorchNetwork, normalized, seeded, trainable


class TorchLearner:
    def __init__(self, policy: Policy, loss: Any, key: int) -> None:
        self.policy, self.loss, network = policy, loss, policy.network
        self.module = network.module if isinstance(network, TorchNetwork) else MlpModule(policy.perceptron)
        self.log_std = torch.from_numpy(policy.heads.log_std).requires_grad_()
        self._parameters = [*trainable(self.module), self.log_std]
        self._grad = np.zeros_like(policy.weights)
        # Each parameter is a view of the flat weights, so its gradient goes at the same offset.
        offsets = ((p.data_ptr() - policy.weights.ctypes.data) // 4 if p.numel() else 0 for p in self._parameters)
        self._pieces = [
            torch.from_numpy(self._grad[offset : offset + p.numel()]).view(p.shape)
            for offset, p in zip(offsets, self._parameters, strict=True)
        ]
        self._key = key  # seeds dropout, and whatever else the module draws

    def gradient(self, batch: Batch, rows: Array, objective: Objective) -> tuple[Array, Metrics]:
        loss_of = self.loss or (losses.a2c_loss if objective.clip_range < 0 else losses.ppo_loss)
        self._key = keys.fold(self._key, keys.NEXT)
        self.module.train()
        try:
            with seeded(self._key), torch.enable_grad():
                result = loss_of(self.module, self._minibatch(batch, rows, objective))
                if not (isinstance(result, tuple) and len(result) == 2 and getattr(result[0], "shape", None) == ()):
                    raise UsageError("a loss must return (loss, metrics): a scalar tensor, and a dict of numbers")
                grads = torch.autograd.grad(result[0], self._parameters, materialize_grads=True)
        finally:
            self.module.eval()
        torch._foreach_copy_(self._pieces, grads)
        return self._grad, {name: torch.as_tensor(value).item() for name, value in result[1].items()}

    def _minibatch(self, batch: Batch, rows: Array, objective: Objective) -> losses.Batch:
        network = self.policy.network
        obs, masks, actions, log_probs, advantages, targets = (torch.from_numpy(array[rows]) for array in batch)
        return losses.Batch(
            obs=network.inputs(obs.numpy())
            if isinstance(network, TorchNetwork)
            else normalized(self.policy.normalizer, obs.float()),
            actions=actions,
            log_probs=log_probs,
            advantages=losses.standardized(advantages) if objective.normalize_advantage else advantages,
            targets=targets,
            masks=masks if masks.numel() else None,
            ent_coef=objective.ent_coef,
            vf_coef=objective.vf_coef,
            clip_range=None if objective.clip_range < 0 else objective.clip_range,
            reduction="sum" if objective.summed else "mean",
            sizes=self.policy.actions.sizes.tolist(),
            log_std=self.log_std,
        )
