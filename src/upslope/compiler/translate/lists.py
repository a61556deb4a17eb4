"""Lists in memory. A list is its length, its capacity and the address of its items.

Items that nothing reads take no room, so a list that is only a log costs a count.
"""

from __future__ import annotations

from collections.abc import Sequence

from upslope.compiler.registry import is_sequence, primitive, whole_primitive
from upslope.compiler.translate import convert, flow, numbers, state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Run, Value
from upslope.compiler.types import ITEM, NOTHING, ListOf, Type

_LENGTH, _CAPACITY, _ITEMS = 0, 8, 16
_MOST_KNOWN = 64


def known_items(c: Context, value: Value) -> Sequence[Value] | None:
    """The items of a list or a tuple, if translation knows how many there are."""
    if isinstance(value, Items) and is_sequence(value.cls):
        return value.items
    if isinstance(value, Const) and isinstance(value.value, list | tuple) and len(value.value) <= _MOST_KNOWN:
        return convert.items_of(c, value)
    return None


def display(c: Context, items: Sequence[Value]) -> Value:
    """`[a, b, c]`."""
    site = c.site("list")
    if site not in c.facts.allocated:
        return Items(list, items, site)
    kind = convert.type_of(c, Items(list, items, site))
    return Run(kind, convert.build_list(c, kind, items).words, fresh=True)  # type: ignore[arg-type]


@primitive
def new(c: Context, cls: Const) -> Run:
    """An empty list, or an empty tuple for the library to fill."""
    kind = ListOf(cls.value, convert.site_cell(c, c.site("list"), cls.value))
    return Run(kind, convert.build_list(c, kind, [], capacity=8).words, fresh=True)


def length(c: Context, own: Run) -> str:
    return c.code.load("lists", own.words[0], _LENGTH)


def wrapped(c: Context, index: str, count: str) -> str:
    """An index counted from the start, and checked."""
    if index[0] in "%-":
        index = c.code.select(index[0] == "-" or c.code.compare("slt", index, 0), c.code.add(index, count), index)
    c.check(c.code.compare("uge", index, count), IndexError, "the index is out of range")
    return index


def _place(c: Context, own: Run, held: Type, index: str) -> str:
    return c.code.add(c.code.load("lists", own.words[0], _ITEMS), c.code.mul(index, 8 * len(held.words)))


def load(c: Context, own: Run, index: str) -> Value:
    cell = own.type.cell
    c.facts.note(cell.read, ITEM)
    held = cell.fields.get(ITEM, NOTHING)
    words = c.code.load_words("items", _place(c, own, held, index), 0, held.words) if held.words else []
    return convert.unpack(c, held, words)


def store(c: Context, own: Run, index: str, value: Value) -> None:
    _admit(c, own, value)
    if held := convert.stored_type(own.type):
        words = convert.words(c, value, held)
        c.code.store_words("items", _place(c, own, held, index), 0, held.words, words)


def _admit(c: Context, own: Run, value: Value) -> None:
    kind = convert.type_of(c, value)
    c.facts.widen(own.type.cell, ITEM, kind)


@whole_primitive
def push(c: Context, target: Value, value: Value) -> None:
    code, own = c.code, state.changeable(c, target)
    header, count = own.words[0], length(c, own)
    _admit(c, own, value)

    def enlarge() -> None:
        assert held
        capacity = code.add(code.mul(count, 2), 8)
        address, old = convert.room(c, held, capacity), code.load("lists", header, _ITEMS)
        code.move(address, old, code.mul(count, 8 * len(held.words)))
        code.store_words("lists", header, 1, "ip", [capacity, address])

    if held := convert.stored_type(own.type):
        flow.branch(c, code.compare("eq", count, code.load("lists", header, _CAPACITY)), enlarge)
        store(c, own, count, value)
    code.store("lists", header, _LENGTH, code.add(count, 1))


@primitive
def remove(c: Context, target: Value, first: Value, number: Value) -> None:
    """Take out `number` items from `first` on. They must all be there."""
    code, own = c.code, state.changeable(c, target)
    start, gap, count = numbers.index(c, first), numbers.index(c, number), length(c, own)
    if held := convert.stored_type(own.type):
        end = code.add(start, gap)
        size = code.mul(code.sub(count, end), 8 * len(held.words))
        code.move(_place(c, own, held, start), _place(c, own, held, end), size)
    code.store("lists", own.words[0], _LENGTH, code.sub(count, gap))
