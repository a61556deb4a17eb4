"""Stepping a class as Python and as compiled code, from the same states with the same draws, and comparing."""

from __future__ import annotations

import contextlib
import io
import random
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from upslope.compiler import layout, registry
from upslope.compiler.facts import Slot
from upslope.compiler.layout import MisfitError, Record
from upslope.compiler.translate.entry import generator_seed
from upslope.compiler.types import MISSING, kind_of
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram, ProgramData
from upslope.envs.native.equivalence import DifferenceError, Outputs, random_play
from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.kernels import keys

_WORK_PER_STEP = 150  # values of the state compared for each step; a larger state is compared every few steps


class Comparison(PythonEnvs):
    """One Python environment, which gives the results, with its compiled form in tow."""

    def __init__(self, program: ClassProgram, limit: int | None) -> None:
        super().__init__([gymnasium.wrappers.TimeLimit(program.env, limit) if limit else program.env], owned=False)
        self.program, self._translation = program, program.translation
        self._compiled = NativeEnvs(program, limit, 1)
        self._home: ProgramData = self._compiled.home  # type: ignore[assignment]
        self._outputs = Outputs(program.observation_space, program.info_names)
        self.dropped, self.carried = program.translation.dropped, list[str]()
        self._age = self._due = 0
        self._exact, self._scale = True, 0.0
        self._single_scale = self._rounding = 0.0  # the state's largest float32, and the most it has differed by
        self._sizes: dict[bool, Any] = {False: 0.0, True: 0.0}  # the largest reward, and each observation's largest

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """Keep the class's prints, and its use of global generators, from reaching the rest of the program."""
        states = [_state_of(generator) for generator in self._translation.generators]
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        finally:
            for generator, state in zip(self._translation.generators, states, strict=True):
                _restore(generator, state)

    def reset(self, episodes: list[int]) -> None:
        self._age = self._due = 0
        for index, generator in enumerate(self._translation.generators):
            _seed(generator, generator_seed(keys.reset_seed(episodes[0]), index))
        self._load(self._translation.initial)
        super().reset(episodes)
        with self._following():
            self._compiled.reset(episodes)
        self._compare(None, False)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._age += 1
        ended = super().step(controls, rewards, outcomes)
        with self._following():
            self._compiled.step(controls, np.zeros(1), np.zeros(1, np.int8))
        self._compare((rewards[0], outcomes[0]), ended)
        return ended

    def trial(self) -> None:
        """Compare in random play, and find the fields that an episode inherits from the one before."""
        slots = list(dict.fromkeys(self._translation.initial + self._translation.live))
        slots = [slot for slot in slots if not any(slot.value() is own for own in self._translation.generators)]
        try:
            with self.isolated():
                self.reset([0])
                first = [self._read(slot, self._reader(copy=True)) for slot in slots]
                random_play(self, self.program.env.action_space)
                self.reset([0])
        except DifferenceError as difference:
            advice = "Leave env_backend at auto to train on the Python form."
            raise UsageError(f"the compiled class differs from its Python form: {difference}.\n{advice}") from None
        changed = [slot for slot, old in zip(slots, first, strict=True) if self._differs(slot, old)]
        self.carried = [slot.name for slot in dict.fromkeys(changed + self._translation.unreset)]

    def _differs(self, slot: Slot, old: Any) -> bool:
        try:
            self._match(slot.value(), old, slot.name, {})
        except DifferenceError:
            return True
        return False

    @contextlib.contextmanager
    def _following(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = (
                str(error).partition(": ")[2] if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            )
            raise DifferenceError(self._age, f"Python went on, but the compiled form stopped: {reason}") from None

    def _load(self, slots: list[Slot]) -> None:
        try:
            self._home.load(*self.program.image(slots))
        except MisfitError as error:
            slot = error.args[0]
            raise DifferenceError(
                self._age, f"{slot.name} is {slot.value()!r:.200} in Python, a type that was not compiled for"
            ) from None

    def _reader(self, copy: bool = False) -> layout.Reader:
        return layout.Reader(self.program.context, self.program.identities, copy)

    def _read(self, slot: Slot, reader: layout.Reader) -> Any:
        row = self._compiled.batch.state[0].view(np.int64)[self.program.context.offsets[slot] :]
        return reader.decode(slot.type, iter(row[: len(slot.type.words)].tolist()))

    def _compare(self, results: tuple[float, int] | None, ended: bool) -> None:
        if self.masks.size and not self.program.mask_size:
            raise UsageError(
                "a compiled class would ignore this action mask. Return it from a method named action_masks, or leave"
                " env_backend at auto."
            )
        self._exact, due = True, ended or self._age >= self._due
        if due:
            reader, slots = self._reader(), self._translation.live
            for slot in dict.fromkeys(slots + self._translation.initial) if ended else slots:
                self._match(slot.value(), self._read(slot, reader), slot.name, {})
            self._due = self._age + 1 + reader.work // _WORK_PER_STEP
        self._sizes[True] = np.maximum(self._sizes[True], abs(self.obs[0]))
        self._sizes[False] = max(self._sizes[False], abs(results[0]) if results else 0.0)
        self._exact &= self._outputs.compare(self, self._compiled, results, self._age, self._is_output_close)
        if not (self._exact or ended):  # rounding must not add up
            self._load(self._translation.live + self._translation.initial)

    def _is_output_close(self, python: Any, compiled: Any, single: bool) -> Any:
        """A large number in the state excuses only an error that it shows too, or that is small for this output."""
        if single and not np.ndim(python):  # of the info, which training does not read
            return self._is_close(python, compiled, single)
        explained = 1e-6 * max(self._single_scale, 1) + 1e-13 * self._scale + 4 * self._rounding
        return self._is_close(python, compiled, single, explained + 1e-2 * self._sizes[single])

    def _is_close(self, python: Any, compiled: Any, single: bool, most: Any = np.inf) -> Any:
        """Within rounding: of the values themselves, and of larger ones that they may be the difference of."""
        rough = self.program.context.rough
        slack = np.minimum((1e-6 if rough else 1e-13) * max(self._scale, 1), most)
        return np.isclose(python, compiled, 1e-5 if rough else 1e-6 if single else 1e-9, slack, equal_nan=True)

    def _match(self, python: Any, compiled: Any, name: str, seen: dict[int, Any]) -> None:
        if isinstance(compiled, layout.Shared):
            compiled = layout.UNKNOWN if compiled.identity == id(python) else compiled.read()
        if compiled is layout.UNKNOWN or id(compiled) in seen:
            return
        try:
            if isinstance(compiled, Record | list):
                seen[id(compiled)] = compiled
                for step, ours, theirs in self._pairs(python, compiled):
                    self._match(ours, theirs, name + step, seen)
            elif isinstance(compiled, np.ndarray) or type(compiled) in (int, float):
                self._match_numbers(python, compiled, name)
            elif not layout.is_fixed(python, compiled):
                raise MisfitError
        except MisfitError:
            raise DifferenceError.of(self._age, name, python, compiled) from None

    def _pairs(self, python: Any, compiled: Any) -> list[tuple[str, Any, Any]]:
        c = self.program.context
        if isinstance(compiled, list) or issubclass(compiled.cls, tuple | range | slice):
            parts = (
                python
                if isinstance(compiled, list)
                else layout.parts_of(python, compiled.cls, list(compiled.values()), c)
            )
            if not isinstance(parts, list | tuple) or len(parts) != len(compiled):
                raise MisfitError
            return [(f"[{index}]", part, compiled[index]) for index, part in enumerate(parts)]
        if isinstance(python, set | frozenset):
            members = _hashable(compiled.get("members", layout.UNKNOWN))
            if members is not layout.UNKNOWN and python != set(members):
                raise MisfitError
            return []
        named, stand_in = layout.fields_of(python, compiled.cls, c), compiled.cls in registry.ORIGINALS
        steps = {name: "" if stand_in else f"[{name!r}]" if compiled.cls is dict else f".{name}" for name in compiled}
        return [
            (step, named.get(name, MISSING), compiled[name])
            for name, step in steps.items()
            if not (stand_in and name[0] == "_")
        ]

    def _match_numbers(self, python: Any, compiled: Any, name: str) -> None:
        single = getattr(python, "dtype", None) == np.float32
        if isinstance(compiled, np.ndarray):
            if not isinstance(python, np.ndarray) or (python.shape, python.dtype) != (compiled.shape, compiled.dtype):
                raise MisfitError
            if compiled.size > 64 and python.ctypes.data == compiled.ctypes.data:  # a table that both point to
                return
            equal, real = python.tobytes() == compiled.tobytes(), compiled.dtype.kind == "f"
            size = float(abs(compiled).max()) if real and compiled.size else 0.0
        elif kind_of(python) is None:
            raise MisfitError
        else:
            python = python.item() if isinstance(python, np.generic | np.ndarray) else python
            equal, real, size = python == compiled, isinstance(python, float), abs(compiled)
        self._scale = max(self._scale, size if real and size < 1e12 else 0)
        self._single_scale = max(self._single_scale, size if single and size < 1e12 else 0)
        if equal:
            return
        self._exact = False
        close = (
            self._is_close(python, compiled, getattr(python, "dtype", None) == np.float32)
            if real
            else np.equal(python, compiled)
        )
        if not close.all():
            at = tuple(np.argwhere(~close)[0].tolist())
            raise DifferenceError.of(
                self._age, name + (str(list(at)) if at else ""), np.asarray(python)[at], np.asarray(compiled)[at]
            )
        with np.errstate(invalid="ignore"):
            self._rounding = max(self._rounding, np.nan_to_num(np.abs(python - compiled)).max(initial=0))


def _hashable(value: Any) -> Any:
    value = value.read() if isinstance(value, layout.Shared) else value
    return (
        tuple(map(_hashable, value.values() if isinstance(value, Record) else value))
        if isinstance(value, Record | list)
        else value
    )


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _seed(generator: Any, seed: int) -> None:
    """As the library's `reseed` does."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = np.random.PCG64(seed).state
    elif isinstance(generator, random.Random):
        _, words, position, *_ = np.random.RandomState(seed).get_state()
        generator.setstate((3, (*words.tolist(), position), None))  # type: ignore[attr-defined]
    else:
        generator.seed(seed)
