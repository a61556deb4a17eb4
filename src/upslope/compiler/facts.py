"""What translation has learned about a class: types, and what changes.

Translation starts from the hope that nothing changes and nothing is read. Facts only ever grow, and it is repeated
until a pass learns nothing new.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from upslope.compiler import hooks
from upslope.compiler.object_graph import ObjectGraph, owner
from upslope.compiler.refusal import HookError, Place, TextError
from upslope.compiler.types import (
    MISSING,
    NOTHING,
    Cell,
    Fixed,
    Number,
    Opaque,
    Reference,
    TupleOf,
    Type,
    Union,
    number,
)

MOST_OPTIONS = 128


@dataclass(eq=False)
class Slot:
    """A part of each environment's own state: an attribute that is assigned, or an object that is changed in place."""

    name: str
    holder: Any
    attribute: str | None
    type: Type = NOTHING
    read: bool = False

    def value(self) -> Any:
        return self.holder if self.attribute is None else hooks.stored(self.holder, self.attribute)


class Facts:
    """`hashed` holds the sites and ids of the dicts whose keys are not constants."""

    def __init__(self, object_graph: ObjectGraph, hashed: set[Hashable]) -> None:
        self.object_graph, self.hashed = object_graph, hashed
        self.learned = False
        self.place = Place("", 0)  # the user's line that is being translated
        self.slots: dict[tuple[int, str | None], Slot] = {}
        self.cells: dict[Hashable, Cell] = {}  # by the id of an object, or by a site and a family
        self.existing: dict[int, Type] = {}  # the types of the census's objects
        self.allocated: set[int] = set()  # the sites whose results are changed later, and so are no constants
        self.loops: dict[int, dict[Any, Type]] = {}  # the variables that each loop carries
        self.elements: dict[int, type] = {}  # the kind of each array that is computed element by element
        self.folds: dict[int, tuple[Any, ...]] = {}  # the last constant worked out at each site, and from what
        self.dicts: dict[Any, None] = {dict: None}  # the classes of dict in use, which are all held alike
        self.rolled = False  # whether loops over constants stay loops, since unrolling them made too much code
        self.masked = False  # whether `reset` or `step` may offer an action mask
        self.spent = 0.0  # on working out constants
        self.tags: dict[Hashable, int] = {Fixed(MISSING).family: 0}  # so that zeroed memory holds nothing
        self._sites: dict[Hashable, int] = {}

    def site(self, *path: Hashable) -> int:
        """A number for a point in the inlined program, which is the same in every pass."""
        return self._sites.setdefault(path, len(self._sites) + 1)

    def tag(self, option: Type) -> int:
        return self.tags.setdefault(option.family, len(self.tags))

    def cell(self, key: Hashable) -> Cell:
        if key not in self.cells:
            self.cells[key] = Cell()
        return self.cells[key].root()

    def varies(self, thing: Any) -> bool:
        cell = self.cells.get(id(owner(thing)))
        return cell is not None and cell.root().varies

    def join(self, known: Type, other: Type) -> Type:
        """The least type that covers both. It is `known` itself if that already does."""
        if known is other or other is NOTHING:
            return known
        if known.family == other.family != "union":
            return self._join_family(known, other)
        options = {option.family: option for option in known.options}
        for option in other.options:
            if option.family in options:
                options[option.family] = self._join_family(options[option.family], option)
            elif not (isinstance(option, Fixed) and len(options) > MOST_OPTIONS) or _is_mark(option):
                options[option.family] = option
            else:
                error = TextError if type(option.value) is str else HookError
                reason = f"this value is one of more than {MOST_OPTIONS} strings or objects"
                rest = Opaque(error(self.place, reason, "Number them in __init__"))
                options[rest.family] = self._join_family(options.get(rest.family, rest), rest)
        joined = tuple(options.values())
        return known if joined == known.options else joined[0] if len(joined) == 1 else Union(joined)

    def _join_family(self, known: Any, other: Any) -> Type:
        if isinstance(known, Number):
            return number(*known.kinds, *other.kinds, boxed=known.boxed or other.boxed)
        if isinstance(known, TupleOf):
            items = tuple(map(self.join, known.items, other.items))
            return known if items == known.items else TupleOf(known.cls, items)
        if isinstance(known, Reference):
            self.unify(known.cell, other.cell)
        if isinstance(known, Opaque) and other.refusal.risk > known.refusal.risk:
            return other  # type: ignore[no-any-return]
        return known  # type: ignore[no-any-return]

    def unify(self, cell: Cell, other: Cell) -> None:
        if cell is other:
            return
        other.parent, self.learned = cell, True
        cell.read |= other.read
        cell.orders |= other.orders
        cell.sites |= other.sites
        cell.sources |= other.sources
        cell.changed, cell.varies = cell.changed or other.changed, cell.varies or other.varies
        for name, kind in other.fields.items():
            self.widen(cell.root(), name, kind)

    def widen(self, cell: Cell, name: Any, kind: Type) -> None:
        known = cell.fields.get(name, NOTHING)
        joined = self.join(known, kind)
        if cell.parent or cell.fields.get(name, NOTHING) is not known:  # joining reached this very cell
            self.widen(cell.root(), name, joined)
        elif joined is not known:
            cell.fields[name], self.learned = joined, True

    def widen_slot(self, slot: Slot, kind: Type) -> None:
        joined = self.join(slot.type, kind)
        if joined is not slot.type:
            slot.type, self.learned = joined, True

    def note(self, known: dict[Any, None], key: Any) -> None:
        if key not in known:
            known[key], self.learned = None, True

    def change(self, cell: Cell) -> None:
        if not cell.changed:
            cell.changed, cell.varies, self.learned = self.place, True, True

    def allocate(self, sites: set[int]) -> None:
        if not sites <= self.allocated:
            self.allocated |= sites
            self.learned = True

    def settle(self) -> None:
        """Draw the consequences of a pass: what holds something that changes is no constant either."""
        for slot in self.slots.values():
            if slot.attribute and id(slot.holder) in self.cells:
                self.change(self.cell(id(slot.holder)))
        cells = [cell for cell in dict.fromkeys(map(Cell.root, self.cells.values())) if cell.read or cell.sites]
        while newly := [cell for cell in cells if not cell.varies and any(inner.varies for inner in _held(cell))]:
            self.learned = True
            for cell in newly:
                cell.varies = True
        for cell in cells:
            if cell.varies:
                self.allocate(cell.sites)


def _is_mark(option: Fixed) -> bool:
    """Tests for these read the tag alone."""
    return option.value is None or option.value is MISSING


def field_type(cell: Cell, name: Any) -> Type:
    """A field that some record starts without may hold nothing."""
    kind = cell.fields.get(name, NOTHING)
    if all(name in order for order in cell.orders) or any(option.family == _ABSENT.family for option in kind.options):
        return kind
    return _ABSENT if kind is NOTHING else Union((_ABSENT, *kind.options))


_ABSENT = Fixed(MISSING)


def fields(cell: Cell) -> list[tuple[Any, Type]]:
    """The fields of a record as they lie in memory."""
    return [(name, field_type(cell, name)) for name in cell.read]


def cells_in(kind: Type) -> Iterator[Cell]:
    for option in kind.options:
        if isinstance(option, Reference):
            yield option.cell
        elif isinstance(option, TupleOf):
            for item in option.items:
                yield from cells_in(item)


def _held(cell: Cell) -> Iterator[Cell]:
    for kind in cell.fields.values():
        yield from cells_in(kind)
