"""A compiled class as the engines see it: its machine code, its constants, and the heap of some copies."""

from __future__ import annotations

import copy
import functools
import mmap
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from upslope.compiler import coverage, growth, heap
from upslope.compiler.codegen import MachineCode
from upslope.compiler.facts import Slot
from upslope.compiler.layout import Image, MisfitError
from upslope.compiler.translate.entry import Parameter, translate
from upslope.compiler.types import Number
from upslope.envs.native import class_block as block
from upslope.envs.native.branches import Branches
from upslope.envs.native.choice import MissingInfoError, peeled
from upslope.envs.native.stepping import SIGNATURE
from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.jit.linking import address_of
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import has_sequence

_LOG_STEPS, _LOG_BYTES = 1_000_001, 2**26  # of one episode, and for a batch. Pages that none reaches take no memory.

Start = tuple[Image, list[int]]  # some state, and the words of a row that point into it


class ClassProgram:
    """`env` is an instance that nothing else uses. Its state as it stands now is where every copy starts.

    `parameters` and `streams` are as for `translate`. The program for the run's copy `index` is `like` the first's.
    The numbers in info that are `required` are kept up at every step.
    """

    def __init__(
        self,
        env: Any,
        parameters: Sequence[Parameter] = (),
        streams: Sequence[Any] = (),
        index: int = 0,
        like: ClassProgram | None = None,
        required: Sequence[str] = (),
    ) -> None:
        self.env, self.observation_space, self.index, self.required = env, env.observation_space, index, required
        if Observations(env.observation_space).dtype == np.uint8:
            raise UsageError("an environment that observes images is not compiled; leave env_backend at auto")
        if has_sequence(env.observation_space):
            raise UsageError("an environment that observes a Sequence is not compiled: pad it with zeros into a Box")
        self.translation = translation = translate(env, None, parameters, streams, bool(required))
        for name in (name for name in required if name not in translation.infos):
            raise MissingInfoError(f"compiled code has no info[{name!r}], which a requirement names")
        self.context = c = translation.context
        self.branches: Branches = Branches(c.arms)
        if like and like.translation.text == translation.text:  # their rows may share a heap
            self.branches, c.layouts = like.branches, like.context.layouts
        self.mask_size, self.info_names = translation.mask_size, translation.infos
        self.inherited_numbers = [x for x in translation.initial if x.attribute and isinstance(x.type, Number)]
        self.saved = c.state_words * bool(self.inherited_numbers)
        self.state_size = c.state_words + block.INHERITED + self.saved
        self.constants = Image(c, None)
        words = [word for thing, kind in c.constants for word in self.constants.encode(thing, kind)]
        self.table = np.zeros((1, len(words)), np.int64)
        self._shared = self.constants.place(words, self.table)
        self.identities = {address: key[0] for key, address in self.constants.addresses.items()}
        self._rows: Sequence[ClassProgram] = ()
        self.start_from_here()

    @functools.cached_property
    def machine(self) -> MachineCode:
        return MachineCode(self.translation.text)

    @property
    def address(self) -> int:
        block.block.compile(SIGNATURE)  # type: ignore[attr-defined]
        return address_of(block.block.overloads[SIGNATURE.args])  # type: ignore[attr-defined]

    def start_from_here(self) -> None:
        self.start = self.image(self.translation.initial)
        self.constants.tables |= self.start[0].tables

    def image(self, slots: list[Slot]) -> Start:
        """The instance's state as it is now."""
        image, root = Image(self.context, self.constants), [0] * self.context.state_words
        for slot in slots:
            try:
                words = image.encode(slot.value(), slot.type)
            except MisfitError:
                raise MisfitError(slot) from None
            root[self.context.offsets[slot] : self.context.offsets[slot] + len(words)] = words
        return image, root

    def contents(self, slots: list[Slot]) -> tuple[list[Any], list[bytes]]:
        """The constants and these slots, in a form that does not depend on where they lie."""
        image = Image(self.context, None, portable=True)
        pairs = [*self.context.constants, *((slot.value(), slot.type) for slot in slots)]
        words = [word for thing, kind in pairs for word in image.encode(thing, kind)]
        return [words, image.words], [data.tobytes() for _, data in image.tables.values()]

    def with_rows(self, programs: Sequence[ClassProgram]) -> ClassProgram:
        """This code, with the data of each of `programs` in turn."""
        _, mixed = self.machine, copy.copy(self)
        mixed._rows = programs
        return mixed

    def allocate(self, state: Array) -> ProgramData:
        return ProgramData(self, state, self._rows or [self])


