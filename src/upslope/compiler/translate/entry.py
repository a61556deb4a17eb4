"""Translating `reset` and `step` as two functions that an engine can call, again and again until the facts hold still.

Each takes the addresses in ARGUMENTS. `%input` is the seed for `reset`, and the address of the controls for `step`.
`%left` is how many more steps the time limit allows.
Each returns how the step ended, negated, or the number of a failure.
"""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from upslope.compiler import hooks, library, object_graph, source
from upslope.compiler.facts import Facts, Slot, cells_in
from upslope.compiler.refusal import Place, RefusalError, TextError
from upslope.compiler.translate import (
    arrays,
    attributes,
    code,
    context,
    draws,
    flow,
    iteration,
    numbers,
    operators,
    records,
    scratch,
    state,
    subscripts,
    ufuncs,
)
from upslope.compiler.translate.context import STUMBLES, Context, RestartError, UnreachableError
from upslope.compiler.translate.translator import Translator
from upslope.compiler.translate.values import Const, Items, Pairs, Run, Unknown, Value, class_of, is_const
from upslope.compiler.types import ITEM, MISSING
from upslope.gym_wrappers import layers
from upslope.interfaces import TERMINATED, TRUNCATED
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import leaves, nest

ARGUMENTS = ("heap", "constants", "state", "input", "left", "obs", "mask", "info", "reward")
_MOST_PASSES = 40


class Translation(NamedTuple):
    text: str  # the LLVM module
    context: Context  # the last pass: its constants, slots, layouts and failures
    initial: list[Slot]  # the slots whose values from before a reset matter
    live: list[Slot]  # those whose values from before a step matter
    unreset: list[Slot]  # those that `step` assigns and `reset` never does
    generators: list[Any]  # those that outlive episodes, which each reset seeds anew
    mask_size: int
    infos: list[str]  # the keys of the numbers in the last info
    finishes: bool  # whether `reset` and `step` can both return
    dropped: list[str]  # what is left out, because training never reads it


def generator_seed(seed: Any, index: int) -> Any:
    return (seed + 0x9E3779B9 * (index + 1)) & 0xFFFFFFFF


def translate(env: Any, seeded: list[Any] | None = None) -> Translation:
    """Raises a RefusalError if the class cannot compile. It runs none of the class's code.

    It changes the instance only by making the generators that Gymnasium makes on first use. `seeded` gets the holders.
    """
    for cls in map(type, layers(env)):
        if hook := object_graph.sealing_hook(cls):
            raise RefusalError(_place_of(cls, hook), f"{cls.__name__}'s own {hook} is not compiled", "Use a property")
    known, hashed = object_graph.ObjectGraph(env, seeded), set[Hashable]()
    facts = Facts(known, hashed)
    with _deep_stack():
        for _ in range(_MOST_PASSES):
            facts.learned = False
            try:
                result: Translation | RefusalError = _Pass(facts, env).run()
            except RefusalError as refusal:
                result = refusal
            except RestartError:
                facts = Facts(known, hashed)
                continue
            facts.settle()
            if not facts.learned:
                if isinstance(result, RefusalError):
                    raise result
                _refuse_shared_changes(result.context)
                result.context.refuse_gaps()
                return result
    reason = "the types of its values never settle"
    raise RefusalError(facts.place, reason, "Keep each field to one shape, and build no strings from it")


