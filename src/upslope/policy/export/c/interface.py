"""What the exported C offers its caller: the header."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable

import numpy as np
from gymnasium import spaces

from upslope.errors import UsageError
from upslope.policy.core import PolicyCore
from upslope.policy.export.verification import TOLERANCE
from upslope.spaces.actions import Actions
from upslope.spaces.names import by_leaf
from upslope.spaces.tree import Leaf, choices, leaves
from upslope.storage.outputs import C_MARK, CHECKSUM


def identifier(stem: str) -> str:
    """A file's name as the start of names in C."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", stem))
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def comment(lines: Iterable[str]) -> str:
    """Only characters that can neither end the comment, nor join lines, nor form a trigraph."""
    safe = (re.sub(r"[^\w .,:;'()\[\]<=>+-]", "_", line, flags=re.ASCII) for line in lines)
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in safe) + " */"


def _place(array: str, span: slice) -> str:
    return f"{array}[{span.start}]" if span.stop - span.start == 1 else f"{array}[{span.start}..{span.stop - 1}]"


def _named(array: str, start: int, names: list[str], widths: list[int]) -> list[tuple[str, str]]:
    edges = itertools.pairwise(itertools.accumulate(widths or [1] * len(names), initial=start))
    return [(f"  {_place(array, slice(*ends))}", f"  {name}") for name, ends in zip(names, edges, strict=False)]


def _options(leaf: Leaf) -> str:
    ranges = [f"{first} to {first + count - 1}" for count, first in choices(leaf.space)]
    return ranges[0] if len(set(ranges)) == 1 else ", then ".join(ranges)


def _shape(leaf: Leaf) -> str:
    return f" ({' by '.join(map(str, leaf.space.shape))}, row after row)" if len(leaf.space.shape) > 1 else ""


def _check_resolution(actions: Actions) -> None:
    """Far from zero, float32 has too few values for a narrow range of a wider type."""
    for leaf, span in zip(leaves(actions.space), actions.spans, strict=True):
        whole = leaf.space.dtype.kind != "f"
        if not isinstance(leaf.space, spaces.Box) or (not whole and leaf.space.dtype.itemsize <= 4):
            continue
        for offset, scale, low, high in actions.mapping[:, span].T.tolist():
            gap = float(np.spacing(np.float32(max(abs(offset) + scale - whole, 0))))
            exact = gap <= 1 if whole else not scale
            if gap > TOLERANCE * 2 * scale and not (exact or float(np.float32(low)) == high == low):
                raise UsageError(
                    f"the C works in float32, whose values near {offset:.12g} are {gap:.3g} apart: too coarse for"
                    f" {leaf.name('action')} in {leaf.space}. Export to .onnx, or have the environment take the"
                    " distance from a fixed value as its action"
                )


