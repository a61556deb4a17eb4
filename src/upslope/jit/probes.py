"""Telling, in a fraction of Numba's time, that a call's arguments have the types of an earlier call's.

A probe follows pointers from the tuple of arguments to one word of an object's C struct, and compares some of its bits
with those seen before. An object's class is probed before anything inside it, so no probe leaves its object.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from upslope.jit.cache import cached

_WORD, _ALL = 8, -1
_BODY, _ITEMS = object.__basicsize__, tuple.__basicsize__
_CLASS, _LENGTH = _BODY - _WORD, _BODY
# NumPy's PyArrayObject and PyArray_Descr, whose layouts are part of its binary interface.
_NDIM, _DTYPE, _FLAGS, _TYPE_CODE = _BODY + _WORD, _BODY + 5 * _WORD, _BODY + 6 * _WORD, _BODY + _WORD
_INT, _KIND_TYPE_AND_ORDER, _C_ORDER, _F_ORDER, _WRITEABLE = 0xFFFFFFFF, 0xFFFFFF, 0x1, 0x2, 0x400


@intrinsic  # type: ignore[untyped-decorator]
def _word_at(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], args[0].type.as_pointer()))

    return numba.int64(numba.int64), generate


@cached
@numba.njit(_nrt=False, no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def _all_pass(root: int, probes: int) -> bool:
    """Each probe is a count of offsets, the offsets, a mask and the bits to expect. A zero ends them."""
    while _word_at(probes):
        word, hops = root, _word_at(probes)
        for hop in range(1, hops + 1):
            word = _word_at(word + _word_at(probes + hop * _WORD))
        probes += (hops + 3) * _WORD
        if word & _word_at(probes - 2 * _WORD) != _word_at(probes - _WORD):
            return False
    return True


def _places(value: Any, path: tuple[int, ...]) -> Iterator[tuple[Any, tuple[int, ...], int]]:
    """The words that decide a value's type: the object that each lies in, the offsets to it, and the mask."""
    yield value, (*path, _CLASS), _ALL
    if isinstance(value, tuple):
        yield value, (*path, _LENGTH), _ALL
        for index, item in enumerate(value):
            yield from _places(item, (*path, _ITEMS + index * _WORD))
    elif isinstance(value, np.ndarray):
        yield value, (*path, _NDIM), _INT
        yield value, (*path, _FLAGS), _WRITEABLE | _C_ORDER | (0 if value.flags.c_contiguous else _F_ORDER)
        yield value.dtype, (*path, _DTYPE, _TYPE_CODE), _KIND_TYPE_AND_ORDER


class Probes:
    """`probes.passes(id(other), probes.address)` says that `other` has the types of `args`."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        words, self._classes = [], set()  # held, so that no other class takes the address of one
        for holder, path, mask in _places(args, ()):
            words += [len(path), *path, mask, ctypes.c_int64.from_address(id(holder) + path[-1]).value & mask]
            self._classes.add(type(holder))
        self._words = np.array([*words, 0], np.int64)
        self.address, self.passes = self._words.ctypes.data, _all_pass.compile((numba.int64, numba.int64))
