"""`x.name`, read and assigned, with Python's order of search."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import types
from typing import Any, NoReturn

import gymnasium
import numpy as np

from upslope.compiler import hooks, object_graph, plain_data, purity, registry, source
from upslope.compiler.translate import convert, drawing, flow, folding, numbers, records, skipping, state
from upslope.compiler.translate.code import Bit
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import (
    ABSENT,
    Bound,
    Closure,
    Const,
    Items,
    Lazy,
    Pairs,
    Run,
    Super,
    Unknown,
    Value,
    class_of,
    has_type,
    is_const,
)
from upslope.compiler.types import MISSING, Fixed, Number, RecordOf

# No class of plain data has a method of these names that changes it.
_READING_METHODS = frozenset(dir(str)) - {"partition"} | {"strftime", "isoformat", "total_seconds"}
_READING_METHODS |= {"item", "tolist", "copy", "astype"}
_SLOT = types.MemberDescriptorType
_NOT_DATA = (types.FunctionType, property, classmethod, staticmethod, functools.cached_property, registry.Primitive)


def member(c: Context, value: Value, name: str) -> tuple[Value, Any]:
    """What the class of a value, or the library in its stead, has under a name; and the value in the form it needs."""
    cls = class_of(value)
    if isinstance(value, Const) and (stand_in := registry.stand_in(cls)):
        if hasattr(stand_in, name) and name in getattr(stand_in, "ON_CONSTANTS", ()):
            return value, hooks.lookup(stand_in, name)
        if not isinstance(convert.type_of(c, value), Fixed) and convert.type_of(c, value).family != (RecordOf, dict):
            value = convert.realise(c, value)
            cls = class_of(value)
    for base in cls.__mro__[: 1 if is_stand_in(cls) else None]:
        holder = registry.methods(tuple if name == "_replace" and hasattr(base, "_fields") else base)
        found = hooks.search(holder.__mro__[:-1], name) if holder else vars(base).get(name, MISSING)
        if found is not MISSING and (
            holder or isinstance(found, _NOT_DATA) or object_graph.is_plain(cls) or _wraps(found)
        ):
            return value, found
    return value, MISSING


def _wraps(found: Any) -> bool:
    return "__wrapped__" in hooks.own_dict(found)


def _is_own_descriptor(found: Any) -> bool:
    hooked = hooks.hooks_of(type(found)) & {"__get__", "__set__", "__delete__"}
    return bool(hooked) and object_graph.package(type(found)) != "numba"


def _refuse_descriptor(c: Context, name: str, found: Any) -> None:
    if _is_own_descriptor(found):
        c.refuse(f"`{name}` is a {type(found).__name__}, a descriptor that is not compiled", "Use a plain property")


def is_stand_in(cls: type) -> bool:
    """Whether it is one of the library's named tuples, such as a row of a frame. It has none of a tuple's methods."""
    return issubclass(cls, tuple) and not registry.is_sequence(cls)


def is_table(cls: type) -> bool:
    """A frame, a column or a row, as a constant or as its stand-in."""
    return plain_data.known_name(cls) in ("DataFrame", "Series") or (is_stand_in(cls) and hasattr(cls, "to_numpy"))


def refuse_for_stand_in(c: Context, what: str, cls: type) -> NoReturn:
    if described := getattr(cls, "DESCRIBED", None):  # what it stands for, and advice
        c.refuse(f"{what} of {described[0]} is not compiled", described[1])
    if cls.__module__.endswith("dicts"):
        c.refuse(f"{what} of a dict's keys, values or items is not compiled", "Write set(...) or list(...) around them")
    c.refuse(f"{what} of a pandas object is not compiled", "Take the numbers out with .values first")


def has_special(c: Context, value: Value, name: str) -> bool:
    found = member(c, value, name)[1]
    compiled = isinstance(found, types.FunctionType | registry.Primitive)
    if not compiled and name in hooks.hooks_of(class_of(value)):
        c.refuse(f"{class_of(value).__name__}.{name} is no plain method", "Define it with def, and no decorator")
    return compiled


def special(c: Context, value: Value, name: str, *args: Value) -> Value:
    """Call a method such as `__len__`."""
    if isinstance(value, Unknown):
        raise value.refusal
    own, function = member(c, value, name)
    cls = class_of(value)
    if (
        not isinstance(function, types.FunctionType | registry.Primitive)
        or object_graph.package(function) in object_graph.FOREIGN
    ):
        if name == "__getitem__" and object_graph.package(cls) == "pandas":
            reason = f"this reads a {cls.__name__} that does not hold plain numbers"
            return skipping.result(c, c.unknown(reason, "Turn it into an array of numbers in __init__"), [value, *args])
        if is_stand_in(cls):
            refuse_for_stand_in(c, name, cls)
        if isinstance(value, Const) and hooks.lookup(cls, "__next__") is not MISSING:
            c.refuse(f"this steps a {cls.__name__} that outlives the step", "Keep a list and an index instead")
        if _python_may_have(c, cls, name) or (name == "__iter__" and hooks.lookup(cls, "__getitem__") is not MISSING):
            c.refuse(
                f"compiled code has no {name} for a {in_python(c, cls)[0].__name__}",
                "Hold these values in arrays, lists or dicts",
            )
        c.mismatch(TypeError, f"a {cls.__name__} has no {name}", cls)
    return c.call(Const(function), [own, *args])


def get(c: Context, value: Value, name: str, default: Value | None = None) -> Value:
    def read(one: Value) -> Value:
        def absent() -> Value:
            return default or c.mismatch(AttributeError, f"there is no attribute {name!r}", class_of(one))

        def found() -> Value:
            if default and not isinstance(one, Unknown):
                return unless_missing(c, flow.catching(c, AttributeError, lambda: _get(c, one, name), absent), absent)
            return unless_missing(c, _get(c, one, name), absent)

        asks = c.users and (default or c.catches(AttributeError))
        there = exists(c, one, name) if asks else None
        return found() if there is None else flow.branch(c, there, found, absent)

    return flow.cases(c, value, read)


def unless_missing(c: Context, found: Value, otherwise: flow.Path) -> Value:
    return unless(c, found, MISSING, otherwise)


def unless(c: Context, found: Value, mark: Any, otherwise: flow.Path) -> Value:
    if is_const(found, mark):
        return otherwise() or ABSENT
    if flow.is_union(found) and any(option.family == Fixed(mark).family for option in found.type.options):  # type: ignore[attr-defined]
        return flow.cases(c, found, lambda one: otherwise() if is_const(one, mark) else one)
    return found


def _get(c: Context, value: Value, name: str) -> Value:
    if drawing.is_drawn(value):
        return drawing.result(c)
    if isinstance(value, Unknown):
        return Bound(value, name, None) if name in _READING_METHODS else skipping.result(c, value, [value])
    if isinstance(value, Closure):
        if name not in value.attributes and hasattr(types.FunctionType, name):
            c.refuse(f"`{name}` of a local function is not compiled", "Define the function outside")
        return value.attributes.get(name, ABSENT)
    if isinstance(value, Super):
        order = class_of(value.receiver).__mro__
        return _bind(c, value.receiver, name, hooks.search(order[order.index(value.after) + 1 :], name))
    if isinstance(value, Const) and not object_graph.is_plain(type(value.value)):
        return _of_constant(c, value, name)
    cls = class_of(value)
    if name == "__class__":
        return Const(registry.original(cls))
    if c.users and is_table(cls) and is_stand_in(cls):
        # A column may be named as the stand-in's own parts are, such as `order`, or as pandas' are, such as `size`.
        theirs = hooks.lookup(registry.original(cls), name) is not MISSING
        if not theirs and has_special(c, value, "__getattr__"):
            return special(c, value, "__getattr__", Const(name))
        if not theirs or name in cls._fields or member(c, value, name)[1] is MISSING:  # type: ignore[attr-defined]
            refuse_for_stand_in(c, f"`{name}`", cls)
    names = getattr(cls, "_fields", ("start", "stop", "step") * (cls in (range, slice)))
    if isinstance(value, Items) and name in names and name not in hooks.hooks_of(cls):
        return value.items[names.index(name)]
    _, found = member(c, value, name)
    if hooks.is_descriptor(found):  # one with only `__set__` has no part in reading
        _refuse_descriptor(c, name, found)
    if isinstance(found, property):
        if "__getattr__" not in hooks.hooks_of(cls):
            return _bind(c, value, name, found)
        fallback = functools.partial(special, c, value, "__getattr__", Const(name))
        return flow.catching(c, AttributeError, lambda: _bind(c, value, name, found), fallback)
    own: Value = ABSENT
    if isinstance(value, Const):
        own = _of_object(c, value, name)
    elif isinstance(value, Run) and has_type(value, RecordOf) and cls is not dict:
        shadowed = name in value.type.cell.fields  # a method that is set on an instance
        own = records.load(c, value, name) if shadowed or not isinstance(found, _NOT_DATA) else ABSENT
    return unless_missing(c, own, lambda: _of_class(c, value, name, found))


def _of_object(c: Context, value: Const, name: str) -> Value:
    thing = value.value
    if slot := c.facts.slots.get((id(thing), name)):
        return state.read(c, slot)
    held = hooks.own_dict(thing) if name in hooks.own_dict(thing) else object_graph.attributes(thing)
    if name not in held:
        return ABSENT
    c.facts.object_graph.add(held[name], name, shared=False)
    return state.lift(c, held[name], value.literal and thing is not c.env)


def _of_class(c: Context, value: Value, name: str, found: Any) -> Value:
    if found is not MISSING and not isinstance(found, types.MemberDescriptorType):
        return _bind(c, value, name, found)
    cls = class_of(value)
    if has_special(c, value, "__getattr__"):
        return special(c, value, "__getattr__", Const(name))
    if is_stand_in(cls) and not name.startswith("__"):
        refuse_for_stand_in(c, f"`{name}`", cls)
    if found is MISSING and _python_may_have(c, cls, name):
        title = in_python(c, cls)[0].__name__
        c.refuse(f"compiled code has no {title}.{name}", "Write it with loops, or with what the guide lists")
    return ABSENT


def in_python(c: Context, cls: type) -> tuple[type, ...]:
    """The classes that a value may have in Python."""
    if cls is Lazy:
        return types.GeneratorType, zip, map, filter, enumerate
    original = {Bound: types.MethodType, Closure: types.FunctionType}.get(cls, cls)
    original = registry.original(original)
    return tuple(c.facts.dicts) if original is dict else (original,)


def _python_may_have(c: Context, cls: type, name: str) -> bool:
    return any(hooks.lookup(own, name) is not MISSING for own in in_python(c, cls))


def exists(c: Context, value: Value, name: str) -> Bit | None:
    """Whether Python's own object has an attribute, if its class decides that. The library's may have more or fewer."""
    if isinstance(value, Unknown | Closure | Super):
        return None
    if isinstance(value, Run) and isinstance(value.type, Number):
        if len({hasattr(cls, name) for cls in (np.ndarray, *value.type.kinds)}) > 1:
            numbers.refuse_if_boxed(c, value, "asks for the attributes of")
        return numbers.is_kind(c, value, [kind for kind in value.type.kinds if hasattr(kind, name)])
    cls, *others = in_python(c, class_of(value))
    if cls not in (*object_graph.CONTAINERS, np.ndarray, range, collections.Counter):
        return None
    return hasattr(cls, name) if all(hasattr(other, name) == hasattr(cls, name) for other in others) else None


def _bind(c: Context, value: Value, name: str, found: Any) -> Value:
    cls = class_of(value)
    if isinstance(found, property):
        return c.call(Const(found.fget), [value])
    if isinstance(found, staticmethod):
        return Const(found.__func__)
    if isinstance(found, classmethod):
        return Bound(Const(cls), name, found.__func__)
    if isinstance(found, functools.cached_property):
        if not isinstance(value, Const):
            c.refuse("a cached_property is not compiled", "Use a plain property")
        result = c.call(Const(found.func), [value])
        put(c, value, name, result)
        return result
    if isinstance(found, _NOT_DATA) or (callable(found) and hooks.is_descriptor(found)):
        return Bound(value, name, found)
    if hooks.is_descriptor(found):  # such as `__dict__`
        c.refuse(f"`{name}` of a {cls.__name__} is not compiled", "Name the attributes one by one")
    return ABSENT if found is MISSING else state.shared(c, found, f"{cls.__name__}.{name}")


def _of_namespace(c: Context, thing: Any, name: str) -> Value:
    """An attribute of a module or a class."""
    if isinstance(thing, type):
        found = hooks.lookup(thing, name)
        computed = hooks.lookup(type(thing), name) if found is MISSING else MISSING
        safe = not (hooks.is_hook(computed) or "__get__" in hooks.hooks_of(type(found)))
    elif drawing.is_package(thing.__name__) and name not in vars(thing):  # a part that compiling did not import
        return drawing.result(c)
    else:
        safe = name in vars(thing) or "__getattr__" not in vars(thing) or hooks.is_known(thing.__name__)
    if not safe:
        c.refuse(f"`{thing.__name__}.{name}` is computed by code that is not compiled", "Read it in __init__")
    return state.shared(c, getattr(thing, name, MISSING), f"{thing.__name__}.{name}")


def _of_constant(c: Context, value: Const, name: str) -> Value:
    """An attribute of what is no plain object. It is read where it is stored, or computed if that is pure."""
    thing, cls = value.value, type(value.value)
    if isinstance(thing, types.ModuleType | type):
        return _of_namespace(c, thing, name)
    found = hooks.lookup(cls, name)
    if isinstance(thing, tuple) and type(found).__name__ == "_tuplegetter":
        return state.inside(c, value, getattr(thing, name))
    if name in getattr(registry.stand_in(cls), "ON_CONSTANTS", ()):
        return _bind(c, value, name, member(c, value, name)[1])
    _refuse_descriptor(c, name, found)
    if hooks.is_hook(found) and isinstance(found, _NOT_DATA):
        return _bind(c, value, name, found)
    if hooks.is_descriptor(found) and (callable(found) or isinstance(found, classmethod)):
        return Bound(value, name, None)
    if name == "__class__":
        return Const(cls)
    held = hooks.stored(thing, name)
    if name == "np_random" and isinstance(thing, gymnasium.Space):
        if slot := c.facts.slots.get((id(thing), "_np_random")):  # `seed` replaces it
            return state.read(c, slot)
        held = c.facts.object_graph.generator_of(thing)
    if issubclass(type(held), object_graph.GENERATORS):
        c.facts.object_graph.add(held, name, shared=False)
        return state.lift(c, held, False)
    if held is MISSING and found is MISSING and not purity.is_label(thing, name):
        return _of_getattr(c, value, name)
    if isinstance(thing, enum.Enum) and name in ("name", "value"):
        return state.inside(c, value, hooks.stored(thing, f"_{name}_"))
    if known := folding.fold(c, getattr if held is MISSING else hooks.stored, [value, Const(name)]):
        return known
    if isinstance(thing, np.ndarray) or registry.stand_in(cls):
        own = convert.realise(c, value)
        if not isinstance(own, Const):
            return _get(c, own, name)
    if held is MISSING and not plain_data.is_plain_data(thing):
        _refuse_computed(c, cls, name)
    c.refuse(f"this changes the {name} of a {cls.__name__}, which every copy may share", "Copy it first")


def _of_getattr(c: Context, value: Const, name: str) -> Value:
    cls = type(value.value)
    found = hooks.lookup(cls, "__getattr__")
    if found is MISSING or plain_data.known_name(cls) in plain_data.TABLES:
        ordinary = issubclass(cls, object_graph.CONTAINERS) or plain_data.is_plain_data(value.value)
        if not (ordinary or hooks.lookup(cls, "__getattribute__") is object.__getattribute__):  # such as a proxy
            _refuse_computed(c, cls, name)
        return ABSENT
    if found is dict.get or (found is dict.__getitem__ and name in value.value):
        return state.inside(c, value, dict.get(value.value, name))
    if not hooks.is_hook(found):
        _refuse_computed(c, cls, name)
    return c.invoke(found, value, Const(name))


def _refuse_computed(c: Context, cls: type, name: str) -> NoReturn:
    c.refuse(f"`{cls.__name__}.{name}` is not compiled", "Read it in __init__ if it never changes")


def put(c: Context, target: Value, name: str, value: Value) -> None:
    flow.cases(c, target, lambda one: _put(c, one, name, value))


def _put(c: Context, target: Value, name: str, value: Value) -> None:
    if drawing.is_drawn(target):
        drawing.leave_out(c, [value])
        return
    if isinstance(target, Unknown):
        raise target.refusal
    if isinstance(target, Closure):
        if target.block is not c.code.block:
            c.refuse("this sets an attribute of a local function after other work", "Set it right after the def")
        target.attributes[name] = value
        return
    cls = class_of(target)
    if is_stand_in(cls):
        refuse_for_stand_in(c, f"setting `{name}`", cls)
    if (
        is_const(target, None)
        or is_const(target, MISSING)
        or numbers.is_number(target)
        or isinstance(target, Items | Pairs)
    ):
        c.fail(AttributeError, f"the attribute {name!r} cannot be set")
    if isinstance(target, Const) and isinstance(target.value, types.ModuleType | type):
        c.refuse(f"`{target.value.__name__}.{name}` is shared by every copy of the environment", "Keep it on self")
    if not (object_graph.is_plain(cls) or (has_type(target, RecordOf) and cls is not dict)):
        c.refuse(f"this sets an attribute of a {cls.__name__}", "Keep the value on self, or on a plain object")
    if name in ("__class__", "__dict__"):
        c.refuse(f"this replaces an object's {name}", "Make a new object")
    found = hooks.lookup(cls, name)
    _refuse_descriptor(c, name, found)
    refuse_assignment_hooks(c, cls)
    frozen = isinstance(hooks.lookup(cls, "__setattr__"), types.FunctionType) and c.users
    if frozen and ("__setattr__" in vars(cls) or name in hooks.lookup(cls, "__dataclass_fields__")):
        c.fail(dataclasses.FrozenInstanceError, f"cannot assign to the field {name!r}")
    if isinstance(found, property):
        deleted = is_const(value, MISSING)
        if (method := found.fdel if deleted else found.fset) is None:
            c.fail(AttributeError, f"the property {name!r} cannot be changed")
        c.call(Const(method), [target] if deleted else [target, value])
    elif type(found) is not _SLOT and not cls.__dictoffset__:
        c.fail(AttributeError, f"a {cls.__name__} has no slot for {name!r}")
    elif isinstance(target, Run):
        records.store(c, target, name, value)
    else:
        state.write(c, state.slot_of(c, target.value, name), value)  # type: ignore[attr-defined]


def refuse_assignment_hooks(c: Context, cls: type) -> None:
    for name in ("__setattr__", "__delattr__"):
        hook = hooks.lookup(cls, name)
        if isinstance(hook, types.FunctionType) and not source.is_generated(hook):  # as a frozen dataclass's are
            c.refuse(f"{cls.__name__} has its own {name}", "Use plain attributes or properties")


def is_tally(c: Context, target: Value, name: str) -> bool:
    """Whether `target.name += x` adds to a number that nothing else reads, and so need not be done."""
    if c.tries or not (isinstance(target, Const) and object_graph.is_plain(type(target.value))):
        return False
    if hooks.is_descriptor(found := hooks.lookup(type(target.value), name)) and type(found) is not _SLOT:
        return False
    refuse_assignment_hooks(c, type(target.value))
    slot = state.slot_of(c, target.value, name)
    first = slot.value()
    plain = first is None or first is MISSING or numbers.is_number(state.lift(c, first, False))
    plain &= not isinstance(first, np.ndarray) and not numbers.is_boxed(Run(slot.type, []))
    return plain and not slot.read and all(isinstance(option, Number | Fixed) for option in slot.type.options)