class Interface:
    def __init__(self, policy: PolicyCore, stem: str, masked: bool) -> None:
        self.policy, self.name, self.masked = policy, identifier(stem), masked
        actions, frame_stack = policy.actions, policy.frame_stack
        largest = np.abs(actions.mapping[2:, : len(actions.sizes)]).max(initial=0)
        if largest > (2**24 if actions.n_continuous else 2**31 - 1):
            raise UsageError(f"the choices in {policy.action_space} are numbered too high for C: start them lower")
        _check_resolution(actions)
        self._wide = not actions.n_continuous and largest >= 2**15  # for an int of 16 bits
        self.kind = "float" if actions.n_continuous else f"{self.name}_int" if self._wide else "int"
        ends = itertools.accumulate((span.stop - span.start for span in actions.spans), initial=0)
        self.spans = list(itertools.starmap(slice, itertools.pairwise(ends)))  # of each leaf in the caller's `action`
        sizes = (
            policy.network.recurrent,
            policy.inputs.size * bool(frame_stack),
            frame_stack.action_size if frame_stack else 0,
            actions.n_continuous * bool(policy.rate_limit),
        )
        self.arrays = {
            name: size for name, size in zip(("memory", "inputs", "action", "moved"), sizes, strict=True) if size
        }
        self.state_bytes = 4 * (sum(sizes) + bool(frame_stack))
        state, mask = [f"{self.name}_state *state"] * policy.has_memory, ["const unsigned char *mask"] * masked
        self.act = f"int {self.name}_act({', '.join([*state, 'const float *obs', *mask, f'{self.kind} *action'])})"
        self.reset = f"void {self.name}_reset({self.name}_state *state)"

    def header(self) -> str:
        return f"/* {C_MARK} {CHECKSUM} */\n\n{self.declarations()}"

    def declarations(self) -> str:
        """The source repeats these, so it builds whatever the header is called."""
        policy, upper = self.policy, self.name.upper()
        sizes = {"OBS": policy.observations.size, "ACTION": policy.actions.size}
        sizes |= {"MASK": policy.actions.n_logits} if self.masked else {}
        parts = [
            f"#ifndef UPSLOPE_{self.name}_H\n#define UPSLOPE_{self.name}_H",
            "\n".join(f"#define {upper}_{what}_SIZE {size}" for what, size in sizes.items()),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
        ]
        if self._wide:
            narrow, wide = (f"typedef {kind} {self.kind};" for kind in ("long", "int"))
            parts.insert(1, f"#include <limits.h>\n#if INT_MAX < 2147483647\n{narrow}\n#else\n{wide}\n#endif")
        if policy.has_memory:
            members = [f"float {name}[{size}];" for name, size in self.arrays.items()]
            body = "".join(f"    {member}\n" for member in members + ["int begun;"] * bool(policy.frame_stack))
            parts.append(f"/* One episode's memory. */\ntypedef struct {{\n{body}}} {self.name}_state;")
            parts.append(f"/* Call this before each episode. */\n{self.reset};")
        parts += [f"{comment(self._manual())}\n{self.act};", "#ifdef __cplusplus\n}\n#endif", "#endif\n"]
        return "\n\n".join(parts)

    def _manual(self) -> list[str]:
        policy, rows = self.policy, []
        seen = by_leaf(policy.observation_space, policy.origin.observation_names)
        for leaf, span, names in zip(policy.observations.leaves, policy.observations.spans, seen, strict=True):
            hot = isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
            rows.append(
                (
                    _place("obs", span),
                    leaf.name("observation") + (f", one-hot: {_options(leaf)}" if hot else _shape(leaf)),
                )
            )
            if policy.entities and leaf.path == policy.entities.leaf.path:
                rows.append(("", "a row of zeros is padding" + ", and every other ends in a 1" * leaf.is_sequence))
            rows += _named("obs", span.start, names, [count for count, _ in choices(leaf.space)] if hot else [])
        at = 0
        for leaf in leaves(policy.action_space) if self.masked else ():
            if flags := sum(count for count, _ in choices(leaf.space)):
                rows.append(
                    (
                        _place("mask", slice(at, at := at + flags)),
                        f"not 0 for each option of {leaf.name('action')} that is allowed",
                    )
                )
        done = by_leaf(policy.action_space, policy.origin.action_names)
        for leaf, span, names in zip(leaves(policy.action_space), self.spans, done, strict=True):
            if math.prod(leaf.space.shape):
                rows.append(
                    (
                        _place("action", span),
                        leaf.name("action") + _shape(leaf) + (f": {_options(leaf)}" if choices(leaf.space) else ""),
                    )
                )
            rows += _named("action", span.start, names, [])
        faults = "a number is not finite" + ", or the mask allows nothing" * self.masked
        width = max(len(place) for place, _ in rows)
        return [
            "Write the action for one raw observation, in the environment's own units.",
            "",
            *(f"  {place:{width}}  {meaning:.200}" for place, meaning in rows),
            "",
            *[f"A continuous action moves at most {policy.rate_limit} of its range in a call."]
            * bool(policy.rate_limit),
            f"Returns 0. If {faults}, it returns 1 and writes nothing.",
        ]
