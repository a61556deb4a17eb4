"""The exported computation. It follows policy/export/graph.py, in float32 throughout."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from upslope.policy.core import PolicyCore
from upslope.policy.export.c.interface import Interface
from upslope.spaces.tree import leaves
from upslope.storage.outputs import C_MARK

_LARGEST = float(np.finfo(np.float32).max)
_SPARE_BYTES, _CODE_BYTES = 128, 1000  # saved registers and scalars; instructions

# Each is written out only if the policy calls it, since an unused function is a warning.
_HELPERS = {
    "all_finite": """
static int all_finite(const float *x, long count)
{
    for (long i = 0; i < count; i++)
        if (!(x[i] >= -3.4028235e38f && x[i] <= 3.4028235e38f))
            return 0;
    return 1;
}""",
    "clip": """
static float clip(float x, float low, float high)
{
    return x < low ? low : x > high ? high : x;
}""",
    "dense": """
/* The weights of each output lie together. */
static void dense(const float *weight, const float *bias, const float *x, long inputs, float *y, long outputs)
{
    for (long j = 0; j < outputs; j++) {
        float sum = bias[j];
        for (long i = 0; i < inputs; i++)
            sum += x[i] * *weight++;
        y[j] = sum;
    }
}""",
    "sigmoid": """
static float sigmoid(float x)
{
    return 0.5f + 0.5f * tanhf(0.5f * x);
}""",
    "choose": """