def _place_of(cls: type, name: str) -> Place:
    method = inspect.unwrap(hooks.lookup(cls, name))
    return Place(source.file_of(method), method.__code__.co_firstlineno) if inspect.isfunction(method) else Place("", 0)


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    """Each level of the user's code takes a dozen of Python's frames to translate."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 8000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _refuse_shared_changes(c: Context) -> None:
    for cell in dict.fromkeys(cell.root() for cell in c.facts.cells.values()):
        for entry in (c.facts.object_graph.entries[key] for key in (cell.sources if cell.changed else ())):
            matters = cell.read or isinstance(entry.value, np.ndarray)
            matters = matters and not (entry.shared and scratch.is_scratch(c, entry.value, cell))
            if entry.shared and matters and cell.changed and not isinstance(entry.value, object_graph.GENERATORS):
                reason = f"this may change {entry.name}, which every copy of the environment shares"
                raise RefusalError(cell.changed, reason, state.OWN_COPY)
    cached = {cell.root() for cell in c.cached}
    for cell, place in c.altered:
        if cell.root() in cached:
            raise RefusalError(place, "this may change what a cached function gave, which is shared", "Copy it first")
    for _, kind in c.constants:
        for cell in cells_in(kind):
            if cell.changed:
                raise RefusalError(cell.changed, "this may change data that a DataFrame holds", "Copy it first")


class _Pass:
    def __init__(self, facts: Facts, env: Any) -> None:
        self.c, self.env = Translator(facts, env), env
        self.actions, self.features = Actions(env.action_space), Observations(env.observation_space).size
        self.mask_size = self.actions.n_logits * facts.masked
        self.infos: dict[str, int] = {}
        entries = facts.object_graph.entries.values()
        self.generators = [
            x.value for x in entries if isinstance(x.value, object_graph.GENERATORS) and facts.varies(x.value)
        ]

    def run(self) -> Translation:
        c = self.c
        text, ends = self._function("reset", self._reset)
        initial, c.from_reset, by_reset = dict(c.inherited), c.done, c.written
        step, ends = self._function("step", self._step if ends else lambda: c.fail(RuntimeError, "reset always fails"))
        text += step
        initial |= {slot: None for slot in c.inherited if slot not in c.from_reset}
        text += "\n".join([context.ALLOCATE, draws.ROUTINES, ufuncs.PAIRWISE, *c.declarations, code.METADATA])
        unread = [slot.name for slot in c.facts.slots.values() if not slot.read]
        logs = [
            slot.name
            for slot in c.offsets
            if any(cell.changed and ITEM in cell.fields and not cell.read for cell in cells_in(slot.type))
        ]
        dropped = [
            name for name in [*unread, *logs, *c.dropped] if "._np_random" not in name and "._elapsed" not in name
        ]
        unreset = [slot for slot in initial if slot in c.written and slot not in by_reset]
        return Translation(
            text,
            c,
            list(initial),
            list(c.inherited),
            unreset,
            self.generators,
            self.mask_size,
            list(self.infos),
            ends,
            dropped,
        )

    def _function(self, name: str, body: Any) -> tuple[str, bool]:
        """Its text, and whether it can ever finish."""
        c = self.c
        c.begin(name)
        c.facts.place = _place_of(type(self.env.unwrapped), name)
        c.code.block.lines += draws.LOCALS
        ends = False
        try:
            c.code.emit(f"ret i64 {body()}")
            ends = True
        except UnreachableError:
            pass
        except STUMBLES as error:
            c.puzzled(error)
        arguments = ", ".join(f"i64 %{argument}" for argument in ARGUMENTS)
        return f"define i64 @{name}({arguments}) nounwind {{\n{c.code.text()}\n}}\n", ends

    def _row(self, name: str, kind: type, size: int) -> Run:
        stride = str(np.dtype(kind).itemsize)
        return arrays.View(kind, self.c.facts.cell(name), "0", f"%{name}", [str(size)], [stride], True).value()

    def _reset(self) -> str:
        c = self.c
        for index, generator in enumerate(self.generators):
            with c.within(index):
                seed = c.code.op(f"and i64 {c.code.add('%input', generator_seed(0, index))}, {0xFFFFFFFF}")
                c.call(attributes.get(c, state.lift(c, generator, False), "reseed"), [numbers.integer(seed)])
        reset = attributes.get(c, Const(self.env), "reset")
        obs, info = subscripts.unpacked(c, c.call(reset, [], {"seed": numbers.integer("%input")}), 2)
        self._write_observation(obs)
        self._write_mask(obs, info)
        return "0"

    def _step(self) -> str:
        c, space = self.c, self.env.action_space
        starts = nest(space, iter([span.start for span in self.actions.spans]))
        controls = self._row("input", np.float64, self.actions.size)
        action = c.invoke(library.episode.read_action, Const(space), controls, Const(starts), Const(False))
        result = c.call(attributes.get(c, Const(self.env), "step"), [action])
        obs, reward, terminated, truncated, info = subscripts.unpacked(c, result, 5)
        self._write_observation(obs)
        c.code.store("arrays", "%reward", 0, numbers.as_number(c, c.invoke(float, reward)).words[0], "double")
        over, cut = operators.truth(c, terminated), operators.truth(c, truncated)
        ended = c.code.any([over, cut, c.code.compare("eq", "%left", 0)])

        def finish() -> None:
            flow.cases(c, info, self._write_info)
            flow.branch(c, c.code.negate(over), lambda: self._write_final_mask(obs, info))

        flow.branch(c, ended, finish, lambda: self._write_mask(obs, info))
        return c.code.select(over, str(-TERMINATED), c.code.select(cut, str(-TRUNCATED), "0"))

    def _write_observation(self, obs: Value) -> None:
        row = self._row("obs", np.float32, self.features)
        self.c.invoke(library.episode.write_observation, Const(self.env.observation_space), obs, row, Const(0))

    def _mask_holder(self) -> Any:
        for layer in layers(self.env):
            if hooks.lookup(type(layer), "action_masks") is not MISSING or "action_masks" in hooks.own_dict(layer):
                return layer
        # A layer may hand the name on, which the Python adapter asks of every environment too.
        return next((layer for layer in layers(self.env) if hasattr(layer, "action_masks")), None)

    def _observed_mask(self) -> str | None:
        """The key under which the observation has one flag for each option of the actions, if any."""
        space = self.env.observation_space
        for key in library.episode.MASK_KEYS if isinstance(space, spaces.Dict) else ():
            flags = sum(math.prod(leaf.space.shape) for leaf in leaves(space[key])) if key in space.spaces else 0
            if flags == self.actions.n_logits:
                return key
        return None

    def _mask_sources(self, obs: Value, info: Value) -> list[Value]:
        return [info, state.lift(self.c, self._mask_holder(), True), obs, Const(self._observed_mask())]

    def _mask_target(self) -> list[Value]:
        sizes = tuple(self.actions.sizes.tolist())
        return [Const(self.env.action_space), Const(sizes), self._row("mask", np.bool_, self.mask_size)]

    def _write_mask(self, obs: Value, info: Value) -> None:
        c = self.c
        if not self.actions.n_logits:
            return
        mask = c.invoke(library.episode.find_mask, *self._mask_sources(obs, info))
        if self.mask_size:
            flow.cases(c, mask, lambda one: c.invoke(library.episode.write_mask, one, *self._mask_target()))
        elif not is_const(mask, None):
            c.facts.masked = c.facts.learned = True

    def _write_final_mask(self, obs: Value, info: Value) -> None:
        if self.mask_size:
            sources = Items(tuple, self._mask_sources(obs, info))
            self.c.invoke(library.episode.write_final_mask, sources, *self._mask_target())

    def _write_info(self, info: Value) -> None:
        c = self.c

        def write(key: Value, value: Value) -> None:
            if arrays.is_array(value):
                value = c.invoke(library.episode.only_number, value)
            if isinstance(key, Const) and numbers.is_number(value):
                place = 8 * self.infos.setdefault(str(key.value), len(self.infos))
                c.code.store("arrays", "%info", place, numbers.real(c, numbers.as_number(c, value)), "double")
            elif isinstance(key, Const) and isinstance(value, Unknown) and not isinstance(value.refusal, TextError):
                c.dropped[f"info[{key.value!r}]"] = None

        if class_of(info) is dict and isinstance(info, Run | Pairs):
            for name in list(info.pairs if isinstance(info, Pairs) else info.type.cell.fields):
                flow.all_cases(c, [Const(name), records.lookup(c, info, Const(name))], write)
        elif operators.truth(c, c.invoke(isinstance, info, Const(dict))):
            pairs = c.call(attributes.get(c, info, "items"), [])
            iteration.each(c, pairs, lambda pair: flow.all_cases(c, subscripts.unpacked(c, pair, 2), write))
