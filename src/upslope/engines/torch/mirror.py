"""A policy as PyTorch tensors: over its own memory, or mirrored on a device."""

from __future__ import annotations

import copy
from typing import Any, Self

import torch
from torch import Tensor

from upslope.engines.torch.cuda_graph import Graphed
from upslope.interfaces import Array
from upslope.kernels.torch import noise
from upslope.kernels.torch.devices import upload
from upslope.policy.core import PolicyCore
from upslope.policy.networks.torch import inputs
from upslope.policy.networks.torch.copies import replica
from upslope.policy.networks.torch.entities import EntityModule
from upslope.policy.networks.torch.modules import MlpModule
from upslope.policy.networks.torch.network import TorchNetwork, bind, module_of, normalized, stepped, trainable
from upslope.policy.networks.torch.precision import full_precision


class Tensors:
    """The module's trainable tensors and `log_std` are views of the flat `weights`."""

    def __init__(self, policy: PolicyCore) -> None:
        self.policy, network = policy, policy.network
        self.module = module_of(network)
        self.weights, self.norm = torch.from_numpy(policy.weights), torch.from_numpy(policy.normalizer.norm)
        self._places = [
            ((p.data_ptr() - self.weights.data_ptr()) // 4 if p.numel() else 0, p.shape) for p in trainable(self.module)
        ]
        self._places.append((network.log_std_span.start, torch.Size([policy.actions.n_continuous])))
        self._bound = trainable(self.module), self.pieces(self.weights)

    def pieces(self, flat: Tensor) -> list[Tensor]:
        """Views of a vector like `weights`, in the shapes of the trainable tensors and then of `log_std`."""
        return [flat[offset : offset + shape.numel()].view(shape) for offset, shape in self._places]

    def after_pass(self) -> None:
        """Catch up with what a pass through the module may have done to it."""
        bind(*self._bound)
        if isinstance(self.policy.network, TorchNetwork):
            self.policy.network.holds_graphs = True

    def inputs(self, rows: Tensor) -> Any:
        """Raw observation rows as the module takes them."""
        if isinstance(self.module, EntityModule):
            return self.module.inputs(rows, self.norm)
        scaled = normalized(self.norm, rows) if self.policy.normalizer.normalizes_obs else rows
        if isinstance(self.module, MlpModule):
            return scaled.float()
        return inputs.unflatten(self.policy.inputs.space, rows, scaled)


class Mirror(Tensors):
    """A copy on a device, which acts and learns there. Between iterations, the policy's own arrays are the truth."""

    joint = True

    def __init__(self, policy: PolicyCore, device: torch.device) -> None:
        super().__init__(policy)
        self.device, self._host, self.hidden_state_size = device, self._state(), policy.network.hidden_state_size
        self.norm = self.norm.to(device, copy=True)
        custom = isinstance(policy.network, TorchNetwork) and policy.network.custom is not None  # may branch on data
        self._graphable = device.type == "cuda" and not custom and not self.hidden_state_size
        buffers = {id(buffer): buffer.to(device, copy=True) for buffer in self.module.buffers()}  # tied ones stay tied
        module = replica(self.module, buffers)
        for layer in module.modules():
            if isinstance(layer, torch.nn.RNNBase):  # cuDNN would move its weights out of the flat vector
                vars(layer)["flatten_parameters"] = lambda: None
        self._adopt(module.to(device))

    def upload(self) -> None:
        for ours, theirs in zip(self._state(), self._host, strict=True):
            ours.copy_(theirs)
        self.follow_normalizer()

    def follow_normalizer(self) -> None:
        self.norm.copy_(torch.from_numpy(self.policy.normalizer.norm))

    def download(self) -> None:
        for ours, theirs in zip(self._state(), self._host, strict=True):
            theirs.copy_(ours)

    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        if self._graphable and values is not None:  # a rollout, whose batch keeps its size
            both = self._graph(obs)(obs)
            out[:], values[:] = both[:, :-1], both[:, -1:]
            return
        outputs, value = self._forward(upload(obs, self.device), hidden_state)
        out[:] = outputs.numpy(force=True)
        if values is not None:
            values[:, 0] = value.numpy(force=True)

    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        out[:, 0] = self._forward(upload(obs, self.device), copy.copy(hidden_state))[1].numpy(force=True)

    def twin(self) -> Self:
        other = copy.copy(self)
        following = {id(module._buffers): module._buffers for module in self.module.modules()}
        other._adopt(replica(self.module, following))
        return other

    def perturb(self, keys: Array, scales: Array) -> None:
        noise.add(self.weights[: self.policy.network.actor_size], keys, scales)

    def _state(self) -> list[Tensor]:
        return [self.weights, *(x.detach() for x in self.module.buffers() if x.layout is torch.strided)]

    def _adopt(self, module: torch.nn.Module) -> None:
        self.module, self.weights = module, self.weights.to(self.device, copy=True)
        self._graphs: dict[tuple[int, bool], Graphed] = {}
        module.eval()
        self._bound = trainable(module), self.pieces(self.weights)
        for parameter, piece in zip(*self._bound, strict=False):
            parameter.data = piece

    def _graph(self, obs: Array) -> Graphed:
        key = len(obs), self.policy.normalizer.normalizes_obs
        if key not in self._graphs:
            self._graphs[key] = Graphed(lambda rows: torch.column_stack(self._forward(rows, None)), obs, self.device)
        return self._graphs[key]

    @torch.no_grad()
    def _forward(self, rows: Tensor, hidden_state: Array | None) -> tuple[Tensor, Tensor]:
        width, critic = self.policy.actions.n_outputs, self.policy.network.has_critic
        with full_precision:
            result = stepped(self.module, self.inputs(rows), hidden_state)
        bind(*self._bound)
        return inputs.split_outputs(result, len(rows), width, critic)
