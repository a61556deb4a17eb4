"""A task's class, compiled: once for all copies if `__init__` makes them alike, and otherwise with each one's data."""

from __future__ import annotations

import collections
import contextlib
import random
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from upslope.compiler.translate.entry import Parameter
from upslope.envs.checks import randomness, reachable_state
from upslope.envs.figures import Figures
from upslope.envs.native import unlike
from upslope.envs.native.batch import Conditions, NativeEnvs
from upslope.envs.native.branches import Recording
from upslope.envs.native.choice import peeled
from upslope.envs.native.class_comparison import Comparison
from upslope.envs.native.compiled_class import ClassProgram
from upslope.envs.native.onlookers import SharedInputs
from upslope.envs.source import Source
from upslope.errors import UsageError
from upslope.gym_wrappers import layers
from upslope.settings.requirements import info_names

_SAMPLES = 11  # copies to look at if making one may draw: they would all miss a fair coin once in 2,048 times
_DRAWS = {"random", "default_rng", "np_random", "sample", "rvs", "RandomState", "Random", "urandom", "secrets"}

Visit = Callable[[Any], object]


class CompiledClass:
    """It takes over `env`, which it has only looked at until `begin`."""

    comparison: Comparison  # of the first copy
    python_cost: float  # an estimate for one step, where `auto` has made one
    inputs: SharedInputs | None = None  # where `auto` has looked for them

    def __init__(self, source: Source, env: Any) -> None:
        self._source, self._env = source, env
        self._outer = layers(env)[: -len(layers(peeled(env)))]  # the wrappers that the engines stand in for
        self.limit = min(filter(None, (vars(x).get("_max_episode_steps") for x in self._outer)), default=None)
        self.translations = 0
        self.program = self._translated(env)
        self.branches = self.program.branches
        self.unlike: str | None = None  # what differs between copies, if compiled code reads it
        self._copies, self._comparisons = {0: (env, self.program)}, dict[int, Comparison]()

    def look_at_copies(self, see: Visit = lambda other: None, play: Visit = lambda other: None) -> None:
        """Find whether they are alike. If so, `see` is given one to leave as it is, and then `play` may step it."""
        cleared = collections.Counter[str]()  # how often each has differed, and made no difference
        makers = self._source.makers
        for index in range(1, 1 + self._source.copyable * (_SAMPLES if self._may_draw() else 1)):
            with contextlib.ExitStack() as unless_used:
                before, other = reachable_state.snapshot(makers), self._source.make(index=index)
                unless_used.callback(self._source.take_back, other, index)
                names = list(dict.fromkeys(unlike.differences(peeled(self._env), peeled(other))))
                suspects = [name for name in names if cleared[name] < 2]
                if suspects and not _are_alike(self.program, self._translated(other, index)):
                    self.unlike = ", ".join(suspects[:3])
                    return
                cleared.update(names)
                if index == 1:
                    see(other)
                if used := _used_up(makers, before):  # two that are alike then say nothing of a third
                    self.unlike = f"what they take from {used}"
                    return
                unless_used.pop_all()
            with contextlib.closing(other):
                if index == 1:
                    play(other)

    def begin(self) -> None:
        """Compile it, and try both of its forms at random."""
        self.comparison = self._comparison(0)
        self.comparison.trial()

    def open(self, count: int, first: int, conditions: Conditions, measured: Figures | None) -> NativeEnvs:
        program = self.program
        if self.unlike:
            program = program.with_rows([self._comparison(index).program for index in range(first, first + count)])
        return NativeEnvs(program, self.limit, count, first, conditions, measured)

    def compare(self, recordings: list[Recording]) -> None:
        """Replay each that still has an arm to show. Raises a DifferenceError."""
        for recording in sorted(recordings, key=lambda x: (len(x.controls), x.key, x.controls.tobytes())):
            if recording.arms & ~self.branches.compared:
                self._comparison(recording.copy).replay(recording)

    def close(self) -> None:
        for env, _ in self._copies.values():
            env.close()

    def _comparison(self, index: int) -> Comparison:
        if index not in self._copies:
            env = self._source.make(index=index)
            self._copies[index] = env, self._translated(env, index)
        if index not in self._comparisons:
            env, program = self._copies[index]
            if program.branches is not self.branches:
                raise UsageError(
                    f"cannot compile {self._source.name}: __init__ makes copies that differ in {self.unlike}, and so"
                    " take other branches or hold other types. Draw that in reset, from self.np_random."
                    "\nUntil then the class has no native version; env_backend auto runs it as Python."
                )
            program.machine = self.program.machine
            self._comparisons[index] = Comparison(program, self.limit, self._source.env_schedule)
            held = (x for name, x in randomness.held_by(env).items() if not name.endswith("np_random"))
            if not all(map(randomness.is_unseeded, held)):
                self._comparisons[index].begin_with_a_reset()
        return self._comparisons[index]

    def _translated(self, env: Any, index: int = 0) -> ClassProgram:
        schedule = self._source.env_schedule
        parameters = []
        for attribute, kind in zip(schedule.attributes, schedule.kinds, strict=True) if schedule else ():
            if any(attribute.root(env) is layer for layer in self._outer):
                setter = self._source.setter
                raise UsageError(f"{setter} cannot reach {attribute.name} once compiled: leave env_backend at auto")
            parameters.append(Parameter(attribute.root(env), tuple(attribute.steps), kind))
        randomness.wake(env)
        self.translations += 1
        # In the order of their streams in the Python adapter, where the third is PyTorch's.
        streams = [np.random.mtrand._rand, random.random.__self__, None, *randomness.held_by(env).values()]  # type: ignore[attr-defined]
        required = info_names(self._source.require)
        return ClassProgram(peeled(env), parameters, streams, index, self.program if index else None, required)

    def _may_draw(self) -> bool:
        """Whether making a copy may. What it calls is not followed, so any function that the class has counts."""
        makers = [x for x in _functions(self._env, self._source.recipe()[0]) if x.__name__ not in ("reset", "step")]
        names = (name for each in makers for code in reachable_state.codes(each.__code__) for name in code.co_names)
        return bool(self._source.generators.making_draws) or not _DRAWS.isdisjoint(names)


def _functions(*roots: Any) -> Iterator[types.FunctionType]:
    for root in roots:
        yield from (thing for _, thing in reachable_state.walk(root) if type(thing) is types.FunctionType)


def _used_up(makers: list[Any], before: dict[str, Any]) -> str | None:
    """An iterator that making a copy may step, or a number that it has changed."""
    names = [name for name, thing in reachable_state.walk(makers) if issubclass(type(thing), Iterator)]
    now = reachable_state.snapshot(makers)
    names += [name for name in now if name in before and repr(now[name]) != repr(before[name])]
    return re.sub(r"^len\((.*)\)$", r"\1", names[0]) if names else None


def _are_alike(one: ClassProgram, other: ClassProgram) -> bool:
    """Whether they hold the same code and data. The state of a generator is no matter, since a reset seeds it."""

    def contents(program: ClassProgram) -> Any:
        generators = [generator for _, generator in program.translation.generators]
        slots = [slot for slot in program.translation.initial if not any(slot.value() is x for x in generators)]
        return program.translation.text, program.contents(slots)

    return bool(contents(one) == contents(other))
