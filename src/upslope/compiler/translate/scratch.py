"""An array that every copy of the environment shares, but which only serves as scratch space.

If `reset` and `step` overwrite all of it before they read it, and keep no hold of it, then a copy for each environment
does just the same.
"""

from __future__ import annotations

from upslope.compiler.facts import Slot, cells_in
from upslope.compiler.translate import convert
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Value, class_of, is_const
from upslope.compiler.types import ArrayOf, Cell, Type


def noted(c: Context, slot: Slot, value: Value) -> Value:
    """The value just fetched from a slot."""
    if slot.attribute is None and isinstance(slot.type, ArrayOf) and ("overwritten", slot) not in c.done:
        c.stale.append((slot, value, c.code.count))
    return value


def being_overwritten(c: Context, array: Value, key: Value, value: Value) -> frozenset[tuple[str, Slot]]:
    """What `c.done` gains by `array[key] = value`, if that is all of an array which was fetched for this alone."""
    if c.tries or not c.stale or c.stale[-1][1:] != (array, c.code.count) or not _is_everything(c, key):
        return frozenset()
    if _reachable(convert.type_of(c, array)) & _reachable(convert.type_of(c, value)):
        return frozenset()
    return frozenset({("overwritten", c.stale.pop()[0])})


def _is_everything(c: Context, key: Value) -> bool:
    whole = isinstance(key, Const | Items) and class_of(key) is slice
    return is_const(key, ...) or (whole and all(is_const(part, None) for part in convert.items_of(c, key)))


def is_scratch(c: Context, array: object, cell: Cell) -> bool:
    own = c.facts.slots.get((id(array), None))
    if own is None or not isinstance(own.type, ArrayOf) or any(slot is own for slot, *_ in c.stale):
        return False
    return cell not in _reachable(*(slot.type for slot in c.facts.slots.values() if slot is not own))


def _reachable(*kinds: Type) -> set[Cell]:
    found, cells = set(), [cell for kind in kinds for cell in cells_in(kind)]
    for cell in cells:
        if cell not in found:
            found.add(cell)
            cells += [inner for kind in cell.fields.values() for inner in cells_in(kind)]
    return found
