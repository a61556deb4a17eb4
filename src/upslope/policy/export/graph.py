"""A policy of the compiled engine as an ONNX graph, built without PyTorch."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import onnx
from gymnasium import spaces
from onnx import helper, numpy_helper

from upslope.kernels.entities import PADDING
from upslope.policy.core import PolicyCore
from upslope.policy.export import ports
from upslope.spaces.actions import Actions
from upslope.spaces.entities import Entities
from upslope.spaces.frame_stack import FrameStack
from upslope.spaces.tree import Leaf, choices

OPSET = 18


class _Graph:
    """`graph("Add", x, y)` adds a node and gives the name of its result. Arrays become constants.

    An empty name stands for a value of no columns, and is left out.
    """

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.checks: list[str] = []  # flags that must all be set in a row for its action to be valid
        self._names = (f"upslope:{i}" for i in itertools.count())

    def __call__(self, op: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        named = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        named = list(filter(None, named))
        label = f"{op}_{len(self.nodes)}"  # onnxruntime 1.19 refuses a graph once it has fused two nameless nodes
        self.nodes.append(helper.make_node(op, named, [name or next(self._names)], label, **attributes))
        return str(self.nodes[-1].output[0])

    def cast(self, x: str, dtype: Any, name: str | None = None) -> str:
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), name=name)

    def columns(self, x: str, start: int, count: int) -> str:
        return self("Slice", x, [start], [start + count], [1])

    def clip(self, x: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", x, low), high)

    def finite(self, x: str) -> str:
        return self("Less", self("Abs", x), np.float32(np.inf))

    def each_row(self, op: str, flags: str) -> str:
        """A column of flags: with ReduceMin whether all are set, and with ReduceMax whether any is."""
        return self.cast(self(op, self.cast(flags, np.float32), [1]), bool)

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value), next(self._names)))
        return str(self.constants[-1].name)


def _features(g: _Graph, name: str, leaf: Leaf) -> list[str]:
    x = g("Reshape", name, [-1, math.prod(leaf.space.shape)])
    if not isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
        x = g.cast(x, np.float32)
        g.checks.append(g.finite(x))
        return [x]
    x = g.cast(x, np.int64)
    hot = [
        g("Equal", g.columns(x, i, 1), np.arange(first, first + n)) for i, (n, first) in enumerate(choices(leaf.space))
    ]
    g.checks += [g.each_row("ReduceMax", flags) for flags in hot]
    return [g.cast(flags, np.float32) for flags in hot]


def _look_back(g: _Graph, frame_stack: FrameStack, obs: str, begun: str, row: str, action: str) -> str:
    sources = g("Concat", row, obs, action, axis=1)
    later, first = (g("Gather", sources, table, axis=1) for table in (frame_stack.later, frame_stack.first))
    return g("Where", g.cast(begun, bool), later, first)


def _linear(g: _Graph, policy: PolicyCore, layer: str, x: str) -> str:
    return g("Gemm", x, *(policy.tensors()[f"actor.{layer}.{part}"] for part in ("weight", "bias")))


def _gru(g: _Graph, policy: PolicyCore, x: str, h: str) -> str:
    width = policy.network.recurrent
    (a_r, a_z, a_n), (b_r, b_z, b_n) = (
        [g.columns(both, i * width, width) for i in range(3)]
        for both in (_linear(g, policy, "gru.0", x), _linear(g, policy, "gru.1", h))
    )
    n = g("Tanh", g("Add", a_n, g("Mul", g("Sigmoid", g("Add", a_r, b_r)), b_n)))
    return g("Add", n, g("Mul", g("Sigmoid", g("Add", a_z, b_z)), g("Sub", h, n)))


def _normalized(g: _Graph, policy: PolicyCore, x: str, features: slice = slice(None)) -> str:
    shift, scale, limit = policy.normalizer.norm[:, features]
    return g.clip(g("Mul", g("Sub", x, shift), scale), -limit, limit) if policy.normalizer.normalizes_obs else x


def _deep_set(g: _Graph, policy: PolicyCore, entities: Entities, obs: str) -> str:
    """The outputs of kernels.entities. Padding is computed too, and masked."""
    (start, count, width, flags, others, first, pointed), zero = entities.layout, np.float32(0)
    activation, depth, tensors = policy.mlp.activation.title(), len(policy.mlp.hidden), policy.tensors()

    def on_rows(layer: str, x: str, shared: str = "") -> str:
        x = g("Add", g("MatMul", x, tensors[f"actor.{layer}.weight"]), tensors[f"actor.{layer}.bias"])
        return g("Add", x, g("Unsqueeze", shared, [1])) if shared else x

    rows = g("Reshape", g.columns(obs, start, count * width), [-1, count, width])
    present = g("Greater", g("ReduceMax", g("Abs", rows), [2]), zero)
    if flags >= 0:
        column = g("Pad", g.columns(obs, flags, pointed), [0, 0, 0, count - pointed])
        rows = g("Concat", rows, g("Unsqueeze", column, [2]), axis=2)
    number = g("ReduceSum", g.cast(present, np.float32), [1], keepdims=0)
    parts = g("Gather", obs, others, axis=1) if len(others) else "", g("Log", g("Add", number, np.float32(1)))
    context = _normalized(g, policy, g("Concat", *parts, axis=1), slice(entities.row_size, None))
    rows = _normalized(g, policy, rows, slice(entities.row_size))
    e = g(activation, on_rows("embed.0", rows, _linear(g, policy, "embed.1", context)))
    mean = g("Div", g("ReduceSum", g("Where", present, e, zero), [1], keepdims=0), g("Max", number, np.float32(1)))
    most = g("ReduceMax", g("Where", present, e, np.float32(-1)), [1], keepdims=0)  # no activation is below -1
    rest = summary = g("Concat", context, mean, g("Where", g("Greater", number, zero), most, zero), axis=1)
    for i in range(depth if (extra := policy.actions.n_outputs - pointed) else 0):
        rest = _linear(g, policy, str(i), g(activation, rest) if i else rest)
    if not pointed:
        return rest
    z = on_rows("scorer.0", e, _linear(g, policy, "mix.0", summary))
    for i in range(1, depth):
        z = on_rows(f"scorer.{i}", g(activation, z))
    logits = g.columns(g("Squeeze", g("Where", present, z, np.float32(PADDING)), [2]), 0, pointed)
    before, after = (g.columns(rest, at, n) if n else "" for at, n in ((0, first), (first, extra - first)))
    return g("Concat", before, logits, after, axis=1)


def _network(g: _Graph, policy: PolicyCore, x: str, h: str) -> tuple[str, str]:
    """Its outputs, and its GRU's next state."""
    if policy.entities:
        return _deep_set(g, policy, policy.entities, x), h
    x = _normalized(g, policy, x)
    if policy.network.recurrent:
        x = g("Concat", x, h := _gru(g, policy, x, h), axis=1)
    for i in range(len(policy.mlp.hidden) + 1):
        x = _linear(g, policy, str(i), g(policy.mlp.activation.title(), x) if i else x)
    return x, h