def _release(words: Array, branches: Branches) -> None:
    branches.gather(branches.homes.pop(words.ctypes.data))
    heap.release(words.ctypes.data)
    growth.forget(words.ctypes.data)


class ProgramData:
    """The heap of some environments, and the addresses that the block needs. Rows take turns among `copies`."""

    def __init__(self, program: ClassProgram, state: Array, copies: Sequence[ClassProgram]) -> None:
        c, self._rows, branches = program.context, state.view(np.int64), program.branches
        self._failures, (count, width) = list(c.failures), state.shape
        self._words = words = np.zeros(block.REPORT + coverage.ARMS + c.arms.words, np.int64)
        self.address: int = words.ctypes.data
        self.report = words[block.REPORT :]  # of the last call
        self._c, self._constants = c, {key: x for each in copies for key, x in each.identities.items()}
        words[heap.IS_SHORT] = growth.IS_SHORT
        words[heap.ROOTS], words[heap.ROOT_WORDS] = self._rows.ctypes.data, state.size
        words[heap.ROOT_LAYOUT] = c.layout("".join(slot.type.words for slot in c.offsets).ljust(width, "i"))
        words[block.RESET], words[block.STEP] = program.machine.reset, program.machine.step
        words[block.OWN], words[block.ROW], words[block.SAVED] = c.state_words, width, program.saved
        words[block.KNOWN], words[block.ARM_WORDS] = branches.known.ctypes.data, c.arms.words
        words[block.CONTROLS] = size = Actions(program.env.action_space).size
        words[block.LOG_STEPS] = steps = min(_LOG_STEPS, _LOG_BYTES // (8 * size * count) | 1)
        self._log, own = _unbacked(8 * size * steps * count), self._rows[:, c.state_words :]
        own[:, block.LOG] = self._log.ctypes.data + 8 * size * steps * np.arange(count)
        own[:, block.TABLE] = np.resize([each.table.ctypes.data for each in copies], count)
        own[:, block.COPY] = np.resize([each.index for each in copies], count)
        branches.homes[self.address] = words
        heap.release(self.address)  # these two are compiled now, rather than by the finalizer
        block.drop(self.address)
        weakref.finalize(self, _release, words, branches).atexit = False
        self.load([each.start for each in copies[:count]])

    def stop_recording(self) -> None:
        self._everything = np.full(self._c.arms.words, -1, np.int64)
        self._words[block.KNOWN] = self._everything.ctypes.data

    def load(self, starts: list[Start]) -> None:
        """Give the environments these states, in turn."""
        self._starts = starts
        self._copies = [image.place(root, self._rows[n :: len(starts)]) for n, (image, root) in enumerate(starts)]
        self._layouts = np.array(
            [x for key in self._c.layouts for x in (len(key), *(word == "p" for word in key))], np.int64
        )
        self._words[heap.LAYOUTS] = self._layouts.ctypes.data
        self._words[heap.RETIRED] += sum(each.nbytes for each in self._copies)

    def explain(self, error: Exception) -> Exception:
        words = self._words
        if isinstance(error, block.StoppedError):
            error = self._failures[words[block.FAILURE] - 1].exception()
        if not isinstance(error, MemoryError):
            return error
        used = int(words[heap.RETIRED] + words[heap.TOP] - words[heap.CHUNK])
        return growth.blame(self._c, self._constants, self._rows, used) or RunError(str(error))


def _unbacked(size: int) -> Array:
    """NumPy would ask for huge pages, which a single step then fills."""
    return np.frombuffer(mmap.mmap(-1, size), np.uint8)


def looks_compilable(env: Any) -> bool:
    """Whether the native backend takes a class, as far as is known without a step. It leaves the instance alone."""
    seeded: list[Any] = []
    try:
        is_plain = Observations(env.observation_space).dtype != np.uint8 and not has_sequence(env.observation_space)
        return is_plain and translate(peeled(env), seeded).finishes
    except UsageError:
        return False
    finally:
        for holder in seeded:
            del vars(holder)["_np_random"]
            if not hasattr(type(holder), "_np_random"):  # a space has no default in its class
                holder._np_random = None
