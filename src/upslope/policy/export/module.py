"""A policy as an ordinary PyTorch module, and that module through torch's ONNX exporter."""

from __future__ import annotations

import contextlib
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
from upslope.policy.networks.torch.entities import EntityModule
from upslope.policy.networks.torch.inputs import flatten_leaf, unflatten
from upslope.policy.networks.torch.network import TorchNetwork, module_of
from upslope.policy.networks.torch.precision import full_precision
from upslope.spaces.actions import to_controls
from upslope.spaces.tree import choices, leaves, nest


class PolicyModule(torch.nn.Module):
    """`module(obs, mask=None)` maps a batch of raw observations to the actions that `predict` gives.

    `module.outputs(obs)` gives the network's own, differentiable outputs. The weights are a copy.
    With memory, both take `state=`, and `module` gives `(actions, next_state)`. None or zeros start an episode.

    It raises where `predict` would, on a NaN or a mask that allows nothing. With `return_valid` it does as the ONNX
    graph does, and gives last a flag for each row.
    """

    norm: Tensor
    mapping: Tensor
    sources: Tensor
    no_choices: Tensor
    limits: Tensor
    widest = torch.float64  # of the device

    def __init__(self, policy: PolicyCore) -> None:
        super().__init__()
        network = policy.network
        self.flat = not isinstance(network, TorchNetwork)
        self.network = replica(module_of(network))
        self.observation_space, self.action_space = policy.observation_space, policy.action_space
        self.sizes, self.spans = policy.actions.sizes.tolist(), policy.actions.spans
        self.continuous, self.squashed = policy.actions.n_continuous, policy.actions.squashed
        self.normalizes = policy.normalizer.normalizes_obs
        width = None if self.normalizes or policy.entities else 0
        self.register_buffer("norm", torch.tensor(policy.normalizer.norm[:, :width]))
        self.register_buffer("mapping", torch.tensor(policy.actions.mapping))
        self.register_buffer(
            "no_choices", torch.tensor(ports.no_choices(policy), dtype=torch.float64), persistent=False
        )
        self.masked = policy.masked
        self.input_space, self.state_sizes = policy.inputs.space, ports.state_sizes(policy)
        self.state_size = sum(self.state_sizes)
        if policy.frame_stack:
            self.register_buffer(
                "sources", torch.tensor(np.array([policy.frame_stack.first, policy.frame_stack.later]))
            )
        if policy.rate_limit:
            self.register_buffer("limits", torch.tensor(ports.limits(policy)))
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

    def forward(
        self, obs: Any, mask: Tensor | None = None, state: Tensor | None = None, *, return_valid: bool = False
    ) -> Any:
        if mask is None and self.masked:
            raise UsageError("this policy trained with action masks, so it needs mask=; all true allows every action")
        *members, valid = self.actions(obs, mask, state)
        if not (return_valid or valid.is_meta or _is_traced() or valid.all()):
            raise UsageError(
                f"there is no action for row {int(valid.int().argmin())}: its observation, state or output is not"
                " finite, a category is unknown, or its mask allows nothing. return_valid=True flags such rows"
            )
        rest = iter(members)
        results = (nest(self.action_space, rest), *rest, *[valid] * return_valid)
        return results if len(results) > 1 else results[0]

    def actions(self, obs: Any, mask: Tensor | None, state: Tensor | None = None) -> list[Tensor]:
        """One for each simple space of the action; then, with memory, the next state; and then which rows are valid."""
        result, kept, checks = self._run(obs, state)
        outputs, count = result[0] if isinstance(result, tuple | list) else result, sum(self.sizes)
        logits, means = outputs[:, :count], outputs[:, count : count + self.continuous]
        allowed = torch.ones_like(logits, dtype=torch.bool) if mask is None else mask.bool().expand_as(logits)
        # A model may give -inf for an option that it masks itself.
        checks += self._any_option(allowed & _finite(logits))
        checks += [~allowed | (logits < torch.inf)] if count else []
        checks += [_finite(means)] if self.continuous else []
        valid = torch.cat(checks, 1).all(1, keepdim=True)
        parts = []
        if count:
            logits = logits.masked_fill(~valid, 0).masked_fill(~allowed, -torch.inf)
            parts += [part.argmax(1, keepdim=True) for part in logits.split(self.sizes, 1)]
        if self.continuous:
            means = means.masked_fill(~valid, 0)
            parts.append(means.tanh() if self.squashed else means)
        controls = to_controls(self.mapping, torch.cat([x.to(self.widest) for x in parts], 1))
        if count and mask is not None:
            chosen = torch.where(
                torch.cat(self._any_option(allowed), 1), controls[:, : len(self.sizes)], self.no_choices
            )
            controls = torch.cat([chosen, controls[:, len(self.sizes) :]], 1) if self.continuous else chosen
        moved: list[Tensor] = []
        if self.state_sizes[-1]:
            controls, *moved = self._limited(controls, state, valid)
        members = [
            _as_member(leaf.space, controls[:, span])
            for leaf, span in zip(leaves(self.action_space), self.spans, strict=True)
        ]
        kept += self._as_observed(controls) if self.state_sizes[-2] else []
        if kept := kept + moved:
            after = torch.cat(kept, 1)
            members.append(torch.where(valid, after, torch.zeros_like(after) if state is None else state))
        return [*members, valid[:, 0]]

    def _limited(self, controls: Tensor, state: Tensor | None, valid: Tensor) -> tuple[Tensor, Tensor]:
        """As in the ONNX graph."""
        (rest, step, low, high), wanted = self.limits, controls[:, len(self.sizes) :]
        moved = torch.zeros_like(wanted) if state is None else state[:, -self.continuous :].to(wanted.dtype)
        last = torch.minimum(torch.maximum(rest + moved.masked_fill(~_finite(moved), 0), low), high)
        sent = torch.minimum(torch.maximum(torch.where(valid, wanted, last), last - step), last + step)
        return torch.cat([controls[:, : len(self.sizes)], sent], 1) if self.sizes else sent, (sent - rest).float()

    def _any_option(self, flags: Tensor) -> list[Tensor]:
        """A column for each choice."""
        return [part.any(1, keepdim=True) for part in flags.split(self.sizes, 1)] if self.sizes else []

    def _run(self, obs: Any, state: Tensor | None) -> tuple[Any, list[Tensor], list[Tensor]]:
        """The network's result, the next state as far as the action, and flags that are all set for sound inputs."""
        found = leaves(self.observation_space)
        pieces = [flatten_leaf(leaf.space, leaf.pick(obs)) for leaf in found]
        raw = torch.cat(pieces, 1)
        checks = [_finite(x) for x in (raw, state) if x is not None]
        checks += [
            piece.sum(1, keepdim=True) == len(choices(leaf.space))
            for leaf, piece in zip(found, pieces, strict=True)
            if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
        ]
        state = raw.new_zeros(raw.shape[0], self.state_size) if state is None else state
        (h, begun, row, action, _), kept = state.split(self.state_sizes, 1), []
        if begun.shape[1]:
            sources = torch.cat([row, raw, action], 1)
            raw = torch.where(begun != 0, sources[:, self.sources[1]], sources[:, self.sources[0]])
            kept = [torch.ones_like(begun), raw]
        scaled: Any = raw
        if isinstance(self.network, EntityModule):
            scaled = self.network.inputs(raw, self.norm)
        elif self.normalizes:
            scaled = torch.minimum(torch.maximum((raw - self.norm[0]) * self.norm[1], -self.norm[2]), self.norm[2])
        x = scaled if self.flat else unflatten(self.input_space, raw, scaled)
        with contextlib.nullcontext() if _is_traced() or not raw.is_cuda else full_precision:
            if not h.shape[1]:
                return self.network(x), kept, checks
            outputs, value, h = self.network(x, h)
        return (outputs, value), [h, *kept], checks

    def _as_observed(self, controls: Tensor) -> list[Tensor]:
        offset, scale = self.mapping[:2]
        raw = ((controls - offset) / torch.where(scale > 0, scale, 1)).float()
        hot = [(raw[:, i, None] == torch.arange(n, device=raw.device)).float() for i, n in enumerate(self.sizes)]
        return [*hot, raw[:, len(self.sizes) :]] if raw.shape[1] > len(hot) else hot


def _finite(x: Tensor) -> Tensor:
    return x.abs() < torch.inf


def _is_traced() -> bool:
    """Then tensors have no values to branch on."""
    return torch.compiler.is_compiling() or torch._C._get_tracing_state() is not None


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