/* The first of the greatest, among those that are allowed; -1 if none is. */
static long choose(const float *logits, const unsigned char *allowed, long count)
{
    long best = -1;
    for (long i = 0; i < count; i++)
        if ((!allowed || allowed[i]) && (best < 0 || logits[i] > logits[best]))
            best = i;
    return best;
}""",
}


def _each(count: int, *statements: str) -> str:
    body = "".join(f"\n    {statement}" for statement in statements)
    return f"for (long i = 0; i < {count}; i++)" + (f" {{{body}\n}}" if len(statements) > 1 else body)


def _inward(bounds: Any, toward: float) -> Any:
    """As float32, without crossing to the outside."""
    near = bounds.astype(np.float32)
    return np.where((near - bounds) * toward < 0, np.nextafter(near, np.float32(toward * np.inf)), near)


class Source:
    """`flash` and `stack` are about the bytes that it needs, apart from the C library's."""

    def __init__(self, policy: PolicyCore, interface: Interface) -> None:
        self.policy, self.interface = policy, interface
        self.flash, self.stack = _CODE_BYTES, _SPARE_BYTES
        self._tables: list[str] = []
        self._locals: list[str] = []
        self._kept: list[str] = []  # the state is written last, so that a call that fails leaves it as it was
        checks = [f"if (!all_finite(obs, {policy.observations.size}))\n    return 1;"]
        self._steps = [checks, self._inputs(), self._gru(), self._mlp(), *self._action(), self._kept]

    def text(self) -> str:
        interface = self.interface
        body = "\n\n".join("\n".join(lines) for lines in (self._locals, *self._steps, ["return 0;"]) if lines)
        functions = [text.strip() for name, text in _HELPERS.items() if f"{name}(" in body]
        if self.policy.has_memory:
            clearing = [_each(size, f"state->{name}[i] = 0.0f;") for name, size in interface.arrays.items()]
            functions.append(
                _function(interface.reset, "\n".join(clearing + ["state->begun = 0;"] * bool(self.policy.frame_stack)))
            )
        functions.append(_function(interface.act, body))
        # C allows these to be declared without math.h, which a policy that is called math would hide.
        library = [
            f"float {name}(float);" for name in ("tanhf", "rintf") if any(f" {name}(" in each for each in functions)
        ]
        parts = [f"/* {C_MARK} It is C99, and uses no heap. */", interface.declarations().rstrip()]
        parts += ["\n".join(["/* From math.h. */", *library])] if library else []
        return "\n\n".join([*parts, *self._tables, *functions]) + "\n"

    def _table(self, name: str, values: Any) -> str:
        values = np.ravel(values)
        if values.dtype.kind == "f":
            kind, size = "float", 4
            words = [f"{text}f" for text in values.clip(-_LARGEST, _LARGEST).astype(np.float32).astype(str).tolist()]
        else:
            kind, size = ("short", 2) if np.abs(values).max() < 2**15 else ("long", 4)
            words = list(map(str, values.tolist()))
        self.flash += size * len(words)
        rows = "".join(f"    {', '.join(words[at : at + 7])},\n" for at in range(0, len(words), 7))
        self._tables.append(f"static const {kind} {name}[{len(words)}] = {{\n{rows}}};")
        return name

    def _local(self, name: str, count: int, kind: str = "float") -> None:
        self.stack += 4 * count
        self._locals.append(f"{kind} {name}[{count}];")

    def _dense(self, layer: str, x: str, y: str) -> str:
        weight, bias = (self.policy.tensors()[f"actor.{layer}.{part}"] for part in ("weight", "bias"))
        suffix = layer.replace(".", "")
        tables = self._table(f"weight_{suffix}", weight.T), self._table(f"bias_{suffix}", bias)
        return f"dense({tables[0]}, {tables[1]}, {x}, {weight.shape[0]}, {y}, {weight.shape[1]});"

    def _inputs(self) -> list[str]:
        """Fill `x`."""
        policy, lines, raw = self.policy, [], "obs[i]"
        size, seen = policy.inputs.size, policy.inputs.size + policy.observations.size
        self._local("x", size + policy.network.recurrent)
        if frame_stack := policy.frame_stack:
            self._local("inputs", size)
            first, later = self._table("at_first", frame_stack.first), self._table("at_later", frame_stack.later)
            newest = (
                f"at < {seen} ? obs[at - {size}] : state->action[at - {seen}]"
                if frame_stack.action_size
                else f"obs[at - {size}]"
            )
            source = f"long at = state->begun ? {later}[i] : {first}[i];"
            lines += [
                "/* The last few steps, side by side. */",
                _each(size, source, f"inputs[i] = at < {size} ? state->inputs[at] : {newest};"),
            ]
            self._kept += [_each(size, "state->inputs[i] = inputs[i];"), "state->begun = 1;"]
            raw = "inputs[i]"
        if policy.normalizer.normalizes_obs:
            shift, scale, limit = map(self._table, ("obs_shift", "obs_scale", "obs_limit"), policy.normalizer.norm)
            raw = f"clip(({raw} - {shift}[i]) * {scale}[i], -{limit}[i], {limit}[i])"
        return [*lines, _each(size, f"x[i] = {raw};")]

    def _gru(self) -> list[str]:
        """Put the GRU's next state after the inputs in `x`."""
        if not (width := self.policy.network.recurrent):
            return []
        size = self.policy.inputs.size
        self._local("by_input", 3 * width)
        self._local("by_state", 3 * width)
        self._kept.append(_each(width, f"state->memory[i] = x[{size} + i];"))
        return [
            self._dense("gru.0", "x", "by_input"),
            self._dense("gru.1", "state->memory", "by_state"),
            _each(
                width,
                "float reset = sigmoid(by_input[i] + by_state[i]);",
                f"float update = sigmoid(by_input[{width} + i] + by_state[{width} + i]);",
                f"float fresh = tanhf(by_input[{2 * width} + i] + reset * by_state[{2 * width} + i]);",
                f"x[{size} + i] = fresh + update * (state->memory[i] - fresh);",
            ),
        ]

    def _mlp(self) -> list[str]:
        """Fill `outputs`. The hidden layers take turns in two arrays."""
        network, lines, x = self.policy.mlp, [], "x"
        for turn, name in enumerate(("even", "odd")[: len(network.hidden)]):
            self._local(name, max(network.hidden[turn::2]))
        for i, width in enumerate(network.hidden):
            y = ("even", "odd")[i % 2]
            activated = f"tanhf({y}[i])" if network.activation == "tanh" else f"{y}[i] < 0.0f ? 0.0f : {y}[i]"
            lines += [self._dense(str(i), x, y), _each(width, f"{y}[i] = {activated};")]
            x = y
        self._local("outputs", len(self.policy.tensors()[f"actor.{len(network.hidden)}.bias"]))
        count = self.policy.actions.n_logits + self.policy.actions.n_continuous
        check = f"if (!all_finite(outputs, {count}))\n    return 1;"
        return [*lines, self._dense(str(len(network.hidden)), x, "outputs"), check]

    def _action(self) -> list[list[str]]:
        actions, kind = self.policy.actions, self.interface.kind
        count, observed = len(actions.sizes), "action" in self.interface.arrays
        places = np.argsort(np.concatenate([np.arange(span.start, span.stop) for span in actions.spans]))
        choosing, writing = [], []
        if count:
            self._local("chosen", count, "long")
            edges = self._table("option_edges", np.cumsum([0, *actions.sizes]))
            firsts, to = (
                self._table("first_options", actions.mapping[0, :count].astype(int)),
                self._table("choice_places", places[:count]),
            )
            allowed = f"mask + {edges}[i]" if self.interface.masked else "0"
            chosen = f"chosen[i] = choose(outputs + {edges}[i], {allowed}, {edges}[i + 1] - {edges}[i]);"
            choosing.append(_each(count, chosen, "if (chosen[i] < 0)", "    return 1;"))
            writing.append(_each(count, f"action[{to}[i]] = ({kind})({firsts}[i] + chosen[i]);"))
            if observed:
                self._kept.append(_each(actions.n_logits, "state->action[i] = 0.0f;"))
                self._kept.append(_each(count, f"state->action[{edges}[i] + chosen[i]] = 1.0f;"))
        if actions.n_continuous:
            writing += self._reals(places[count:], observed)
        return [choosing, writing]

    def _reals(self, places: Any, observed: bool) -> list[str]:
        actions, output = self.policy.actions, f"outputs[{self.policy.actions.n_logits} + i]".replace("[0 + ", "[")
        offset, scale, low, high = actions.mapping[:, len(actions.sizes) :]
        parts = {"offset": offset, "scale": scale, "low": _inward(low, 1), "high": _inward(high, -1), "place": places}
        offset, scale, low, high, to = (self._table(f"real_{name}s", values) for name, values in parts.items())
        raw = f"tanhf({output})" if actions.squashed else output
        lines = [
            _each(
                actions.n_continuous, f"action[{to}[i]] = clip({offset}[i] + {scale}[i] * {raw}, {low}[i], {high}[i]);"
            )
        ]
        for leaf, span, own in zip(leaves(actions.space), self.interface.spans, actions.spans, strict=True):
            if own.stop > own.start >= len(actions.sizes) and leaf.space.dtype.kind != "f":
                lines.append(
                    _each(span.stop - span.start, f"action[{span.start} + i] = rintf(action[{span.start} + i]);")
                )
        if observed:
            least, most = map(self._table, ("raw_lows", "raw_highs"), actions.raw_bounds())
            kept = f"state->action[{actions.n_logits} + i] = clip({raw}, {least}[i], {most}[i]);"
            self._kept.append(_each(actions.n_continuous, kept))
        return lines


def _function(prototype: str, body: str) -> str:
    return f"{prototype}\n{{\n{textwrap.indent(body, '    ')}\n}}"
