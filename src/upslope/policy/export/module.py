"""A policy as an ordinary PyTorch module, and that module through torch's ONNX exporter."""

from __future__ import annotations

import io
import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.policy.export import ports
from upslope.policy.networks.torch.copies import replica
from upslope.policy.networks.torch.inputs import flatten_leaf, unflatten
from upslope.policy.networks.torch.modules import MlpModule
from upslope.policy.networks.torch.network import TorchNetwork
from upslope.spaces.actions import to_controls
from upslope.spaces.tree import leaves, nest


class PolicyModule(torch.nn.Module):
    """`module(obs, mask=None)` maps a batch of raw observations to the actions that `predict` gives.

    `module.outputs(obs)` gives the network's own, differentiable outputs. The weights are a copy.
    With memory, both take `state=`, and `module` gives `(actions, next_state)`. None or zeros start an episode.
    """

    norm: Tensor
    mapping: Tensor
    sources: Tensor
    widest = torch.float64  # of the device

    def __init__(self, policy: PolicyCore) -> None:
        super().__init__()
        network = policy.network
        self.flat = not isinstance(network, TorchNetwork)
        self.network = replica(network.module if isinstance(network, TorchNetwork) else MlpModule(policy.mlp))
        self.observation_space, self.action_space = policy.observation_space, policy.action_space
        self.sizes, self.spans = policy.actions.sizes.tolist(), policy.actions.spans
        self.continuous, self.squashed = policy.actions.n_continuous, policy.actions.squashed
        self.normalizes = policy.normalizer.normalizes_obs
        self.register_buffer("norm", torch.tensor(policy.normalizer.norm[:, : None if self.normalizes else 0]))
        self.register_buffer("mapping", torch.tensor(policy.actions.mapping))
        self.input_space, self.state_sizes = policy.inputs.space, ports.state_sizes(policy)
        self.state_size = sum(self.state_sizes)
        if policy.frame_stack:
            self.register_buffer(
                "sources", torch.tensor(np.array([policy.frame_stack.first, policy.frame_stack.later]))
            )
        self.eval()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Every move comes through here. Apple's GPU has no float64, so there actions are rescaled in float32."""
        try:
            fn(torch.zeros(0, dtype=torch.float64, device="cpu"))
            self.widest = torch.float64
        except TypeError:
            self.float()
            self.widest = torch.float32
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def outputs(self, obs: Any, state: Tensor | None = None) -> Any:
        return self._run(obs, state)[0]

    def forward(self, obs: Any, mask: Tensor | None = None, state: Tensor | None = None) -> Any:
        results = iter(self.actions(obs, mask, state))
        action = nest(self.action_space, results)
        return (action, next(results)) if self.state_size else action

    def actions(self, obs: Any, mask: Tensor | None, state: Tensor | None = None) -> list[Tensor]:
        """One for each simple space of the action; then, with memory, the next state."""
        result, kept = self._run(obs, state)
        outputs, count = result[0] if isinstance(result, tuple | list) else result, sum(self.sizes)
        logits = outputs[:, :count] if mask is None else outputs[:, :count].masked_fill(~mask.bool(), -torch.inf)
        parts = [part.argmax(1, keepdim=True) for part in logits.split(self.sizes, 1)] if count else []
        means = outputs[:, count : count + self.continuous]
        parts += [means.tanh() if self.squashed else means] if self.continuous else []
        controls = to_controls(self.mapping, torch.cat([x.to(self.widest) for x in parts], 1))
        members = [
            _as_member(leaf.space, controls[:, span])
            for leaf, span in zip(leaves(self.action_space), self.spans, strict=True)
        ]
        kept += self._as_observed(controls) if self.state_sizes[-1] else []
        return [*members, torch.cat(kept, 1)] if kept else members

    def _run(self, obs: Any, state: Tensor | None) -> tuple[Any, list[Tensor]]:
        """The network's result, and the next state as far as the action."""
        raw = torch.cat([flatten_leaf(leaf.space, leaf.pick(obs)) for leaf in leaves(self.observation_space)], 1)
        state = raw.new_zeros(raw.shape[0], self.state_size) if state is None else state
        (h, begun, row, action), kept = state.split(self.state_sizes, 1), []
        if begun.shape[1]:
            sources = torch.cat([row, raw, action], 1)
            raw = torch.where(begun != 0, sources[:, self.sources[1]], sources[:, self.sources[0]])
            kept = [torch.ones_like(begun), raw]
        scaled = raw
        if self.normalizes:
            scaled = torch.minimum(torch.maximum((raw - self.norm[0]) * self.norm[1], -self.norm[2]), self.norm[2])
        x = scaled if self.flat else unflatten(self.input_space, raw, scaled)
        if not h.shape[1]:
            return self.network(x), kept
        outputs, value, h = self.network(x, h)
        return (outputs, value), [h, *kept]

    def _as_observed(self, controls: Tensor) -> list[Tensor]:
        offset, scale = self.mapping[:2]
        raw = ((controls - offset) / torch.where(scale > 0, scale, 1)).float()
        hot = [(raw[:, i, None] == torch.arange(n, device=raw.device)).float() for i, n in enumerate(self.sizes)]
        return [*hot, raw[:, len(self.sizes) :]] if raw.shape[1] > len(hot) else hot


