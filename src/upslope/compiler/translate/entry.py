"""Translating `reset` and `step` as two functions that an engine can call, again and again until the facts hold still.

Each takes the addresses in ARGUMENTS. `%input` is the seed for `reset`, and the address of the controls for `step`.
`%left` is how many more steps the time limit allows. `%scheduled` holds the episode's run-time parameters, and
`%report` takes what `coverage` counts. Each returns how the step ended, negated, or the number of a failure.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import inspect
import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import coverage, hooks, library, object_graph, source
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
from upslope.compiler.types import ITEM, MISSING, number
from upslope.gym_wrappers import layers
from upslope.interfaces import TERMINATED, TRUNCATED
from upslope.spaces import masks
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import nest

ARGUMENTS = ("heap", "constants", "state", "input", "left", "obs", "mask", "info", "reward", "scheduled", "report")
_MOST_PASSES = 40
_most_visits = contextvars.ContextVar("most_visits", default=math.inf)


class Parameter(NamedTuple):
    """A number that each episode is given as it starts."""

    holder: Any
    steps: tuple[tuple[str, Any], ...]  # from there, as in envs.attributes
    kind: type  # float, int or bool


class Translation(NamedTuple):
    text: str  # the LLVM module
    context: Context  # the last pass: its constants, slots, layouts and failures
    initial: list[Slot]  # the slots whose values from before a reset matter
    live: list[Slot]  # those whose values from before a step matter
    unreset: list[Slot]  # those that `step` assigns and `reset` never does
    generators: list[tuple[int, Any]]  # those that outlive episodes, each with the stream that a reset gives it
    mask_size: int
    infos: list[str]  # the keys of the numbers in the last info
    finishes: bool  # whether `reset` and `step` can both return
    dropped: list[str]  # what is left out, because training never reads it
    visits: int = 0  # of nodes, in all passes


def generator_seed(seed: Any, stream: int) -> Any:
    return (seed + 0x9E3779B9 * (stream + 1)) & 0xFFFFFFFF


def translate(
    env: Any,
    seeded: list[Any] | None = None,
    parameters: Sequence[Parameter] = (),
    streams: Sequence[Any] = (),
    every_info: bool = False,
) -> Translation:
    """Raises a RefusalError if the class cannot compile. It runs none of the class's code.

    It changes the instance only by making the generators that Gymnasium makes on first use. `seeded` gets the holders.
    A generator's place among `streams` is the number of its stream. With `every_info`, each step writes the
    numbers in its info, and otherwise only an episode's last.
    """
    for cls in map(type, layers(env)):
        if hook := object_graph.sealing_hook(cls):
            raise RefusalError(_place_of(cls, hook), f"{cls.__name__}'s own {hook} is not compiled", "Use a property")
    known, hashed = object_graph.ObjectGraph(env, seeded), set[Hashable]()
    facts, visits = Facts(known, hashed), 0
    with _deep_stack():
        for _ in range(_MOST_PASSES):
            if visits > _most_visits.get():
                raise RefusalError(facts.place, "it is too large to translate in the time given", "Allow more time")
            facts.learned, attempt = False, _Pass(facts, env, parameters, streams, every_info)
            try:
                result: Translation | RefusalError = attempt.run()
            except RefusalError as refusal:
                result = refusal
            except RestartError:
                facts = Facts(known, hashed)
                continue
            finally:
                visits += attempt.c.visits
            facts.settle()
            if not facts.learned:
                if isinstance(result, RefusalError):
                    raise result
                _refuse_shared_changes(result.context)
                _note_doubtful_views(result.context)
                result.context.refuse_gaps()
                return result._replace(visits=visits)
    reason = "the types of its values never settle"
    raise RefusalError(facts.place, reason, "Keep each field to one shape, and build no strings from it")


@contextlib.contextmanager
def at_most(visits: float) -> Iterator[None]:
    """Inside, a translation that has visited so many nodes is given up."""
    token = _most_visits.set(visits)
    try:
        yield
    finally:
        _most_visits.reset(token)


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


def _note_doubtful_views(c: Context) -> None:
    """After the pass, since what makes one matter may come on a later line."""
    if c.flat_write and c.transposes:
        c.by_design.setdefault("it writes through a reshaped array, which may be a view or a copy", c.flat_write)
    for cell, place in c.viewed:
        if cell.root().changed:
            c.by_design.setdefault(state.VIEW_OF_ONE, place)


def _refuse_shared_changes(c: Context) -> None:
    for cell in dict.fromkeys(cell.root() for cell in c.facts.cells.values()):
        for entry in (c.facts.object_graph.entries[key] for key in (cell.sources if cell.changed else ())):
            if not (entry.shared and cell.changed) or isinstance(entry.value, object_graph.GENERATORS):
                continue
            if not (cell.read or isinstance(entry.value, np.ndarray)):
                c.by_design.setdefault(f"it writes to {entry.name}, which compiled code leaves out", cell.changed)
            elif not scratch.is_scratch(c, entry.value, cell):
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
    def __init__(
        self, facts: Facts, env: Any, parameters: Sequence[Parameter], streams: Sequence[Any], every_info: bool
    ) -> None:
        self.c, self.env, self.parameters, self.every_info = Translator(facts, env), env, parameters, every_info
        self.actions, self.features = Actions(env.action_space), Observations(env.observation_space).size
        self.mask_size = self.actions.n_logits * facts.masked
        self.infos: dict[str, int] = {}
        entries = facts.object_graph.entries.values()
        drawn = [x.value for x in entries if isinstance(x.value, object_graph.GENERATORS) and facts.varies(x.value)]
        known = {id(generator): stream for stream, generator in enumerate(streams)}
        self.generators = [(known.get(id(x), len(streams) + index), x) for index, x in enumerate(drawn)]

    def run(self) -> Translation:
        c = self.c
        text, ends = self._function("reset", self._reset)
        initial, c.from_reset, by_reset = dict(c.inherited), c.done, c.written
        step, ends = self._function("step", self._step if ends else lambda: c.fail(RuntimeError, "reset always fails"))
        text += step
        initial |= {slot: None for slot in c.inherited if slot not in c.from_reset}
        text += "\n".join(
            [context.ALLOCATE, draws.ROUTINES, ufuncs.PAIRWISE, coverage.ROUTINES, *c.declarations, code.METADATA]
        )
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
            result = body()
            c.arms.report(c.code)
            c.code.emit(f"ret i64 {result}")
            ends = True
        except UnreachableError:
            pass
        except STUMBLES as error:
            c.puzzled(error)
        c.arms.finish(c.code)
        arguments = ", ".join(f"i64 %{argument}" for argument in ARGUMENTS)
        return f"define i64 @{name}({arguments}) nounwind {{\n{c.code.text()}\n}}\n", ends

    def _row(self, name: str, kind: type, size: int) -> Run:
        stride = str(np.dtype(kind).itemsize)
        return arrays.View(kind, self.c.facts.cell(name), "0", f"%{name}", [str(size)], [stride], True).value()

    def _reset(self) -> str:
        c = self.c
        for index, parameter in enumerate(self.parameters):
            with c.within(("parameter", index)):
                self._set(parameter, 8 * index)
        for stream, generator in self.generators:
            with c.within(id(generator)):
                seed = c.code.op(f"and i64 {c.code.add('%input', generator_seed(0, stream))}, {0xFFFFFFFF}")
                method = "reseed" if isinstance(generator, np.random.Generator) else "seed"
                c.call(attributes.get(c, state.lift(c, generator, False), method), [numbers.integer(seed)])
        reset = attributes.get(c, Const(self.env), "reset")
        obs, info = subscripts.unpacked(c, c.call(reset, [], {"seed": numbers.integer("%input")}), 2)
        self._write_observation(obs)
        self._write_mask(obs, info)
        return "0"

    def _set(self, parameter: Parameter, offset: int) -> None:
        c, (holder, steps, kind) = self.c, parameter
        value = c.invoke(kind, Run(number(float), [c.code.load("state", "%scheduled", offset, "double")]))
        targets = [state.lift(c, holder, False)]
        for how, key in steps[:-1]:
            last = targets[-1]
            targets.append(subscripts.get(c, last, Const(key)) if how == "item" else attributes.get(c, last, key))
        for target, (how, key) in zip(targets[::-1], steps[::-1], strict=True):
            if how == "item":
                return subscripts.put(c, target, Const(key), value)
            if how == "attribute":
                return attributes.put(c, target, key, value)
            if how == "field":
                value = c.call(attributes.get(c, target, "_replace"), [], {key: value})
            else:
                value = c.call(Const(dataclasses.replace), [target], {key: value})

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
        if self.every_info:
            flow.cases(c, info, self._write_info)

        def finish() -> None:
            if not self.every_info:
                flow.cases(c, info, self._write_info)
            flow.branch(c, c.code.negate(over), lambda: self._write_final_mask(obs, info))

        flow.branch(c, ended, finish, lambda: self._write_mask(obs, info))
        return c.code.select(over, str(-TERMINATED), c.code.select(cut, str(-TRUNCATED), "0"))

    def _write_observation(self, obs: Value) -> None:
        row = self._row("obs", np.float32, self.features)
        self.c.invoke(library.episode.write_observation, Const(self.env.observation_space), obs, row, Const(0))

    def _mask_holder(self) -> tuple[Any, str | None]:
        """As the Python adapter finds it. An attribute that `reset` assigns is known from the second pass on."""
        places = [(layer, name) for layer in layers(self.env) for name in reversed(masks.KEYS)]
        for layer, name in places:
            own = hooks.lookup(type(layer), name)
            if inspect.isfunction(own) and own.__code__.co_argcount - len(own.__defaults__ or ()) > 1:
                continue
            if own is not MISSING or name in hooks.own_dict(layer) or (id(layer), name) in self.c.facts.slots:
                return layer, name
        # A layer may hand the name on, which the Python adapter asks of every environment too.
        handed_on = (place for place in places if hooks.lookup(type(place[0]), place[1]) is MISSING and hasattr(*place))
        return next(handed_on, (None, None))

    def _mask_sources(self, obs: Value, info: Value) -> list[Value]:
        (holder, name), part = self._mask_holder(), masks.observed_mask(self.env.observation_space, self.actions)
        own = hooks.own_dict(holder).get(name, hooks.lookup(type(holder), name)) if name else None
        is_method = callable(own) or (own is MISSING and (id(holder), name) not in self.c.facts.slots)
        source = state.lift(self.c, holder, True), Const(name), Const(is_method)
        return [info, *source, obs, Const(part.path if part else ())]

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
