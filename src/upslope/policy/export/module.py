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
from upslope.policy.controller import Controller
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
    """

    norm: Tensor
    mapping: Tensor
    widest = torch.float64  # of the device

    def __init__(self, policy: Controller) -> None:
        super().__init__()
        network = policy.network
        self.flat = not isinstance(network, TorchNetwork)
        self.network = replica(network.module if isinstance(network, TorchNetwork) else MlpModule(policy.perceptron))
        self.observation_space, self.action_space = policy.observation_space, policy.action_space
        self.sizes, self.spans = policy.actions.sizes.tolist(), policy.actions.spans
        self.normalizes = policy.normalizer.normalizes_obs
        self.register_buffer("norm", torch.tensor(policy.normalizer.norm[:, : None if self.normalizes else 0]))
        self.register_buffer("mapping", torch.tensor(policy.actions.mapping))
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

    def outputs(self, obs: Any) -> Any:
        pieces = [flatten_leaf(leaf.space, leaf.pick(obs)) for leaf in leaves(self.observation_space)]
        raw = scaled = torch.cat(pieces, 1)
        if self.normalizes:
            scaled = torch.minimum(torch.maximum((raw - self.norm[0]) * self.norm[1], -self.norm[2]), self.norm[2])
        return self.network(scaled if self.flat else unflatten(self.observation_space, raw, scaled))

    def forward(self, obs: Any, mask: Tensor | None = None) -> Any:
        return nest(self.action_space, iter(self.actions(obs, mask)))

    def actions(self, obs: Any, mask: Tensor | None) -> list[Tensor]:
        result = self.outputs(obs)
        outputs, count = result[0] if isinstance(result, tuple | list) else result, sum(self.sizes)
        logits = outputs[:, :count] if mask is None else outputs[:, :count].masked_fill(~mask.bool(), -torch.inf)
        parts = [part.argmax(1, keepdim=True) for part in logits.split(self.sizes, 1)] if count else []
        parts += [outputs[:, count:]] if outputs.shape[1] > count else []
        controls = to_controls(self.mapping, torch.cat([x.to(self.widest) for x in parts], 1))
        return [
            _as_member(leaf.space, controls[:, span])
            for leaf, span in zip(leaves(self.action_space), self.spans, strict=True)
        ]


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
        rest = iter(tensors)
        return self.inner.actions(nest(self.inner.observation_space, rest), next(rest, None))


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


def to_onnx(policy: Controller, example: dict[str, Array]) -> Any:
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
    names = [*example, *ports.outputs(policy.action_space)]
    renamed = {end.name: name for end, name in zip(ends, names, strict=True)}
    for end in ends:
        end.name = renamed[end.name]
    for node in model.graph.node:
        for values in (node.input, node.output):
            values[:] = [renamed.get(value, value) for value in values]
    return model
