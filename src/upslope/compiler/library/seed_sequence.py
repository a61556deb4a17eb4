"""NumPy's SeedSequence, which follows O'Neill's seed_seq_fe."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.refusal import LimitError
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
    spawned: Any = isinstance(seed, np.random.SeedSequence)
    _add_words(seed.given if spawned else seed, given)
    while len(given) < _POOL:
        given.append(np.uint32(0))
    if spawned:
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
    def __init__(self, entropy: Any = None, *, spawn_key: Any = ()) -> None:
        given: Any = []
        _add_words(entropy, given)
        self.given, self.key, self.n_children_spawned = np.array(given, np.uint32), np.array(spawn_key, int), 0
        self._entropy = entropy

    @property
    def entropy(self) -> Any:
        if self._entropy is None:
            raise LimitError("the entropy of a SeedSequence has outgrown 64 bits")
        return self._entropy

    @staticmethod
    def of(original: Any) -> Any:
        given, key = np.ravel(np.array(original.entropy, object)), original.spawn_key
        whole = all(isinstance(x, int | np.integer) for x in (*given, *key))
        if original.pool_size != _POOL or not whole or max(key, default=0) >= 2**63:
            return None
        parts = [x >> low & 0xFFFFFFFF for x in map(int, given) for low in range(0, max(x.bit_length(), 1), 32)]
        own = object.__new__(SeedSequence)
        own.given, own.key = np.array(parts, np.uint32), np.array(key, int)
        own._entropy = original.entropy if max(given, default=0) < 2**63 else None
        own.n_children_spawned = original.n_children_spawned
        return own

    def generate_state(self, n_words: Any, dtype: Any = np.uint32) -> Any:
        if np.dtype(dtype) != np.uint32:
            functions.refuse("compiled arrays do not hold uint64", "Ask for uint32")
        return words(self, n_words)

    def spawn(self, n_children: Any) -> Any:
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [self._child(first + child) for child in range(n_children)]

    def _child(self, number: Any) -> Any:
        child = SeedSequence(self.given, spawn_key=np.append(self.key, number))
        child._entropy = self._entropy
        return child
