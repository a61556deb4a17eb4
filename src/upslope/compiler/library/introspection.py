"""Built-ins that work on how translation holds a value: `len`, `isinstance`, `getattr`, `range` and the like."""

from __future__ import annotations

from collections.abc import Callable

from upslope.compiler import hooks, registry
from upslope.compiler.registry import primitive, replaces
from upslope.compiler.translate import attributes, flow, folding, identity, lists, numbers
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Items, Lazy, Run, Value, class_of, has_type
from upslope.compiler.types import MISSING, ListOf


@replaces(len)
@primitive
def _len(c: Context, value: Value) -> Value:
    if isinstance(value, Const) and isinstance(value.value, list | tuple | dict | str):
        return Const(len(value.value), value.literal)
    if isinstance(value, Items) and lists.known_items(c, value) is not None:
        return Const(len(value.items))
    if has_type(value, ListOf):
        return numbers.integer(lists.length(c, value))  # type: ignore[arg-type]
    return attributes.special(c, value, "__len__")


@replaces(isinstance)
@primitive
def _isinstance(c: Context, value: Value, classes: Value) -> Value:
    wanted = folding.classes(c, classes)
    if isinstance(value, Run) and numbers.is_number(value):
        return numbers.boolean(
            c, numbers.is_kind(c, value, [kind for kind in value.type.kinds if issubclass(kind, wanted)])
        )
    cls = class_of(value)
    _refuse_if_unsure(c, value, lambda own: issubclass(own, wanted))
    if attributes.is_stand_in(cls):
        known = registry.original(cls) is not cls
        if c.users and not known:
            attributes.refuse_for_stand_in(c, "isinstance", cls)
        return Const(cls is wanted or (known and issubclass(registry.original(cls), wanted)))
    return Const(issubclass(cls, wanted) or issubclass(attributes.in_python(c, cls)[0], wanted))


def _refuse_if_unsure(c: Context, value: Value, test: Callable[[type], object]) -> None:
    classes = () if isinstance(value, Const) else attributes.in_python(c, class_of(value))
    if c.users and len(set(map(test, classes))) > 1:
        kind = "iterator" if isinstance(value, Lazy) else "dict"
        c.refuse(f"compiled code does not tell one kind of {kind} from another", "Test for what they have in common")


@replaces(type)
@primitive
def _type(c: Context, value: Value) -> Value:
    if isinstance(value, Run) and numbers.is_number(value):
        return flow.by_kind(c, value, [[kind] for kind in value.type.kinds], lambda x: Const(x.type.kinds[0]))
    if isinstance(value, Const):
        return Const(type(value.value))
    _refuse_if_unsure(c, value, id)
    return Const(attributes.in_python(c, class_of(value))[0])


@replaces(callable)
@primitive
def _callable(c: Context, value: Value) -> Value:
    return Const(hooks.lookup(attributes.in_python(c, class_of(value))[0], "__call__") is not MISSING)


@replaces(getattr)
@primitive
def _getattr(c: Context, value: Value, name: Value, default: Value | None = None) -> Value:
    return attributes.get(c, value, folding.required(c, name, "the attribute's name"), default)


@replaces(hasattr)
@primitive
def _hasattr(c: Context, value: Value, name: Value) -> Value:
    there = attributes.exists(c, value, folding.required(c, name, "the attribute's name")) if c.users else None
    if there is None:
        there = c.code.negate(identity.identical(c, _getattr(c, value, name, Const(...)), Const(...)))
    return numbers.boolean(c, there)


@replaces(setattr)
@primitive
def _setattr(c: Context, target: Value, name: Value, value: Value) -> None:
    attributes.put(c, target, folding.required(c, name, "the attribute's name"), value)


@replaces(range)
@primitive
def _range(c: Context, *args: Value) -> Value:
    if len(args) == 3:
        c.check(c.code.compare("eq", numbers.index(c, args[2]), 0), ValueError, "a range's step cannot be zero")
    return Items(range, [Const(0), args[0], Const(1)] if len(args) == 1 else [*args, Const(1)][:3])


@replaces(slice)
@primitive
def _slice(c: Context, *args: Value) -> Value:
    return Items(slice, [Const(None), args[0], Const(None)] if len(args) == 1 else [*args, Const(None)][:3])
