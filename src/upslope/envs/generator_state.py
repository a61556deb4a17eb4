"""Reading, setting and seeding the state of any random generator."""

from __future__ import annotations

import _random
import ctypes
import functools
import random
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_MT19937_BYTES = 624 * 4 + 4  # NumPy's words, and its place among them
_SPARE_NORMAL = "id"  # whether a RandomState has kept a second normal draw, and that draw


class GeneratorState(NamedTuple):
    get: Callable[[], Any]  # a state that can be compared
    set: Callable[[Any], object]
    seed: Callable[[int], object]


def state_of(thing: Any) -> GeneratorState:
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator

        def load(state: Any) -> None:
            bits.state = state

        get = (lambda: bits.state) if type(bits) is np.random.PCG64 else lambda: _plain(bits.state)  # it has no arrays
        return GeneratorState(get, load, lambda seed: load(type(bits)(seed).state))
    if hasattr(thing, "getstate"):
        return GeneratorState(thing.getstate, thing.setstate, thing.seed)
    return GeneratorState(lambda: _plain(thing.get_state(legacy=False)), thing.set_state, thing.seed)


def global_generators() -> dict[str, GeneratorState]:
    found = {"np.random": _numpys(np.random.get_bit_generator()), "random": _pythons()}  # type: ignore[attr-defined]
    if cpu := getattr(torch := sys.modules.get("torch"), "default_generator", None):
        found["torch"] = GeneratorState(
            lambda: cpu.get_state().numpy().tobytes(),
            lambda state: cpu.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),  # type: ignore[union-attr]
            cpu.manual_seed,
        )
    return found


def _plain(state: Any) -> Any:
    """NumPy compares and loads a state far faster with lists in place of its arrays."""
    if isinstance(state, dict):
        return {key: _plain(part) for key, part in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


# These two are swapped at every step. Their own methods make an object of each of 624 words, which takes far longer
# than most steps, so their memory is copied instead.


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


@functools.lru_cache(1)
def _numpys(bits: np.random.BitGenerator) -> GeneratorState:
    probe, mark = np.random.RandomState(0), struct.pack("d", np.pi)
    probe.set_state(probe.get_state(legacy=False) | {"has_gauss": 1, "gauss": np.pi})
    size, fields = struct.calcsize(_SPARE_NORMAL), _memory(id(probe), type(probe).__basicsize__).tobytes()
    offset = fields.find(mark) + len(mark) - size
    if type(bits) is not np.random.MT19937 or offset < 0 or struct.unpack_from(_SPARE_NORMAL, fields, offset)[0] != 1:
        return state_of(np.random)
    words = _memory(bits.ctypes.state_address, _MT19937_BYTES)
    spare = _memory(id(np.random.mtrand._rand) + offset, size)

    def load(state: Any) -> None:
        words[:], spare[:], _ = state

    return GeneratorState(lambda: (words.tobytes(), spare.tobytes(), bits), load, np.random.seed)


@functools.cache
def _pythons() -> GeneratorState:
    generator, header = random.random.__self__, object.__basicsize__  # type: ignore[attr-defined]
    words = _memory(id(generator) + header, _random.Random.__basicsize__ - header)

    def load(state: Any) -> None:
        words[:], generator.gauss_next = state

    return GeneratorState(lambda: (words.tobytes(), generator.gauss_next), load, random.seed)