def _controls(g: _Graph, policy: PolicyCore, outputs: str, allowed: list[str]) -> str:
    """`allowed` has, with a mask, whether it leaves each choice any option."""
    actions, parts, at = policy.actions, [], 0
    logits = g.columns(outputs, 0, actions.n_logits) if actions.n_logits else ""
    logits = g("Where", ports.MASK, logits, np.float32(-np.inf)) if allowed else logits
    for size in actions.sizes.tolist():
        parts.append(g.cast(g("ArgMax", g.columns(logits, at, size), axis=1), np.float64))
        at += size
    if actions.n_continuous:
        means = g.columns(outputs, at, actions.n_continuous)
        parts.append(g.cast(g("Tanh", means) if actions.squashed else means, np.float64))
    offset, scale, low, high = actions.mapping
    controls = g.clip(g("Add", g("Mul", g("Concat", *parts, axis=1), scale), offset), low, high)
    if not allowed:
        return controls
    count = len(allowed)
    chosen = g("Where", g("Concat", *allowed, axis=1), g.columns(controls, 0, count), ports.no_choices(policy))
    return g("Concat", chosen, g.columns(controls, count, actions.n_continuous) if actions.n_continuous else "", axis=1)


def _limited(g: _Graph, policy: PolicyCore, controls: str, moved: str, valid: str) -> tuple[str, str]:
    """The controls under the rate limit, and how far they then stand from rest. A row that is not valid holds still."""
    (rest, step, low, high), count = ports.limits(policy), len(policy.actions.sizes)
    last = g.clip(g("Add", g.cast(g("Where", g.finite(moved), moved, np.float32(0)), np.float64), rest), low, high)
    wanted = g("Where", valid, g.columns(controls, count, len(rest)), last)
    sent = g.clip(wanted, g("Sub", last, step), g("Add", last, step))
    controls = g("Concat", g.columns(controls, 0, count) if count else "", sent, axis=1)
    return controls, g.cast(g("Sub", sent, rest), np.float32)


