"""The learners of DQN and SAC by autograd: for images, your own model and the GPU, and to check the compiled ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from upslope.engines.torch.buffers import Buffers
from upslope.engines.torch.losses import dqn, sac
from upslope.engines.torch.mirror import Mirror, Tensors
from upslope.interfaces import Q_VALUES, SQUASHED, Array, Metrics, State
from upslope.kernels.replay import Transitions
from upslope.kernels.torch.devices import upload
from upslope.optim.flat import Optimizer
from upslope.optim.torch_flat import DeviceOptimizer
from upslope.policy.core import PolicyCore
from upslope.policy.networks.torch.critics import CnnCritics
from upslope.policy.networks.torch.inputs import split_outputs
from upslope.policy.networks.torch.network import normalized, seeded, trainable
from upslope.settings.common import Settings


class _Learner:
    _live: Tensor  # the weights that the target network follows
    _target: Tensor

    def __init__(self, policy: PolicyCore) -> None:
        self._policy, self._mirror = policy, policy.actor if isinstance(policy.actor, Mirror) else None
        self._tensors = self._mirror or Tensors(policy)
        self._grad = torch.zeros_like(self._tensors.weights)
        self._buffers = Buffers(self._tensors.module)

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return self._optimizer(settings, self._tensors.weights, total_steps)

    def load(self, batch: Transitions) -> None:
        if self._mirror:
            self._mirror.follow_normalizer()
        self._batch: Any = Transitions._make(map(self._tensor, batch))

    def follow(self, tau: float) -> None:
        self._target.lerp_(self._live, tau)

    def settle(self) -> None:
        if self._mirror:
            self._mirror.download()

    def state(self) -> State:
        return {"target": self._target.numpy(force=True)}

    def restore(self, state: State) -> None:
        self._target.copy_(torch.tensor(state["target"]))

    def _optimizer(self, settings: Settings, weights: Tensor, total_steps: int) -> Optimizer:
        if self._mirror:
            return DeviceOptimizer(settings, weights, total_steps)
        return Optimizer(settings, weights.numpy(), total_steps)

    def _tensor(self, array: Array) -> Tensor:
        return upload(array, self._grad.device)

    def _outputs(self, rows: Tensor, weights: Tensor | None = None) -> Tensor:
        """The network's, under its own weights or under a vector like them."""
        module, obs = self._tensors.module, self._tensors.inputs(rows.clone())  # a module may write to its input
        if weights is None:
            result = module(obs)
        else:
            names = [name for name, parameter in module.named_parameters() if parameter.requires_grad]
            named = dict(zip(names, self._tensors.pieces(weights), strict=False))
            result = torch.func.functional_call(module, named, (obs,))
        return split_outputs(result, len(rows), self._policy.actions.n_outputs, need_value=False)[0]

    def _differentiate(self, loss_of: Callable[[], tuple[Tensor, dict[str, Tensor]]], key: int) -> tuple[Any, Metrics]:
        """By the policy's weights. Only in this pass do dropout and BatchNorm act as in training."""
        module = self._tensors.module
        module.train()
        try:
            with seeded(key, self._grad.device), torch.enable_grad(), self._buffers.held():
                loss, metrics = loss_of()
                grads = torch.autograd.grad(loss, trainable(module), materialize_grads=True)
        finally:
            module.eval()
            self._tensors.after_pass()
        self._buffers.advance()
        self._grad.zero_()  # an optimizer on a device uses it up, and `log_std` has no piece to refill
        for piece, grad in zip(self._tensors.pieces(self._grad), grads, strict=False):
            piece.copy_(grad.detach().to_dense())
        return self._result(self._grad, metrics)

    def _result(self, grad: Tensor, metrics: dict[str, Tensor]) -> tuple[Any, Metrics]:
        return grad if self._mirror else grad.numpy(), {name: value.item() for name, value in metrics.items()}


class TorchQLearner(_Learner):
    def __init__(self, policy: PolicyCore) -> None:
        super().__init__(policy)
        self._live, self._target = self._tensors.weights, self._tensors.weights.clone()

    def gradient(self, key: int) -> tuple[Array, Metrics]:
        batch = self._batch
        with torch.no_grad():
            y = dqn.dqn_target(self._outputs, functools.partial(self._outputs, weights=self._target), batch)
        return self._differentiate(lambda: dqn.dqn_loss(self._outputs, batch.obs, batch.actions, y), key)


class TorchSoftLearner(_Learner):
    def __init__(self, policy: PolicyCore) -> None:
        super().__init__(policy)
        assert policy.critics
        self._critics, self._host = policy.critics, torch.from_numpy(policy.critics.weights)
        self._live = self._host.to(self._grad.device)
        self._target = self._live.clone()

    def critic_optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        return self._optimizer(settings, self._live, total_steps)

    def critic_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        batch, weights = self._batch, self._live.detach().requires_grad_()
        with torch.no_grad():
            y = sac.sac_target(self._outputs, self._twins(self._target), batch, self._tensor(noise), alpha)
        with torch.enable_grad():
            loss, metrics = sac.critic_loss(self._twins(weights), batch.obs, batch.actions, y)
        return self._result(torch.autograd.grad(loss, weights)[0], metrics)

    def actor_gradient(self, noise: Array, alpha: float, key: int) -> tuple[Array, Metrics]:
        arguments = self._outputs, self._twins(self._live), self._batch.obs, self._tensor(noise), alpha
        return self._differentiate(lambda: sac.actor_loss(*arguments), key)

    def settle(self) -> None:
        super().settle()
        if self._mirror:
            self._host.copy_(self._live)

    def _twins(self, weights: Tensor) -> sac.Twins:
        """The critics, under a vector like their weights."""
        critics, norm = self._critics, self._tensors.norm

        def value(tower: Array, x: Tensor) -> Tensor:
            for i, (offset, n_in, n_out) in enumerate(tower.tolist()):
                layer = weights[offset : offset + (n_in + 1) * n_out].view(n_in + 1, n_out)
                x = torch.addmm(layer[-1], x if i == 0 else x.relu() if critics.relu else x.tanh(), layer[:-1])
            return x[:, 0]

        def values(rows: Tensor, actions: Tensor) -> Tensor:
            seen = critics.features(weights, norm, rows) if isinstance(critics, CnnCritics) else normalized(norm, rows)
            return torch.stack([value(tower, torch.cat([seen, actions], 1)) for tower in critics.towers])

        return values


LEARNERS = {Q_VALUES: TorchQLearner, SQUASHED: TorchSoftLearner}
