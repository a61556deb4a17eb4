"""A compiled class as the engines see it: one block, the same for every class, that calls its `reset` and `step`."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from upslope.compiler import growth, heap
from upslope.compiler.codegen import MachineCode
from upslope.compiler.facts import Slot
from upslope.compiler.layout import Image, MisfitError
from upslope.compiler.translate.entry import ARGUMENTS, translate
from upslope.envs.native.choice import peeled
from upslope.envs.native.compiled_functions import SIGNATURE
from upslope.errors import RunError, UsageError
from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import intrinsic, kernel
from upslope.jit.linking import address_of
from upslope.spaces.observations import Observations

_RESET, _STEP, _CONSTANTS, _FAILURE = range(heap.WORDS, heap.WORDS + 4)  # what follows the heap's own words


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word] * len(ARGUMENTS)).as_pointer())
        return builder.call(function, [builder.extract_value(args[1], index) for index in range(len(ARGUMENTS))])

    return types.int64(types.int64, types.UniTuple(types.int64, len(ARGUMENTS))), generate


@intrinsic
def _row(typing: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = context.make_array(array)(context, builder, args[0])
        return builder.add(
            builder.ptrtoint(parts.data, ir.IntType(64)), builder.mul(args[1], builder.extract_value(parts.strides, 0))
        )

    return types.int64(array, types.int64), generate


class StoppedError(Exception):
    """The class failed; its failure's number is in the home's words."""


@kernel
def _block(
    home: int,
    state: Array,
    streams: Array,
    left: Array,
    controls: Array,
    obs: Array,
    masks: Array,
    infos: Array,
    rewards: Array,
    outcomes: Array,
    cursor: Array,
    resetting: bool,
) -> None:
    function, constants = heap.peek(home + 8 * (_RESET if resetting else _STEP)), heap.peek(home + 8 * _CONSTANTS)
    for i in range(len(outcomes)):
        if resetting and outcomes[i] == RUNNING:
            continue
        heap.tidy(home)
        for j in range(infos.shape[1]):
            infos[i, j] = np.nan
        given = streams[i] & 0x7FFFFFFF if resetting else _row(controls, i)  # the seed that Python would be given
        rows = _row(obs, i), _row(masks, i), _row(infos, i), _row(rewards, i)
        result = _call(function, (home, constants, _row(state, i), given, left[i]) + rows)  # noqa: RUF005
        if result > 0:
            cursor[0] = i
            heap.poke(home + 8 * _FAILURE, result)
            raise StoppedError
        if not resetting:
            outcomes[i] = -result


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
        _block.compile(SIGNATURE)  # type: ignore[attr-defined]
        self.address = address_of(_block.overloads[SIGNATURE.args])  # type: ignore[attr-defined]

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
        self._words = words = np.zeros(_FAILURE + 1, np.int64)
        self.address: int = words.ctypes.data
        self._c, self._constants = c, program.identities
        words[heap.IS_SHORT] = growth.IS_SHORT
        words[heap.ROOTS], words[heap.ROOT_WORDS] = self._rows.ctypes.data, state.size
        words[heap.ROOT_LAYOUT] = c.layout("".join(slot.type.words for slot in c.offsets) + "i")
        words[_RESET], words[_STEP], words[_CONSTANTS] = program.machine.reset, program.machine.step, constants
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
            error = self._failures[words[_FAILURE] - 1].exception()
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
