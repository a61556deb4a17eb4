"""NumPy's SeedSequence, which follows O'Neill's seed_seq_fe."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.registry import replaces, stands_for
from upslope.compiler.translate import functions

_POOL = 4  # words


def _hashed(x: Any, factor: Any, growth: Any) -> Any:
    x, factor = x ^ factor, factor * growth
    x *= factor
    return x ^ x >> 16, factor


def _add_words(given: Any, out: Any) -> Any:
    """Each integer takes as many 32-bit words as it needs."""
    if not (functions.is_number(given) or isinstance(given, (list, tuple, np.ndarray))):
        functions.refuse(
            "this seeds a generator from the system, or from what is no integer", "Draw from self.np_random"
        )
    if not functions.is_number(given):
        for part in given:
            _add_words(part, out)
    elif not isinstance(given, (int, np.integer)):
        raise TypeError("a seed must be made of integers")
    elif given < 0:
        raise ValueError("a seed cannot be negative")
    else:
        out.append(np.uint32(int(given) & 0xFFFFFFFF))
        if int(given) >> 32:
            out.append(np.uint32(int(given) >> 32))


def words(seed: Any, count: Any) -> Any:
    """The first of the uint32s that a SeedSequence gives, or one made from `seed`."""
    given: Any = []
    _add_words(seed.entropy if isinstance(seed, np.random.SeedSequence) else seed, given)
    while len(given) < _POOL:
        given.append(np.uint32(0))
    if isinstance(seed, np.random.SeedSequence):
        _add_words(seed.key, given)
    pool, factor = np.zeros(_POOL, np.uint32), np.uint32(0x43B0D7E5)
    for place in range(_POOL):
        pool[place], factor = _hashed(given[place], factor, 0x931E8875)
    for source in range(len(given)):
        for target in range(_POOL):
            if source != target:
                x, factor = _hashed(pool[source] if source < _POOL else given[source], factor, 0x931E8875)
                mixed = pool[target] * 0xCA01F9DD - x * 0x4973F715
                pool[target] = mixed ^ mixed >> 16
    out, factor = np.zeros(count, np.uint32), np.uint32(0x8B51F9DD)
    for place in range(count):
        out[place], factor = _hashed(pool[place % _POOL], factor, 0x58F38DED)
    return out


@replaces(np.random.SeedSequence)
@stands_for(np.random.SeedSequence)
class SeedSequence:
    ON_CONSTANTS = ("spawn",)

    def __init__(self, entropy: Any = None, *, spawn_key: Any = ()) -> None:
        _add_words(entropy, [])
        self.entropy, self.key, self.n_children_spawned = entropy, np.array(spawn_key, int), 0

    @staticmethod
    def of(original: Any) -> Any:
        given = np.array([*np.ravel(np.array(original.entropy, object)), *original.spawn_key], object)
        if original.pool_size != _POOL or not all(isinstance(x, int | np.integer) and x < 2**63 for x in given):
            return None
        own = object.__new__(SeedSequence)
        own.entropy, own.key = original.entropy, np.array(original.spawn_key, int)
        own.n_children_spawned = original.n_children_spawned
        return own

    def generate_state(self, n_words: Any, dtype: Any = np.uint32) -> Any:
        if np.dtype(dtype) != np.uint32:
            functions.refuse("compiled arrays do not hold uint64", "Ask for uint32")
        return words(self, n_words)

    def spawn(self, n_children: Any) -> Any:
        if not functions.is_in_memory(self):
            functions.refuse("spawning from a SeedSequence that __init__ made is not compiled", "Make it in reset")
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [SeedSequence(self.entropy, spawn_key=np.append(self.key, first + child)) for child in range(n_children)]
