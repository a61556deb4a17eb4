"""A compiled class as the engines see it: its machine code, its constants, and the heap of some copies."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from upslope.compiler import growth, heap
from upslope.compiler.codegen import MachineCode
from upslope.compiler.facts import Slot
from upslope.compiler.layout import Image, MisfitError
from upslope.compiler.translate.entry import translate
from upslope.envs.native.choice import peeled
from upslope.envs.native.class_block import CONSTANTS, FAILURE, RESET, STEP, StoppedError, block
from upslope.envs.native.stepping import SIGNATURE
from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.jit.linking import address_of
from upslope.spaces.observations import Observations


class ClassProgram:
    """`env` is an instance that nothing else uses. Its state as it stands now is where every copy starts."""

    def __init__(self, env: Any) -> None:
        self.env, self.observation_space = env, env.observation_space
        if Observations(env.observation_space).dtype == np.uint8:
            raise UsageError("an environment that observes images is not compiled; leave env_backend at auto")
        self.translation = translation = translate(env)
        self.context = c = translation.context
        self.mask_size, self.info_names, self.state_size = translation.mask_size, translation.infos, c.state_words + 1
        self._constants = Image(c, None)
        words = [word for thing, kind in c.constants for word in self._constants.encode(thing, kind)]
        self._table = np.zeros((1, len(words)), np.int64)
        self._shared = self._constants.place(words, self._table)
        self.identities = {address: key[0] for key, address in self._constants.addresses.items()}
        self._start = self.image(translation.initial)
        self.machine = MachineCode(translation.text)
        block.compile(SIGNATURE)  # type: ignore[attr-defined]
        self.address = address_of(block.overloads[SIGNATURE.args])  # type: ignore[attr-defined]

    def image(self, slots: list[Slot]) -> tuple[Image, list[int]]:
        """The instance's state as it is now, and the words that point into it."""
        image, root = Image(self.context, self._constants), [0] * self.state_size
        for slot in slots:
            try:
                words = image.encode(slot.value(), slot.type)
            except MisfitError:
                raise MisfitError(slot) from None
            root[self.context.offsets[slot] : self.context.offsets[slot] + len(words)] = words
        return image, root

    def allocate(self, state: Array) -> ProgramData:
        home = ProgramData(self, state, self._table.ctypes.data)
        home.load(*self._start)
        return home


def _release(words: Array) -> None:
    heap.release(words.ctypes.data)
    growth.forget(words.ctypes.data)


class ProgramData:
    """The heap of some environments, and the addresses that the block needs."""

    def __init__(self, program: ClassProgram, state: Array, constants: int) -> None:
        c, self._rows = program.context, state.view(np.int64)
        self._failures = list(c.failures)
        self._words = words = np.zeros(FAILURE + 1, np.int64)
        self.address: int = words.ctypes.data
        self._c, self._constants = c, program.identities
        words[heap.IS_SHORT] = growth.IS_SHORT
        words[heap.ROOTS], words[heap.ROOT_WORDS] = self._rows.ctypes.data, state.size
        words[heap.ROOT_LAYOUT] = c.layout("".join(slot.type.words for slot in c.offsets) + "i")
        words[RESET], words[STEP], words[CONSTANTS] = program.machine.reset, program.machine.step, constants
        heap.release(self.address)  # compiled now, rather than by the finalizer
        weakref.finalize(self, _release, words).atexit = False

    def load(self, image: Image, root: list[int]) -> None:
        """Give every environment this state."""
        self._image, self._copies = image, image.place(root, self._rows)
        self._layouts = np.array(
            [x for key in self._c.layouts for x in (len(key), *(word == "p" for word in key))], np.int64
        )
        self._words[heap.LAYOUTS] = self._layouts.ctypes.data
        self._words[heap.RETIRED] += self._copies.nbytes

    def explain(self, error: Exception) -> Exception:
        words = self._words
        if isinstance(error, StoppedError):
            error = self._failures[words[FAILURE] - 1].exception()
        if not isinstance(error, MemoryError):
            return error
        used = int(words[heap.RETIRED] + words[heap.TOP] - words[heap.CHUNK])
        return growth.blame(self._c, self._constants, self._rows, used) or RunError(str(error))


def looks_compilable(env: Any) -> bool:
    """Whether the native backend takes a class, as far as is known without a step. It leaves the instance alone."""
    seeded: list[Any] = []
    try:
        return Observations(env.observation_space).dtype != np.uint8 and translate(peeled(env), seeded).finishes
    except UsageError:
        return False
    finally:
        for holder in seeded:
            del vars(holder)["_np_random"]
            if not hasattr(type(holder), "_np_random"):  # a space has no default in its class
                holder._np_random = None
