"""Stepping a class as Python and as compiled code, from the same states with the same draws, and comparing."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from upslope.compiler import coverage, layout, object_graph
from upslope.compiler.facts import Slot
from upslope.compiler.layout import MisfitError
from upslope.compiler.translate.entry import generator_seed
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.env_schedule import EnvSchedule
from upslope.envs.generator_state import state_of
from upslope.envs.native.batch import Conditions, NativeEnvs
from upslope.envs.native.branches import Recording
from upslope.envs.native.compiled_class import ClassProgram, ProgramData
from upslope.envs.native.equivalence import DifferenceError, random_play
from upslope.envs.native.matching import Matcher
from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.kernels import keys

_WORK_PER_STEP = 150  # values of the state compared for each step; a larger state is compared every few steps
_LEAD_IN = 100  # steps of a recording that are compared. Python takes those before them alone.


class Comparison(PythonEnvs):
    """One Python environment, which gives the results, with its compiled form in tow.

    `limit` is the time limit around the program's environment, and `schedule` what is scheduled in it.
    """

    def __init__(self, program: ClassProgram, limit: int | None, schedule: EnvSchedule | None = None) -> None:
        env = gymnasium.wrappers.TimeLimit(program.env, limit) if limit else program.env
        env_schedule = schedule and schedule.without_draws()
        self._other_ends = schedule.at(0, 1) + schedule.spans[0] if schedule else None
        self.scheduled = env_schedule.end.copy() if env_schedule else np.zeros(0)  # for the episodes that begin now
        super().__init__([env], 0, False, env_schedule, self.scheduled)
        self.program, self._translation, self._matcher = program, program.translation, Matcher(program)
        self._slots = list(dict.fromkeys(self._translation.live + self._translation.initial))
        self._compiled = NativeEnvs(program, limit, 1, 0, Conditions(self.scheduled))
        self._home: ProgramData = self._compiled.home  # type: ignore[assignment]
        self._home.stop_recording()
        self.dropped, self.carried = program.translation.dropped, list[str]()
        self._age = self._due = self._taken = 0
        # Steps compared, the work of the compiled ones, and how many values of the state were read or loaded.
        self.steps = self.work = self.values = 0

    @contextlib.contextmanager
    def comparing(self) -> Iterator[None]:
        """Around episodes. The class's prints, and its draws from global generators, are kept from the program."""
        self._taken = 0
        with self._isolated():
            yield
        self._matcher.tolerances.settle()
        for table in self.program.constants.changed():
            names = self.program.context.facts.object_graph.entries.values()
            name = next((x.name for x in names if object_graph.owner(x.value) is table), "an array")
            raise DifferenceError(self._age, f"{name} has changed in Python, and compiled code read it once")
        self.program.branches.compared |= self._taken

    def reset(self, episodes: list[int]) -> None:
        self._matcher.tolerances.end_episode()
        self._age = self._due = 0
        self._seed(episodes[0])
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
        self.steps, self.work = self.steps + 1, self.work + self._home.report.item(coverage.WORK)
        self._compare((rewards[0], outcomes[0]), ended)
        return ended

    def begin_with_a_reset(self) -> None:
        """As the Python adapter does where that may build the plant, from a generator that the user seeded."""
        with self._isolated():
            super().reset([0])
        with self._reading():
            self.program.start_from_here()

    def trial(self) -> None:
        """Compare in random play, and find the fields that an episode inherits from those before."""
        generators = [generator for _, generator in self._translation.generators]
        slots = [slot for slot in self._slots if not any(slot.value() is own for own in generators)]
        try:
            with self.comparing():
                self.reset([0])
                first = [self._read(slot, self._reader(copy=True), self._compiled) for slot in slots]
                later, changed = self._compiled.others(1, None), list[Slot]()
                later.home.stop_recording()  # type: ignore[attr-defined]
                with contextlib.suppress(Exception):  # a first reset may draw what later ones keep
                    later.reset([1])
                    later.reset([0])
                    changed = self._unlike(slots, [self._read(slot, self._reader(), later) for slot in slots])
                self._play_at_random()
                self.reset([0])
        except DifferenceError as difference:
            advice = "Leave env_backend at auto to train on the Python form."
            raise UsageError(f"the compiled class differs from its Python form: {difference}.\n{advice}") from None
        changed += self._unlike(slots, first) + self._translation.unreset
        self.carried = [slot.name for slot in dict.fromkeys(changed)]

    def replay(self, recording: Recording) -> None:
        """Compare an episode that training played. Rounding, or what it inherited, may take it another way."""
        rewards, outcomes, alone = np.zeros(1), np.zeros(1, np.int8), len(recording.controls) - _LEAD_IN
        with self.comparing():
            self.scheduled[:] = recording.scheduled
            for slot in self.program.inherited_numbers:
                words = iter(recording.inherited[self.program.context.offsets[slot] :])
                kind = type(slot.value())
                setattr(slot.holder, str(slot.attribute), kind(self._reader().decode(slot.type, words)))
            self.reset([recording.key])
            for age, controls in enumerate(recording.controls):
                if self.masks.size and not self._actions.allowed(controls - self._actions.mapping[0], self.masks[0]):
                    break
                if age == alone > 0:
                    self._age = age
                    self._compiled.batch.left[0] -= age
                    self._compiled.masks[:] = self.masks if self.masks.size else True
                    self._load(self._slots)
                if (super().step if age < alone else self.step)(controls[None], rewards, outcomes):
                    break

    def _play_at_random(self) -> None:
        space, schedule = self.program.env.action_space, self._env_schedule
        if schedule:
            self.scheduled[:] = self._other_ends
            random_play(self, space)
            self.scheduled[:] = schedule.end
        random_play(self, space)

    def _unlike(self, slots: list[Slot], values: list[Any]) -> list[Slot]:
        """The slots that hold something else in Python."""
        found = []
        for slot, value in zip(slots, values, strict=True):
            try:
                with self._reading():
                    Matcher(self.program).state(slot.value(), value, slot.name, {})
            except DifferenceError:
                found.append(slot)
        return found

    def _seed(self, key: int) -> None:
        for stream, generator in self._translation.generators:
            state_of(generator).seed(generator_seed(keys.reset_seed(key), stream))

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack, contextlib.redirect_stdout(io.StringIO()):
            for _, generator in self._translation.generators:
                stack.callback(state_of(generator).set, state_of(generator).get())
            yield

    @contextlib.contextmanager
    def _following(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = (
                str(error).partition(": ")[2] if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            )
            raise DifferenceError(self._age, f"Python went on, but the compiled form stopped: {reason}") from None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """State that cannot be matched is not known to be the same."""
        try:
            yield
        except DifferenceError:
            raise
        except Exception as error:
            reason = f"its state cannot be compared ({type(error).__name__}: {error!s:.100})"
            if isinstance(error, MisfitError) and error.args:
                slot = error.args[0]
                reason = f"{slot.name} is {slot.value()!r:.200} in Python, a type that was not compiled for"
            raise DifferenceError(self._age, reason) from None

    def _load(self, slots: list[Slot]) -> None:
        with self._reading():
            start = self.program.image(slots)
        self._home.load([start])
        self.values += len(start[0].words) // 8

    def _reader(self, copy: bool = False) -> layout.Reader:
        return layout.Reader(self.program.context, self.program.identities, copy)

    def _read(self, slot: Slot, reader: layout.Reader, envs: NativeEnvs) -> Any:
        row = envs.batch.state[0].view(np.int64)[self.program.context.offsets[slot] :]
        return reader.decode(slot.type, iter(row[: len(slot.type.words)].tolist()))

    def _compare(self, results: tuple[float, int] | None, ended: bool) -> None:
        matcher, arms = self._matcher, int.from_bytes(self._home.report[coverage.ARMS :].tobytes(), "little")
        matcher.step, matcher.exact = self._age, True
        with self._reading():
            if ended or self._age >= self._due or arms & ~(self._taken | self.program.branches.compared):
                reader, seen = self._reader(), dict[int, Any]()
                for slot in self._slots:
                    matcher.state(slot.value(), self._read(slot, reader, self._compiled), slot.name, seen)
                self._due, self.values = self._age + 1 + reader.work // _WORK_PER_STEP, self.values + reader.work
            matcher.outputs(self, self._compiled, results)
        self._taken |= arms
        if not (matcher.exact or ended):  # rounding must not add up
            self._load(self._slots)