def _as_member(space: spaces.Space[Any], controls: Tensor) -> Tensor:
    dtype = getattr(torch, np.dtype(space.dtype).name)
    dtype = controls.dtype if dtype is torch.float64 else dtype
    return (controls if dtype.is_floating_point else controls.round()).reshape(-1, *(space.shape or ())).to(dtype)


class _Ported(torch.nn.Module):
    """The exporter wants a flat list of tensors each way."""

    def __init__(self, inner: PolicyModule) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        state, rest = (tensors[-1], iter(tensors[:-1])) if self.inner.state_size else (None, iter(tensors))
        return self.inner.actions(nest(self.inner.observation_space, rest), next(rest, None), state)


def _traced(module: _Ported, tensors: list[Tensor]) -> Any:
    import onnx

    if torch.__version__ >= "2.7":
        shapes = ([{0: "batch"}] * len(tensors),)
        program = torch.onnx.export(module, (tensors,), dynamic_shapes=shapes, dynamo=True, verbose=False)
        assert program
        return program.model_proto
    # Before that, the exporter above freezes the batch or fails.
    file: Any = io.BytesIO()
    inputs, outputs = ([f"{side}{i}" for i in range(len(x))] for side, x in (("in", tensors), ("out", module(tensors))))
    axes = {name: {0: "batch"} for name in inputs + outputs}
    torch.onnx.export(module, (tensors,), file, input_names=inputs, output_names=outputs, dynamic_axes=axes)
    return onnx.load_from_string(file.getvalue())


def to_onnx(policy: PolicyCore, example: dict[str, Array]) -> Any:
    """`example` has a batch for each input, by name."""
    import onnx

    tensors = [torch.from_numpy(batch[:2].copy()) for batch in example.values()]
    chatty = logging.getLogger("torch.onnx")
    level = chatty.level
    chatty.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            traced = _traced(_Ported(PolicyModule(policy)).eval(), tensors)
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).strip().splitlines()[:2])
        raise UsageError(f"PyTorch cannot export this model: {cause}") from error
    finally:
        chatty.setLevel(level)
    # The exporter names values after their operations, and "view" or "linear" may be a user's key too.
    model = onnx.compose.add_prefix(traced, "upslope:", rename_functions=False)
    ends = [*model.graph.input, *model.graph.output]
    names = [*example, *ports.output_names(policy)]
    renamed = {end.name: name for end, name in zip(ends, names, strict=True)}
    for end in ends:
        end.name = renamed[end.name]
    for node in model.graph.node:
        for values in (node.input, node.output):
            values[:] = [renamed.get(value, value) for value in values]
    return model