def _as_observed(g: _Graph, actions: Actions, controls: str) -> str:
    offset, scale = actions.mapping[:2]
    raw = g.cast(g("Div", g("Sub", controls, offset), np.where(scale > 0, scale, 1)), np.float32)
    hot = (g("Equal", g.cast(g.columns(raw, i, 1), np.int64), np.arange(n)) for i, n in enumerate(actions.sizes))
    continuous = [g.columns(raw, len(actions.sizes), actions.n_continuous)] if actions.n_continuous else []
    return g("Concat", *(g.cast(flags, np.float32) for flags in hot), *continuous, axis=1)


def _act(g: _Graph, policy: PolicyCore, rows: str, masked: bool) -> str:
    """The controls. This also writes `valid`; and with memory, it reads the state and writes the next."""
    sizes, frame_stack = ports.state_sizes(policy), policy.frame_stack
    h, begun, row, action, moved = (g.columns(ports.STATE, sum(sizes[:i]), n) if n else "" for i, n in enumerate(sizes))
    if frame_stack:
        rows = _look_back(g, frame_stack, rows, begun, row, action)
    outputs, h = _network(g, policy, rows, h)
    edges = itertools.pairwise([0, *policy.actions.sizes.cumsum().tolist()]) if masked else ()
    allowed = [g.each_row("ReduceMax", g.columns(ports.MASK, start, stop - start)) for start, stop in edges]
    used = g.columns(outputs, 0, policy.actions.n_logits + policy.actions.n_continuous)
    g.checks += [*allowed, g.finite(used), *([g.finite(ports.STATE)] if policy.has_memory else [])]
    valid = g.each_row("ReduceMin", g("Concat", *g.checks, axis=1))
    g("Reshape", valid, [-1], name=ports.VALID)
    controls = _controls(g, policy, g("Where", valid, used, np.float32(0)), allowed)
    if moved:
        controls, moved = _limited(g, policy, controls, moved, valid)
    if policy.has_memory:
        looked = [g("Max", begun, np.float32(1)), rows] if frame_stack else []
        state = g("Concat", h, *looked, action and _as_observed(g, policy.actions, controls), moved, axis=1)
        g("Where", valid, state, ports.STATE, name=ports.NEXT_STATE)
    return controls


def _declare(name: str, leaf: Leaf) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(leaf.space.dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *map(int, leaf.space.shape)])


def build(policy: PolicyCore, masked: bool) -> onnx.ModelProto:
    g, inputs, outputs = _Graph(), ports.inputs(policy), ports.outputs(policy.action_space)
    rows = g("Concat", *(feature for port in inputs.items() for feature in _features(g, *port)), axis=1)
    controls = _act(g, policy, rows, masked)
    for (name, leaf), span in zip(outputs.items(), policy.actions.spans, strict=True):
        x = g.columns(controls, span.start, span.stop - span.start)
        x = x if leaf.space.dtype.kind == "f" else g("Round", x)
        g.cast(g("Reshape", x, [-1, *map(int, leaf.space.shape)]), leaf.space.dtype, name)

    declared, results = (list(itertools.starmap(_declare, side.items())) for side in (inputs, outputs))
    if masked:
        declared.append(
            helper.make_tensor_value_info(ports.MASK, onnx.TensorProto.BOOL, ["batch", policy.actions.n_logits])
        )
    for side, name in ((declared, ports.STATE), (results, ports.NEXT_STATE)) if policy.has_memory else ():
        side.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", sum(ports.state_sizes(policy))])
        )
    results.append(helper.make_tensor_value_info(ports.VALID, onnx.TensorProto.BOOL, ["batch"]))
    graph = helper.make_graph(g.nodes, "policy", declared, results, g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)
