"""Records in memory: objects, and dicts whose keys are constants. A field that nothing reads takes no room."""

from __future__ import annotations

from typing import Any, NoReturn

from upslope.compiler import facts, registry
from upslope.compiler.registry import primitive, whole_primitive
from upslope.compiler.translate import convert, flow, state
from upslope.compiler.translate.context import Context, RestartError
from upslope.compiler.translate.values import ABSENT, Const, Items, Pairs, Run, Unknown, Value, class_of
from upslope.compiler.types import Fixed, RecordOf, Type


def _field(own: Run, name: Any) -> tuple[int, Type]:
    offset = 0
    for other, held in facts.fields(own.type.cell):
        if other == name:
            return offset, held
        offset += len(held.words)
    raise KeyError(name)


def load(c: Context, own: Run, name: Any) -> Value:
    cell, address = own.type.cell, own.words[0]
    c.facts.note(cell.read, name)
    if address in c.building and (address, name) not in c.done:
        c.facts.widen(cell, name, Fixed(ABSENT.value))
    offset, held = _field(own, name)
    return convert.unpack(c, held, c.code.load_words("records", address, offset, held.words))


def store(c: Context, target: Value, name: Any, value: Value) -> None:
    own, kind = state.changeable(c, target), convert.type_of(c, value)
    c.facts.widen(own.type.cell, name, kind)
    if name in own.type.cell.read:
        offset, held = _field(own, name)
        c.code.store_words("records", own.words[0], offset, held.words, convert.words(c, value, held))
    if own.words[0] in c.building:
        c.done |= {(own.words[0], name)}


def construct(c: Context, cls: type, initialise: Any) -> Run:
    """A new object. The fields that `initialise` is certain to set need no check when they are read."""
    kind = RecordOf(cls, convert.site_cell(c, c.site("object"), cls))
    own = Run(kind, convert.build_record(c, kind, {}).words, fresh=True)
    c.building.append(own.words[0])
    try:
        initialise(own)
    finally:
        c.building.pop()
    marks = {mark for mark in c.done if isinstance(mark, tuple) and mark[0] == own.words[0]}
    c.facts.note(kind.cell.orders, tuple(sorted(name for _, name in marks)))
    c.done -= marks
    return own


def display(c: Context, pairs: dict[Any, Value], site: int) -> Value:
    """`{"a": x, "b": y}`."""
    if site not in c.facts.allocated:
        return Pairs(pairs, site)
    kind = convert.type_of(c, Pairs(pairs, site))
    return Run(kind, convert.build_record(c, kind, pairs).words, fresh=True)  # type: ignore[arg-type]


def need_hashing(c: Context, value: Value) -> NoReturn:
    """Start again, with a hash table for this dict and all that share its cell."""
    cell = convert.type_of(c, value).cell  # type: ignore[attr-defined]
    c.facts.hashed |= {-site for site in cell.sites} | cell.sources
    raise RestartError


def _name(c: Context, key: Value) -> object:
    if isinstance(key, Unknown):
        raise key.refusal
    if hasattr(class_of(key), "IS_ANY_VALUE"):
        c.refuse("a key from a column of many names is not compiled", "Map the column to numbers in __init__")
    return key.value if isinstance(key, Const) and registry.is_field_name(key.value) else ABSENT


@primitive
def lookup(c: Context, fields: Value, key: Value) -> Value:
    """A dict's value for a key, or MISSING."""
    if (name := _name(c, key)) is ABSENT:
        return ABSENT
    if isinstance(fields, Const):
        return state.inside(c, fields, fields.value[name]) if name in fields.value else ABSENT
    return fields.pairs.get(name, ABSENT) if isinstance(fields, Pairs) else load(c, fields, name)  # type: ignore[arg-type]


@whole_primitive
def put(c: Context, fields: Value, key: Value, value: Value) -> None:
    def one(key: Value) -> None:
        if _name(c, key) is ABSENT:
            need_hashing(c, fields)
        store(c, fields, _name(c, key), value)

    flow.cases(c, key, one)


@primitive
def keys(c: Context, fields: Value) -> Value:
    """A dict's keys in their order, which only a hash table keeps once they come and go."""
    if isinstance(fields, Run):
        cell = fields.type.cell
        if len(cell.orders) != 1 or cell.fields.keys() != set(names := next(iter(cell.orders))):
            need_hashing(c, fields)
        return Items(tuple, [Const(name) for name in names])
    return Items(tuple, [Const(name) for name in (fields.pairs if isinstance(fields, Pairs) else fields.value)])  # type: ignore[attr-defined]


hashed = primitive(need_hashing)
