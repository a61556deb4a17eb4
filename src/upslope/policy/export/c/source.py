"""The exported computation. It follows policy/export/graph.py, in float32 throughout."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from upslope.policy.core import PolicyCore
from upslope.policy.export import ports
from upslope.policy.export.c import entities, tables
from upslope.policy.export.c.interface import Interface
from upslope.policy.export.c.statements import each
from upslope.spaces.tree import leaves
from upslope.storage.outputs import C_MARK, CHECKSUM

_SPARE_BYTES, _CODE_BYTES = 128, 1000  # saved registers and scalars; instructions

# C allows these to be declared without math.h, which a policy that is called math would hide.
_TANH = """
/* From math.h. avr-libc has only tanh, since its double is a float. */
#ifdef __AVR__
double tanh(double);
#define TANH(x) ((float)tanh((double)(x)))
#else
float tanhf(float);
#define TANH(x) tanhf(x)
#endif"""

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
    "is_padding": """
static int is_padding(const float *row, long count)
{
    for (long i = 0; i < count; i++)
        if (row[i] < 0.0f || row[i] > 0.0f)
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
static void dense(FLOATS weight, FLOATS bias, const float *x, long inputs, float *y, long outputs)
{
    for (long j = 0, at = 0; j < outputs; j++) {
        float sum = READ(float, float, bias, j);
        for (long i = 0; i < inputs; i++, at++)
            sum += x[i] * READ(float, float, weight, at);
        y[j] = sum;
    }
}""",
    "nearest": """
/* As rintf, which avr-libc lacks: halves go to the even neighbour. */
static float nearest(float x)
{
    if (!(x > -8388608.0f && x < 8388608.0f))
        return x;
    long whole = (long)x;
    float rest = x < 0.0f ? (float)whole - x : x - (float)whole;
    if (rest > 0.5f || (rest >= 0.5f && whole % 2))
        whole += x < 0.0f ? -1 : 1;
    return (float)whole;
}""",
    "sigmoid": """
static float sigmoid(float x)
{
    return 0.5f + 0.5f * TANH(0.5f * x);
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
        network = entities.steps(self) if policy.entities else self._mlp()
        finite = [f"if (!all_finite(outputs, {policy.actions.n_logits + policy.actions.n_continuous}))\n    return 1;"]
        self._steps = [checks, *network, finite, *self._action(), self._kept]

    def text(self) -> str:
        interface = self.interface
        body = "\n\n".join("\n".join(lines) for lines in (self._locals, *self._steps, ["return 0;"]) if lines)
        functions = [text.strip() for name, text in _HELPERS.items() if f"{name}(" in body]
        if self.policy.has_memory:
            clearing = [each(size, f"state->{name}[i] = 0.0f;") for name, size in interface.arrays.items()]
            functions.append(
                _function(interface.reset, "\n".join(clearing + ["state->begun = 0;"] * bool(self.policy.frame_stack)))
            )
        functions.append(_function(interface.act, body))
        title = f"/* {C_MARK} It is C99, and uses no heap. {CHECKSUM} */"
        parts = [title, interface.declarations().rstrip(), tables.MACROS]
        parts += [_TANH.strip()] * ("TANH(" in body)
        return "\n\n".join([*parts, *self._tables, *functions]) + "\n"

    def table(self, name: str, values: Any) -> tables.Table:
        table = tables.table(name, values)
        self.flash += table.size
        self._tables.append(table.text)
        return table

    def local(self, name: str, count: int, kind: str = "float") -> None:
        if (declaration := f"{kind} {name}[{count}];") not in self._locals:
            self.stack += 4 * count
            self._locals.append(declaration)

    def dense(self, layer: str, x: str, y: str) -> str:
        weight, bias = (self.policy.tensors()[f"actor.{layer}.{part}"] for part in ("weight", "bias"))
        calls, most = [], max(tables.MOST_FLOATS // len(weight), 1)
        for first in range(0, len(bias), most):
            part, suffix = slice(first, first + most), layer.replace(".", "") + f"_from_{first}" * bool(first)
            named = self.table(f"weight_{suffix}", weight.T[part]), self.table(f"bias_{suffix}", bias[part])
            addresses, target = ", ".join(f"ADDRESS({table.name})" for table in named), y + f" + {first}" * bool(first)
            calls.append(f"dense({addresses}, {x}, {len(weight)}, {target}, {len(bias[part])});")
        return "\n".join(calls)

    def _inputs(self) -> list[str]:
        """Fill `x`."""
        policy, lines, raw = self.policy, [], "obs[i]"
        size, seen = policy.inputs.size, policy.inputs.size + policy.observations.size
        self.local("x", size + policy.network.recurrent)
        if frame_stack := policy.frame_stack:
            self.local("inputs", size)
            first, later = self.table("at_first", frame_stack.first), self.table("at_later", frame_stack.later)
            newest = (
                f"at < {seen} ? obs[at - {size}] : state->action[at - {seen}]"
                if frame_stack.action_size
                else f"obs[at - {size}]"
            )
            source = f"long at = state->begun ? {later.at()} : {first.at()};"
            lines += [
                "/* The last few steps, side by side. */",
                each(size, source, f"inputs[i] = at < {size} ? state->inputs[at] : {newest};"),
            ]
            self._kept += [each(size, "state->inputs[i] = inputs[i];"), "state->begun = 1;"]
            raw = "inputs[i]"
        if policy.normalizer.normalizes_obs:
            shift, scale, limit = map(self.table, ("obs_shift", "obs_scale", "obs_limit"), policy.normalizer.norm)
            raw = f"clip(({raw} - {shift.at()}) * {scale.at()}, -{limit.at()}, {limit.at()})"
        return [*lines, each(size, f"x[i] = {raw};")]

    def _gru(self) -> list[str]:
        """Put the GRU's next state after the inputs in `x`."""
        if not (width := self.policy.network.recurrent):
            return []
        size = self.policy.inputs.size
        self.local("by_input", 3 * width)
        self.local("by_state", 3 * width)
        self._kept.append(each(width, f"state->memory[i] = x[{size} + i];"))
        return [
            self.dense("gru.0", "x", "by_input"),
            self.dense("gru.1", "state->memory", "by_state"),
            each(
                width,
                "float reset = sigmoid(by_input[i] + by_state[i]);",
                f"float update = sigmoid(by_input[{width} + i] + by_state[{width} + i]);",
                f"float fresh = TANH(by_input[{2 * width} + i] + reset * by_state[{2 * width} + i]);",
                f"x[{size} + i] = fresh + update * (state->memory[i] - fresh);",
            ),
        ]

    def activated(self, y: str) -> str:
        relu = f"{y}[i] < 0.0f ? 0.0f : {y}[i]"
        return f"{y}[i] = {relu if self.policy.mlp.activation == 'relu' else f'TANH({y}[i])'};"

    def layers(self, tower: str, hidden: Sequence[int], x: str, out: str, added: str = "") -> list[str]:
        """The hidden layers take turns in two arrays. The array `added` joins the first layer's sums."""
        for turn, name in enumerate(("even", "odd")[: len(hidden)]):
            self.local(name, max(hidden[turn::2]))
        lines = []
        for i, width in enumerate(hidden):
            y = ("even", "odd")[i % 2]
            adding = [f"{y}[i] += {added}[i];"] if added and not i else []
            lines += [self.dense(f"{tower}{i}", x, y), each(width, *adding, self.activated(y))]
            x = y
        adding = [f"*{out} += {added}[0];"] if added and not hidden else []
        return [*lines, self.dense(f"{tower}{len(hidden)}", x, out), *adding]

    def _mlp(self) -> list[list[str]]:
        """Fill `outputs`."""
        before = [self._inputs(), self._gru()]
        lines = self.layers("", self.policy.mlp.hidden, "x", "outputs")
        self.local("outputs", self.policy.actions.n_outputs)
        return [*before, lines]

    def _action(self) -> list[list[str]]:
        actions, kind = self.policy.actions, self.interface.kind
        count, observed = len(actions.sizes), "action" in self.interface.arrays
        places = np.argsort(np.concatenate([np.arange(span.start, span.stop) for span in actions.spans]))
        choosing, writing = [], []
        if count:
            self.local("chosen", count, "long")
            edges = self.table("option_edges", np.cumsum([0, *actions.sizes]))
            firsts, to = (
                self.table("first_options", actions.mapping[0, :count].astype(int)),
                self.table("choice_places", places[:count]),
            )
            allowed, edge = "mask + edge" if self.interface.masked else "0", f"long edge = {edges.at()};"
            chosen = f"chosen[i] = choose(outputs + edge, {allowed}, {edges.at('i + 1')} - edge);"
            choosing.append(each(count, edge, chosen, "if (chosen[i] < 0)", "    return 1;"))
            writing.append(each(count, f"action[{to.at()}] = ({kind})({firsts.at()} + chosen[i]);"))
            if observed:
                self._kept.append(each(actions.n_logits, "state->action[i] = 0.0f;"))
                self._kept.append(each(count, f"state->action[{edges.at()} + chosen[i]] = 1.0f;"))
        if actions.n_continuous:
            writing += self._reals(places[count:], observed)
        return [choosing, writing]

    def _reals(self, places: Any, observed: bool) -> list[str]:
        actions, lines = self.policy.actions, []
        count, whole = len(actions.sizes), np.zeros(actions.size, bool)
        for leaf, span in zip(leaves(actions.space), actions.spans, strict=True):
            whole[span] = leaf.space.dtype.kind != "f"

        def raw(index: str) -> str:
            return f"TANH(outputs[{index}])" if actions.squashed else f"outputs[{index}]"

        for name, among in (("real", ~whole[count:]), ("whole", whole[count:])):
            if not among.any():
                continue
            offsets, scales, lows, highs = actions.mapping[:, count:][:, among]
            # An integer is rounded near zero, where float32 still has fractions, and then moved by an even number.
            bases = (np.round(offsets / 2) * 2).astype(np.float32) if name == "whole" else np.zeros(1)
            parts = {"offset": offsets - bases, "scale": scales, "low": _inward(lows, 1), "high": _inward(highs, -1)}
            parts |= {"output": actions.n_logits + np.flatnonzero(among), "place": places[among]}
            offset, scale, low, high, output, to = (self.table(f"{name}_{key}s", x).at() for key, x in parts.items())
            value = f"{offset} + {scale} * {raw(output)}"
            value = f"{self.table('whole_bases', bases).at()} + nearest({value})" if name == "whole" else value
            steps = [f"float value = {value};", *self._limiting(f"action[{to}]", offset, scale, observed)]
            lines.append(each(among.sum(), *steps, f"action[{to}] = clip(value, {low}, {high});"))
        if observed and not self.policy.rate_limit:
            least, most = map(self.table, ("raw_lows", "raw_highs"), actions.raw_bounds())
            place = f"{actions.n_logits} + i" if actions.n_logits else "i"
            kept = f"state->action[{place}] = clip({raw(place)}, {least.at()}, {most.at()});"
            self._kept.append(each(actions.n_continuous, kept))
        return lines

    def _limiting(self, sent: str, offset: str, scale: str, observed: bool) -> list[str]:
        """What keeps `value` within the rate limit. The rest are the C for one continuous action's own numbers."""
        if not self.policy.rate_limit:
            return []
        rest, step = (
            self.table(name, x).at() for name, x in zip(("rests", "steps"), ports.limits(self.policy), strict=False)
        )
        kept, actions = [f"state->moved[i] = {sent} - {rest};"], self.policy.actions
        if observed:
            kept.append(
                f"state->action[{actions.n_logits} + i] = {scale} > 0.0f ? ({sent} - {offset}) / {scale} : 0.0f;"
            )
        self._kept.append(each(actions.n_continuous, *kept))
        return [f"float last = {rest} + state->moved[i];", f"value = clip(value, last - {step}, last + {step});"]


def _function(prototype: str, body: str) -> str:
    return f"{prototype}\n{{\n{textwrap.indent(body, '    ')}\n}}"
