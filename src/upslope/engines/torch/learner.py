"""Gradients by autograd, gathered into the flat vector."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from upslope.engines.torch.buffers import Buffers
from upslope.engines.torch.losses import actor_critic
from upslope.engines.torch.mirror import Tensors
from upslope.errors import UsageError
from upslope.interfaces import Array, Batch, Metrics, Sequences
from upslope.kernels import keys
from upslope.kernels.sequences import pack
from upslope.objectives import Objective
from upslope.optim.flat import Optimizer
from upslope.policy.networks.torch.network import seeded, trainable
from upslope.settings.common import Settings


@functools.cache
def _built_in(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.losses.{name}:{name}_loss")


class _Unrolled(torch.nn.Module):
    """A recurrent module over packed sequences, which a loss calls like any other."""

    def __init__(self, module: torch.nn.Module, hidden_state: Tensor, counts: list[int]) -> None:
        super().__init__()
        self.module, self.hidden_state, self.counts = module, hidden_state, counts

    def forward(self, obs: Any) -> Any:
        return self.module(obs, self.hidden_state, self.counts)[:2]


class TorchLearner:
    """A gradient leaves the module as it was, so it can serve as a measurement. Buffers move when the weights do."""

    def __init__(self, tensors: Tensors, loss: Any, key: int) -> None:
        self.tensors, self.loss = tensors, loss
        self.log_std = tensors.pieces(tensors.weights)[-1].detach().requires_grad_()
        self._parameters = [*trainable(tensors.module), self.log_std]
        self._grad = torch.zeros_like(tensors.weights)
        self._pieces = tensors.pieces(self._grad)
        self._buffers = Buffers(tensors.module)
        self._bounds = tensors.weights.new_tensor(tensors.policy.actions.raw_bounds())
        self._key = key  # seeds dropout, and whatever else the module draws
        # Once glibc has freed a block this large, it keeps a pass's memory for the next one: see mallopt(3).
        np.empty(31 << 20, np.uint8)

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        optimizer = self._optimizer(settings, total_steps)
        optimizer.after_step.append(self._buffers.advance)
        return optimizer

    def _optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return Optimizer(settings, self.tensors.policy.weights, total_steps)

    def load(self, batch: Batch, sequences: Sequences | None = None) -> None:
        self._batch, self._sequences = batch, sequences

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Array, Metrics]:
        metrics = self._differentiate(rows, objective, update)
        return self._grad.numpy(), {name: value.item() for name, value in metrics.items()}

    def _columns(self, rows: Array) -> Iterable[Tensor]:
        return (torch.from_numpy(array[rows]) for array in self._batch)

    def _differentiate(self, rows: Array, objective: Objective, update: int) -> dict[str, Tensor]:
        loss_of = self.loss or _built_in(objective.name())
        module = self.tensors.module
        if self._sequences:
            rows, counts = pack(rows, self._sequences.previous)
            hidden_state = self._grad.new_tensor(self._sequences.hidden_states[rows[: counts[0]]])
            module = _Unrolled(module, hidden_state, counts.tolist())
        module.train()
        try:
            with seeded(keys.fold(self._key, update), self._grad.device), torch.enable_grad(), self._buffers.held():
                result = loss_of(module, self._minibatch(self._columns(rows), objective))
                if not (isinstance(result, tuple) and len(result) == 2 and getattr(result[0], "shape", None) == ()):
                    raise UsageError("a loss must return (loss, metrics): a scalar tensor, and a dict of numbers")
                with torch.autograd.set_multithreading_enabled(False):  # handing over to the GPU's thread is slower
                    grads = torch.autograd.grad(result[0], self._parameters, materialize_grads=True)
        finally:
            module.eval()
            self.tensors.after_pass()
        # An embedding's may be sparse, and in PyTorch 2.5 the zeros for an unused parameter ask for gradients.
        torch._foreach_copy_(self._pieces, [grad.detach().to_dense() for grad in grads])
        return {name: torch.as_tensor(value).detach() for name, value in result[1].items()}

    def _minibatch(self, columns: Iterable[Tensor], objective: Objective) -> actor_critic.Batch:
        obs, masks, actions, log_probs, advantages, targets = columns
        packing = self.tensors.policy.packing
        return actor_critic.Batch(
            obs=self.tensors.inputs(packing.unpack(obs) if packing else obs),
            actions=actions,
            log_probs=log_probs,
            advantages=actor_critic.standardized(advantages) if objective.normalize_advantage else advantages,
            targets=targets,
            masks=masks if masks.numel() else None,
            ent_coef=objective.ent_coef,
            vf_coef=objective.vf_coef,
            clip_range=getattr(objective, "clip_range", None),
            reduction="sum" if objective.summed else "mean",
            sizes=self.tensors.policy.actions.sizes.tolist(),
            log_std=self.log_std,
            bound_coef=objective.bound_coef,
            mean_coef=objective.mean_coef,
            bounds=self._bounds,
        )
