"""Making an object, a dataclass or a named tuple."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

from upslope.compiler import hooks, object_graph, registry, source
from upslope.compiler.refusal import HookError
from upslope.compiler.translate import (
    attributes,
    records,
    state,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Items, Run, Value


def construct(c: Context, cls: type, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        for name in sorted(hooks.hooks_of(cls) & {"__new__", "__init__", "__del__"}):
            c.refuse(f"{cls.__name__} has its own {name}, which is not compiled", "Make it in a function")
        given = {name: state.shared(c, part, name) for name, part in cls._field_defaults.items()}  # type: ignore[attr-defined]
        given |= dict(zip(cls._fields, args, strict=False)) | dict(keywords)
        if given.keys() != set(cls._fields):
            c.fail(TypeError, f"{cls.__name__} takes other arguments")
        return Items(cls, [given[name] for name in cls._fields])
    if not (object_graph.is_plain(cls) or cls in registry.ORIGINALS) or isinstance(cls.__new__, types.FunctionType):
        c.refuse(
            f"a {cls.__name__} cannot be made in compiled code",
            "Make it in __init__, or use a plain class, a list or a dict",
        )

    if special := object_graph.sealing_hook(cls) or min(hooks.hooks_of(cls) & {"__del__"}, default=None):
        raise HookError.of(c.facts.place, cls, special)

    def initialise(own: Run) -> None:
        start = hooks.lookup(cls, "__init__")
        if isinstance(start, types.WrapperDescriptorType):  # an object with no constructor, or a SimpleNamespace
            for name, value in keywords.items():
                records.store(c, own, name, value)
        elif dataclasses.is_dataclass(cls) and isinstance(start, types.FunctionType) and source.is_generated(start):
            _fill_dataclass(c, cls, own, args, keywords)
        else:
            c.call(attributes.get(c, own, "__init__"), args, keywords)

    return records.construct(c, cls, initialise)


def _fill_dataclass(c: Context, cls: type, own: Run, args: Sequence[Value], keywords: Mapping[str, Value]) -> None:
    maker: Any = next(base for base in cls.__mro__ if "__init__" in vars(base))
    signature = inspect.signature(maker.__init__)
    try:
        given = signature.bind(own, *args, **keywords).arguments
    except TypeError:
        c.fail(TypeError, f"{cls.__name__} takes other arguments")
    attributes.refuse_assignment_hooks(c, cls)
    put, passed = records.store if maker.__dataclass_params__.frozen else attributes.put, []
    for name, field in maker.__dataclass_fields__.items():
        stored = field in dataclasses.fields(maker)  # or else it is an InitVar or a ClassVar
        with c.within(name):
            if name in given:
                value = given[name]
            elif field.default is not dataclasses.MISSING and (stored or name in signature.parameters):
                value = state.shared(c, field.default, name)
            elif field.default_factory is not dataclasses.MISSING:
                value = c.invoke(field.default_factory)
            else:
                continue
            if stored:
                put(c, own, name, value)
            else:
                passed.append(value)
    if "__post_init__" in maker.__init__.__code__.co_names:
        c.call(attributes.get(c, own, "__post_init__"), passed)
