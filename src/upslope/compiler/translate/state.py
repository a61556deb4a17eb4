"""Telling state from constants. What the code assigns or changes has a slot in each environment; the rest is shared."""

from __future__ import annotations

from typing import Any

from upslope.compiler import object_graph
from upslope.compiler.facts import Slot
from upslope.compiler.translate import absorbing, convert, scratch
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Unknown, Value, class_of
from upslope.compiler.types import NOTHING


def lift(c: Context, thing: Any, literal: bool) -> Value:
    """An object that existed before the first reset, as the running code sees it."""
    if refusal := absorbing.hidden(c, thing):
        return Unknown(refusal)
    entry = c.facts.object_graph.entries.get(id(thing))
    if entry is None or not c.facts.varies(thing):
        return Const(thing, literal)
    if (id(thing), None) not in c.facts.slots:
        c.facts.slots[id(thing), None] = Slot(entry.name, thing, None)
    return read(c, c.facts.slots[id(thing), None])


def inside(c: Context, whole: Const, part: Any) -> Value:
    """A part of a constant."""
    if whole.site and id(part) not in c.facts.object_graph.entries and not object_graph.sealing_hook(type(part)):
        return Const(part, whole.literal, whole.site, whole.depth + 1)
    return lift(c, part, whole.literal)


def shared(c: Context, thing: Any, name: str) -> Value:
    """A global, or an attribute of a class."""
    c.facts.object_graph.add(thing, name, shared=True)
    return lift(c, thing, literal=True)


def is_steady(c: Context, thing: Any) -> bool:
    """Whether nothing in an object ever changes, so that what is computed from it is a constant too."""
    entry = c.facts.object_graph.entries.get(id(thing))
    if entry is None:
        if object_graph.sealing_hook(type(thing)):
            return False
        if isinstance(thing, object_graph.CONTAINERS):
            parts = thing.values() if isinstance(thing, dict) else thing
            return all(is_steady(c, part) for part in parts if type(part) not in (int, float, str))
        return True
    if id(thing) not in c.steady:
        c.steady[id(thing)] = False
        # An object's methods, and a generator's draws, are never run ahead of time.
        plain = not (
            object_graph.is_plain(type(thing)) or isinstance(thing, object_graph.GENERATORS) or c.facts.varies(thing)
        )
        c.steady[id(thing)] = plain and all(is_steady(c, part) for part in entry.children)
    return c.steady[id(thing)]


def slot_of(c: Context, holder: Any, attribute: str) -> Slot:
    """The slot of an attribute that is assigned."""
    facts, entry = c.facts, c.facts.object_graph.entries[id(holder)]
    if (id(holder), attribute) not in facts.slots:
        if entry.shared and holder is not c.env:
            c.refuse(f"`{entry.name}` is shared by every copy of the environment, and this changes it", OWN_COPY)
        facts.slots[id(holder), attribute], facts.learned = Slot(f"{entry.name}.{attribute}", holder, attribute), True
    return facts.slots[id(holder), attribute]


VIEW_OF_ONE = "it takes a view of one element, which compiled code copies"
OWN_COPY = "Give each environment its own copy, in __init__ or reset"


def start(c: Context, slot: Slot) -> None:
    """Let a slot hold what `__init__` left in it."""
    c.facts.widen_slot(slot, convert.type_of(c, Const(slot.value(), literal=False)))


def read(c: Context, slot: Slot) -> Value:
    if not slot.read:
        slot.read = c.facts.learned = True
    if slot not in c.done:
        c.inherited[slot] = None
        if slot.attribute is None or slot.type is NOTHING or slot not in c.from_reset:
            start(c, slot)
    words = c.code.load_words("state", "%state", _offset(c, slot), slot.type.words)
    return scratch.noted(c, slot, convert.unpack(c, slot.type, words))


def write(c: Context, slot: Slot, value: Value) -> None:
    c.facts.widen_slot(slot, convert.type_of(c, value))
    c.written[slot] = None
    c.changes += 1
    if slot.read:
        c.code.store_words("state", "%state", _offset(c, slot), slot.type.words, convert.words(c, value, slot.type))
    c.done |= {slot}


def _offset(c: Context, slot: Slot) -> int:
    if slot not in c.offsets:
        c.offsets[slot], c.state_words = c.state_words, c.state_words + len(slot.type.words)
    return c.offsets[slot]


def changeable(c: Context, value: Value) -> Run:
    """The run-time form of a list, array or record that is about to be changed in place."""
    own: Value = convert.realise(c, value)
    if not isinstance(own, Run):
        c.refuse(f"this changes a {class_of(own).__name__}, which is not compiled", "Use a plain list, dict or array")
    ndim = c.reshaped.get(tuple(own.words), 1)
    if ndim == 0 or any(cell.root() is own.type.cell.root() for cell, _ in c.viewed):
        c.by_design.setdefault(VIEW_OF_ONE, c.facts.place)
    elif ndim > 1:
        c.flat_write = c.facts.place
    if not own.fresh:
        c.facts.change(own.type.cell)
        c.altered.append((own.type.cell, c.facts.place))
        c.changes += 1
    return own
