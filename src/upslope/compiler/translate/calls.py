"""Calls. A call is folded, replaced by the library's version, dropped if it only shows something, or inlined."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import logging
import sys
import time
import types
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium

from upslope.compiler import hooks, object_graph, purity, registry, source
from upslope.compiler.facts import cells_in
from upslope.compiler.refusal import HookError
from upslope.compiler.translate import (
    attributes,
    convert,
    drawing,
    flow,
    folding,
    inlining,
    iteration,
    records,
    state,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import NONE, Bound, Closure, Const, Items, Lazy, Run, Unknown, Value
from upslope.compiler.types import MISSING, Fixed

Keywords = Mapping[str, Value]

_SHOWN = {print, time.sleep, warnings.warn, gymnasium.logger.warn, gymnasium.logger.error}
_SHOWN |= {logging.debug, logging.info, logging.warning, logging.error}
_CLOCKS = {
    "uuid": ("uuid1", "uuid4"),
    "time": ("time", "perf_counter", "monotonic", "process_time", "strftime"),
    "datetime": ("now", "today", "utcnow"),
}
_OF_TEXT = (str, repr, format, str.format, str.join)
_LOGGER = logging.Logger("")  # any will do, since its calls are dropped
# Unlike the rest of NumPy, these may give a view, through which the caller could change the state.
_VIEWS = frozenset(
    [
        "diagonal",
        "diag",
        "broadcast_to",
        "split",
        "array_split",
        "hsplit",
        "vsplit",
        "rollaxis",
        "real",
        "einsum",
        "nditer",
        "require",
    ]
)
_NOT_FOLDED = "this is compiled only for constants that are plain data of a moderate size"
_ADVICE = "Work it out in __init__ if it is the same at every step, or write it with loops and plain NumPy"


def call(c: Context, callee: Value, args: Sequence[Value], keywords: Mapping[str, Value] = {}) -> Value:
    if flow.is_union(callee):
        return flow.cases(c, callee, lambda one: call(c, one, args, keywords))
    if drawing.is_drawn(callee):
        return drawing.leave_out(c, [*args, *keywords.values()])
    if isinstance(callee, Unknown):
        raise callee.refusal
    if isinstance(callee, Closure):
        return inlining.closure(c, callee, args, keywords)
    if isinstance(callee, Bound):
        return _method(c, callee, args, keywords)
    if isinstance(callee, Const) and not object_graph.is_plain(type(callee.value)):
        return _function(c, callee.value, args, keywords)
    if isinstance(callee, Const) and isinstance(callee.value, registry.Primitive):
        return _primitive(c, callee.value, args, keywords)
    return call(c, attributes.get(c, callee, "__call__"), args, keywords)


def _primitive(c: Context, function: registry.Primitive, args: Sequence[Value], keywords: Keywords) -> Value:
    if keywords or len(args) + 1 != len(function.signature.parameters):
        try:
            function.signature.bind(c, *args, **keywords)
        except TypeError as error:
            c.refuse(f"compiled code does not take these arguments ({error})", "Leave them out")
    if function.splits:
        return flow.all_cases(c, args, lambda *chosen: function(c, *chosen, **keywords))
    return function(c, *args, **keywords) or NONE


def _method(c: Context, method: Bound, args: Sequence[Value], keywords: Keywords) -> Value:
    receiver, name, function = method.receiver, method.name, method.function
    if isinstance(receiver, Unknown):
        return receiver
    if function is None:
        assert isinstance(receiver, Const)
        thing = receiver.value
        if isinstance(thing, logging.Logger | logging.LoggerAdapter) or thing is sys.stdout or thing is sys.stderr:
            return NONE
        written = hooks.lookup(type(thing), name)
        pure = purity.is_pure(written, 1 + len(args), keywords)
        if pure and (known := folding.fold(c, written, [receiver, *args], keywords)):
            return known
        receiver, function = attributes.member(c, receiver, name)
        if function is MISSING or object_graph.package(function) in object_graph.FOREIGN:
            title = f"{type(thing).__name__}.{name}"
            if not pure:
                c.refuse(f"`{title}` is not compiled", _ADVICE)
            return _unsupported(c, written, title, [method.receiver, *args], keywords)
    if isinstance(function, types.WrapperDescriptorType) and name == "__init__":
        return NONE
    return call(c, Const(function), [receiver, *args], keywords)


def _function(c: Context, function: Any, args: Sequence[Value], keywords: Keywords) -> Value:
    if not callable(function):
        c.fail(TypeError, f"a {type(function).__name__} cannot be called")
    if purity.cost_of(hooks.lookup(type(function), "__call__")):  # such as an interpolator
        return _method(c, Bound(Const(function), "__call__", None), args, keywords)
    if hooks.hooks_of(type(function)) & {"__getattr__", "__name__", "__self__"}:
        c.refuse(f"calling a {type(function).__name__} is not compiled", _ADVICE)
    if function is logging.getLogger:
        return Const(_LOGGER)
    name, holder = getattr(function, "__name__", type(function).__name__), getattr(function, "__self__", None)
    bound = holder is not None and not isinstance(holder, types.ModuleType | type)
    hashable = isinstance(function, Hashable) and not bound
    if hashable and function in _SHOWN:
        return NONE
    if name in _CLOCKS.get(object_graph.package(function) or object_graph.package(holder), ()):
        return c.unknown("this reads the clock or the system", "Count steps instead")
    pure, replacement = (
        purity.is_pure(function, len(args), keywords),
        registry.replacement(function) if hashable else None,
    )
    if pure and (known := folding.fold(c, function, args, keywords)):
        return known
    if replacement:
        unknown = next((arg for arg in [*args, *keywords.values()] if isinstance(arg, Unknown)), None)
        if pure and unknown:
            return _result_of(unknown)
        if isinstance(replacement, registry.Primitive):
            return call(c, Const(replacement), args, keywords)
        return flow.all_cases(c, args, lambda *chosen: _replaced(c, function, replacement, chosen, keywords))
    if isinstance(function, enum.EnumType):
        if not pure:
            c.refuse(f"{name} has its own _missing_, which is not compiled", "Look the member up in a dict")
        return c.invoke(c.routines.member_of, Const(function), *args)
    if holder is not None and not isinstance(holder, types.ModuleType):  # a method that was bound beforehand
        c.facts.object_graph.add(holder, name, shared=False)
        if isinstance(holder, type) and inspect.ismethod(function):
            return call(c, Const(function.__func__), [Const(holder), *args], keywords)
        if not isinstance(holder, type) and hooks.lookup(type(holder), name) is not MISSING:
            return call(c, attributes.get(c, state.lift(c, holder, False), name), args, keywords)
    if type(function) is functools.partial:
        c.facts.object_graph.add(function, name, shared=False)
        given = {key: state.lift(c, part, False) for key, part in function.keywords.items()}
        inner, *first = (state.lift(c, part, False) for part in (function.func, *function.args))
        return call(c, inner, [*first, *args], given | dict(keywords))
    if pure:
        return _unsupported(
            c, function, f"{object_graph.package(function) or 'numpy'}.{name}".removeprefix("builtins."), args, keywords
        )
    if isinstance(function, type):
        return _construct(c, function, args, keywords)
    # Numba's and functools' wrappers mean the same as what they wrap.
    cached = hasattr(function, "cache_info")
    function = getattr(function, "py_func", function.__wrapped__ if cached else function)
    if not isinstance(function, types.FunctionType) or object_graph.package(function) in object_graph.FOREIGN:
        module = object_graph.package(function) or object_graph.package(type(function))
        c.refuse(f"`{module}.{name}` is not compiled".replace("builtins.", ""), _ADVICE)
    return (_cached if cached else inlining.function)(c, function, args, keywords)


def _result_of(unknown: Unknown) -> Unknown:
    """A pure function may give back any of its arguments, such as a list, whose methods are not to be left out."""
    return unknown.derived() if drawing.is_drawn(unknown) else unknown


def _cached(c: Context, function: types.FunctionType, args: Sequence[Value], keywords: Keywords) -> Value:
    """Python would hand out the same object again, so only the function itself may change its result."""
    before = len(c.altered)
    result = inlining.function(c, function, args, keywords)
    del c.altered[before:]
    c.cached += cells_in(convert.type_of(c, result))
    return Run(result.type, result.words) if isinstance(result, Run) else result


def _replaced(c: Context, function: Any, replacement: Any, args: Sequence[Value], keywords: Keywords) -> Value:
    if purity.is_pure(function, len(args), keywords):
        if unknown := next((arg for arg in args if isinstance(arg, Unknown)), None):
            return _result_of(unknown)
        if known := folding.fold(c, function, args, keywords):
            return known
    return call(c, Const(replacement), args, keywords)


def _unsupported(c: Context, function: Any, title: str, args: Sequence[Value], keywords: Keywords) -> Value:
    """A pure function that the library lacks. It may still be known, for each option of its arguments."""
    if title.rpartition(".")[2] in _VIEWS:
        c.refuse(f"`{title}` is not compiled", _ADVICE)
    if id(function) in registry.FOLDED:
        return flow.all_cases(
            c,
            args,
            lambda *chosen: _copy_of(c, function, chosen, keywords) or c.refuse(_NOT_FOLDED, _ADVICE),
        )
    unknown = next((arg for arg in args if isinstance(arg, Unknown)), None) or c.unknown(
        f"`{title}` is not compiled", _ADVICE
    )

    def left_out() -> Value:
        """It is not called. Its generators must still run, and no `except` may be waiting for it."""
        if c.tries and function not in _OF_TEXT:
            raise unknown.refusal
        for arg in args:
            if isinstance(arg, Lazy):
                iteration.each(c, arg, lambda item: None)
        return _result_of(unknown)

    if not all(all(isinstance(option, Fixed) for option in arg.type.options) for arg in args if isinstance(arg, Run)):
        return left_out()
    return flow.all_cases(c, args, lambda *chosen: _copy_of(c, function, chosen, keywords) or left_out())


def _copy_of(c: Context, function: Any, args: Sequence[Value], keywords: Keywords) -> Value | None:
    """A constant result, which is copied at each call if the code goes on to change it."""
    if known := folding.fold(c, function, args, keywords):
        return known
    with c.within("original"):
        original = folding.fold(c, function, args, keywords)
    return original and c.invoke(c.routines.deepcopy, original)


def _construct(c: Context, cls: type, args: Sequence[Value], keywords: Keywords) -> Value:
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        if "__new__" in hooks.hooks_of(cls):
            c.refuse(f"{cls.__name__} has its own __new__, which is not compiled", "Make it in a function")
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

    if special := object_graph.sealing_hook(cls):
        raise HookError.of(c.facts.place, cls, special)

    def initialise(own: Run) -> None:
        start = cls.__init__  # type: ignore[misc]
        if not isinstance(start, types.FunctionType):  # an object with no constructor, or a SimpleNamespace
            for name, value in keywords.items():
                records.store(c, own, name, value)
        elif dataclasses.is_dataclass(cls) and source.is_generated(start):
            _fill_dataclass(c, cls, own, args, keywords)
        else:
            call(c, Const(start), [own, *args], keywords)

    return records.construct(c, cls, initialise)


def _fill_dataclass(c: Context, cls: Any, own: Run, args: Sequence[Value], keywords: Keywords) -> None:
    given = dict(zip(list(inspect.signature(cls).parameters), args, strict=False)) | dict(keywords)
    for field in dataclasses.fields(cls):
        with c.within(field.name):
            if field.name in given:
                attributes.put(c, own, field.name, given[field.name])
            elif field.default is not dataclasses.MISSING:
                attributes.put(c, own, field.name, state.shared(c, field.default, field.name))
            elif field.default_factory is not dataclasses.MISSING:
                attributes.put(c, own, field.name, c.invoke(field.default_factory))
    if hasattr(cls, "__post_init__"):
        c.invoke(cls.__post_init__, own)
