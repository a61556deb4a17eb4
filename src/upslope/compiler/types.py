"""The types of values in compiled code, and the machine words that carry them.

`words` has a letter for each 64-bit word: f for a double, i for an integer, p for an address in the heap.
Two types of one `family` join into one type. Types of different families join into a Union.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import Env

from upslope.compiler.refusal import DrawingError, HookError, Place, RefusalError, TextError

# A number keeps its exact Python or NumPy class, since that decides rounding, overflow and division by zero.
INTEGERS: tuple[type, ...] = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64)
KINDS: tuple[type, ...] = (bool, int, float, np.bool_, *INTEGERS, np.float32, np.float64)
CONTINUOUS: tuple[type, ...] = (float, np.float32, np.float64)
TAGS = {kind: tag for tag, kind in enumerate(KINDS)}
_ALIASES: dict[Any, type] = {np.dtype(kind): kind for kind in KINDS[3:]}

ITEM = "[]"  # the one field of a list's cell


class Constant:
    """What the library wants left as it is: one object, which has no form in memory."""

    def __copy__(self, memo: Any = None) -> Constant:
        return self

    __deepcopy__ = __copy__


class _Missing(Constant):
    def __repr__(self) -> str:
        return "nothing"


MISSING = _Missing()  # what an unset attribute, key or variable holds


def kind_of(value: Any) -> type | None:
    """The kind of a number, and None for anything else."""
    if type(value) in TAGS:
        return type(value)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return _ALIASES.get(value.dtype)
    return None


def plain_tuple(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items of a named tuple, whose class may have its own idea of length and iteration."""
    return tuple(tuple.__iter__(items))


def kind_of_dtype(dtype: Any) -> type | None:
    return _ALIASES.get(np.dtype(dtype))


class Cell:
    """What is known of all the lists, arrays or records that one variable might hold. Cells merge as a union-find."""

    def __init__(self) -> None:
        self.parent: Cell | None = None
        self.fields: dict[Any, Type] = {}
        self.read: dict[Any, None] = {}  # a field that nothing reads takes no memory
        self.orders: dict[tuple[Any, ...], None] = {}  # the fields that each new record starts with
        self.changed: Place | None = None
        self.varies = False  # it changes, or holds something that does
        self.sites: set[int] = set()  # where constants among its members were made
        self.sources: set[int] = set()  # the ids of its members that the census counts

    def root(self) -> Cell:
        cell = self
        while cell.parent:
            cell = cell.parent
        return cell


class Type:
    family: Hashable
    words: str = ""

    @property
    def options(self) -> tuple[Type, ...]:
        return (self,)


class Number(Type):
    """With several kinds, a second word says which one it is now. A `boxed` one may be a 0-d array in Python."""

    family = "number"

    def __init__(self, kinds: tuple[type, ...], boxed: bool) -> None:
        self.kinds, self.boxed = kinds, boxed
        self.real = any(kind in CONTINUOUS for kind in kinds)
        self.words = ("f" if self.real else "i") + "i" * (len(kinds) > 1)


_numbers: dict[tuple[frozenset[type], bool], Number] = {}


def number(*kinds: type, boxed: bool = False) -> Number:
    key = frozenset(kinds), boxed
    return _numbers.get(key) or _numbers.setdefault(key, Number(tuple(kind for kind in KINDS if kind in kinds), boxed))


class Fixed(Type):
    """One particular object, such as None, a string, an enum's member or a function."""

    def __init__(self, value: Any) -> None:
        self.value = value = value.item() if isinstance(value, np.str_ | np.bytes_) else value
        by_value = isinstance(value, Hashable) and not isinstance(value, Env)  # whose hash may be the user's
        self.family = (type(value), value) if by_value else id(value)  # type: ignore[assignment]


class Opaque(Type):
    """A value that compiled code does not compute. It may be passed around, but not used."""

    family = "opaque"  # text, or an object with hooks: it is known not to be None

    def __init__(self, refusal: RefusalError) -> None:
        self.refusal = refusal
        if not isinstance(refusal, TextError | HookError):
            self.family = "drawn" if isinstance(refusal, DrawingError) else "unknown"


class TupleOf(Type):
    def __init__(self, cls: type, items: tuple[Type, ...]) -> None:
        self.cls, self.items = cls, items
        self.family, self.words = ("tuple", cls, len(items)), "".join(item.words for item in items)


class Reference(Type):
    """What lies in memory and has an identity."""

    words = "p"

    def __init__(self, cls: type, cell: Cell) -> None:
        self.cls, self._cell, self.family = cls, cell, (type(self), cls)

    @property
    def cell(self) -> Cell:
        return self._cell.root()


class ListOf(Reference):
    """A list, or a tuple whose length is not known. It points to its length, its capacity and its items' address."""


class RecordOf(Reference):
    """An object, or a dict whose keys are constants. It points to the fields that are read."""


class ArrayOf(Reference):
    """The memory that it views, an offset into that, then its shape, then its strides in bytes."""

    def __init__(self, kind: type, ndim: int, cell: Cell) -> None:
        super().__init__(np.ndarray, cell)
        self.kind, self.ndim, self.itemsize = kind, ndim, int(np.dtype(kind).itemsize)
        self.family, self.words = ("array", kind, ndim), "pi" + "ii" * ndim


class Union(Type):
    """A tag, then the words of every option. Those not in use are zero."""

    family = "union"

    def __init__(self, options: tuple[Type, ...]) -> None:
        self._options, self.words = options, "i" + "".join(option.words for option in options)

    @property
    def options(self) -> tuple[Type, ...]:
        return self._options


NOTHING = Union(())  # the type of what has never been given a value
