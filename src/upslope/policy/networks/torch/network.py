"""Any PyTorch module as a network: its trainable tensors become views of one flat vector."""

from __future__ import annotations

import contextlib
import copy
import functools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.kernels import noise
from upslope.policy.networks.entities import EntityNetwork
from upslope.policy.networks.torch import inputs
from upslope.policy.networks.torch.copies import drop_graphs, replica
from upslope.policy.networks.torch.entities import EntityModule
from upslope.policy.networks.torch.modules import MlpModule, NatureCNN
from upslope.policy.networks.torch.packing import Packing
from upslope.policy.normalizer import Normalizer
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations


@contextlib.contextmanager
def seeded(key: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    gpus = [device.index] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[index] for index in gpus)):
            generator.manual_seed(key)
        yield


def trainable(module: torch.nn.Module) -> list[torch.nn.Parameter]:
    """Each tensor that learns, once even if it is tied, in the order of the flat vector."""
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def pieces(flat: Array | torch.Tensor, parameters: list[torch.nn.Parameter]) -> list[torch.Tensor]:
    """Views of the start of a flat vector in the shapes of `parameters`."""
    sizes = [parameter.numel() for parameter in parameters]
    parts = torch.as_tensor(flat[: sum(sizes)]).split(sizes)
    return [part.view(parameter.shape) for part, parameter in zip(parts, parameters, strict=True)]


def bind(parameters: list[torch.nn.Parameter], views: list[torch.Tensor]) -> None:
    """Move each parameter into its view; again, if a module has set `weight.data`, as weight constraints do."""
    for parameter, view in zip(parameters, views, strict=False):
        if parameter.data_ptr() != view.data_ptr():
            parameter.data = view.copy_(parameter.detach())


def _as_array(tensor: torch.Tensor) -> Array:
    """Over the same memory. NumPy has no bfloat16, so those are seen as their bits."""
    return (tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor).detach().numpy()


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is torch.strided


def normalized(norm: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    shift, scale, limit = norm
    return torch.clamp((rows - shift) * scale, -limit, limit)


def stepped(module: torch.nn.Module, obs: Any, hidden_state: Array | None) -> Any:
    """What `module` gives for one step. A `hidden_state` of any width is advanced, in place."""
    if hidden_state is None or not hidden_state.size:
        return module(obs)
    *result, states = module(obs, torch.from_numpy(hidden_state).to(next(module.parameters()).device))
    hidden_state[:] = states.numpy(force=True)
    return result


@functools.cache
def _tell_unsaved(names: str) -> None:
    logging.getLogger("upslope").warning(
        f"A policy holds only dense tensors, so it leaves out the model's {names}. If training changes that, keep it"
        " in a dense buffer."
    )


class TorchNetwork:
    """`model` is a module, which is then trained in place; a function of the two spaces; or None for the CNN."""

    joint = True

    def __init__(
        self,
        model: Any,
        observations: Observations,
        actions: Actions,
        normalizer: Normalizer,
        critic: bool,
        seed: int,
        recurrent: int,
    ) -> None:
        self.recurrent = self.hidden_state_size = recurrent
        mixed = observations.dtype != np.uint8 and any(is_image(leaf.space) for leaf in observations.leaves)
        self.packing = Packing(observations) if mixed else None
        self.observations, self.actions, self.normalizer, self.has_critic = observations, actions, normalizer, critic
        with seeded(seed):
            if model is None:
                self.module: torch.nn.Module = NatureCNN(observations.space, actions.n_outputs, recurrent)
            else:
                made = isinstance(model, torch.nn.Module) or not callable(model)
                self.module = model if made else model(observations.space, actions.space)
            if not isinstance(self.module, torch.nn.Module):
                raise UsageError(f"model must be a torch.nn.Module or a function that makes one, not {self.module!r}")
            self._is_custom, self.holds_graphs = model is not None, False
            for name, parameter in self.module.named_parameters():
                if (parameter.requires_grad and parameter.dtype != torch.float32) or not parameter.is_cpu:
                    raise UsageError(
                        f"the model must be float32 on the CPU (device='cuda' trains a copy on the GPU);"
                        f" {name} is {parameter.dtype} on {parameter.device}"
                    )
            self.module.eval()
            self._parameters: list[torch.nn.Parameter] = []
            self._views: list[torch.Tensor] = []
            with torch.no_grad():  # checks the outputs' shapes, and lets lazy layers take theirs
                self.forward(np.zeros((2, observations.size), observations.dtype), np.zeros((2, recurrent), np.float32))
        self._bind()

    def _bind(self) -> None:
        self._parameters = trainable(self.module)
        self.actor_size = sum(parameter.numel() for parameter in self._parameters)
        self.log_std_span = slice(self.actor_size, self.actor_size + self.actions.n_continuous)
        self.weights = np.zeros(self.log_std_span.stop, np.float32)
        self._views = pieces(self.weights, self._parameters)
        bind(self._parameters, self._views)

    @property
    def custom(self) -> torch.nn.Module | None:
        """The user's own module, fit to be copied."""
        if self._is_custom and self.holds_graphs:  # a learner says so after each pass
            self.holds_graphs = False
            drop_graphs(self.module)
        return self.module if self._is_custom else None

    @property
    def buffers(self) -> list[Array]:
        return [_as_array(buffer) for buffer in self.module.buffers() if _is_dense(buffer)]

    def describe(self) -> dict[str, Any]:
        kind = "cnn" if self.custom is None else "custom"
        return {"type": kind, "class": type(self.module).__name__, "critic": self.has_critic}

    def tensors(self) -> dict[str, Array]:
        state = self.module.state_dict()
        if left_out := [name for name, value in state.items() if not _is_dense(value)]:
            _tell_unsaved(", ".join(left_out))
        named = {f"model.{name}": _as_array(value) for name, value in state.items() if name not in left_out}
        return named | {"log_std": self.weights[self.log_std_span]}

    def twin(self) -> TorchNetwork:
        other = copy.copy(self)
        other.module = replica(self.module, {id(layer._buffers): layer._buffers for layer in self.module.modules()})
        other._bind()
        other.weights[:] = self.weights
        return other

    def perturb(self, keys: Array, scales: Array) -> None:
        noise.add(self.weights[: self.actor_size], keys, scales)

    def forward(self, obs: Array, hidden_state: Array | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        raw = torch.from_numpy(obs.copy())  # a copy, since a module may write to its input
        scaled = normalized(torch.from_numpy(self.normalizer.norm), raw) if self.normalizer.normalizes_obs else raw
        result = stepped(self.module, inputs.unflatten(self.observations.space, raw, scaled), hidden_state)
        bind(self._parameters, self._views)
        return inputs.split_outputs(result, len(obs), self.actions.n_outputs, self.has_critic)

    @torch.no_grad()
    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        outputs, value = self.forward(obs, hidden_state)
        out[:] = outputs.detach().numpy()
        if values is not None:
            values[:, 0] = value.detach().numpy()

    @torch.no_grad()
    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        out[:, 0] = self.forward(obs, copy.copy(hidden_state))[1].detach().numpy()


def module_of(network: Any) -> torch.nn.Module:
    """Any network as a module, over the same memory."""
    if isinstance(network, TorchNetwork):
        return network.module
    return EntityModule(network) if isinstance(network, EntityNetwork) else MlpModule(network)
