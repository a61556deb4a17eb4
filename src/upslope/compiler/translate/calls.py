"""Calls. A call is folded, replaced by the library's version, dropped if it only shows something, or inlined."""

from __future__ import annotations

import enum
import functools
import inspect
import io
import logging
import re
import sys
import time
import types
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from upslope.compiler import hooks, object_graph, purity, registry
from upslope.compiler.facts import Slot, cells_in
from upslope.compiler.refusal import ForeignError, HookError, RefusalError
from upslope.compiler.translate import (
    absorbing,
    attributes,
    constructing,
    convert,
    drawing,
    flow,
    folding,
    inlining,
    iteration,
    records,
    skipping,
    state,
)
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import NONE, Bound, Closure, Const, Items, Run, Unknown, Value, class_of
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
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_LOGGER = logging.Logger("")  # any will do, since its calls are dropped
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_OF_CLASSES = (callable, isinstance, type)  # these run no code of the value that they ask about
# NumPy's functions that call their argument's own method, if it has one.
_DELEGATED = frozenset(dir(np.ndarray)) - {"copy", "dot", "ravel", "size", "shape", "ndim", "sort"} | {
    "around",
    "amin",
    "amax",
    "flip",  # which indexes it
}
_FIELD = re.compile(r"\{[^{}:!]*[.\[]")  # of a format, with an attribute or an index
_WRITES = frozenset(("debug", "info", "warning", "warn", "error", "exception", "critical", "log", "write", "flush"))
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
    given = [*args, *keywords.values()]
    if isinstance(receiver, Unknown):
        return skipping.result(c, receiver, [receiver, *given])
    if function is None:
        assert isinstance(receiver, Const)
        thing = receiver.value
        if isinstance(thing, logging.Logger | logging.LoggerAdapter) or thing is sys.stdout or thing is sys.stderr:
            if name == "isEnabledFor" and type(thing) in (logging.Logger, logging.RootLogger) and thing is not _LOGGER:
                assert isinstance(thing, logging.Logger)
                return Const(thing.isEnabledFor(folding.required(c, given[0], "the level")))
            skipping.show(c, given)
            if name in _WRITES:
                _note_output(c, thing, name, given)
                return NONE if name != "write" else c.unknown("this counts what was written", "Use len")
            return c.unknown(f"`{name}` of a log or a stream is not compiled", "Read it in __init__", ForeignError)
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


def _note_output(c: Context, target: Any, name: str, given: Sequence[Value]) -> None:
    """A message below its log's level is no loss. Nor is a warning, which the comparison's Python form gives."""
    if isinstance(target, logging.Logger | logging.LoggerAdapter):
        level = given[0].value if name == "log" and given and isinstance(given[0], Const) else _LEVELS.get(name)
        if not isinstance(level, int) or target.isEnabledFor(level):
            c.by_design.setdefault("it logs, which compiled code does not", c.facts.place)
    elif name != "flush":
        c.by_design.setdefault("it prints, which compiled code does not", c.facts.place)


def _function(c: Context, function: Any, args: Sequence[Value], keywords: Keywords) -> Value:
    if not callable(function):
        c.fail(TypeError, f"a {type(function).__name__} cannot be called")
    if purity.cost_of(hooks.lookup(type(function), "__call__")):  # such as an interpolator
        return _method(c, Bound(Const(function), "__call__", None), args, keywords)
    if hooks.hooks_of(type(function)) & {"__getattr__", "__name__", "__self__"}:
        c.refuse(f"calling a {type(function).__name__} is not compiled", _ADVICE)
    if any(function is cls for cls in absorbing.SPECIAL_DICTS):
        c.facts.note(c.facts.dicts, function)
    if function is logging.getLogger:
        return Const(_LOGGER)
    name, holder = getattr(function, "__name__", type(function).__name__), getattr(function, "__self__", None)
    bound = holder is not None and not isinstance(holder, types.ModuleType | type)
    hashable = isinstance(function, Hashable) and not bound
    if function is time.sleep:
        c.by_design.setdefault("it sleeps, which compiled code does not", c.facts.place)
    given = [*args, *keywords.values()]
    if hashable and function in _SHOWN:
        if skipping.holds_code(c, keywords.get("file", NONE), lambda file: isinstance(file, io.TextIOWrapper)):
            c.refuse("this prints to an object, whose `write` would not run", "Keep the lines in a list")
        skipping.show(c, given)
        if function is print or object_graph.package(function) == "logging":
            _note_output(c, print if function is print else logging.root, name, given)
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
        if pure and (unknown := next((arg for arg in given if isinstance(arg, Unknown)), None)):
            return _left_out(c, function, unknown, given)
        if isinstance(replacement, registry.Primitive) and not (c.users and isinstance(function, np.ufunc)):
            return call(c, Const(replacement), args, keywords)
        return flow.all_cases(c, args, lambda *chosen: _replaced(c, function, replacement, chosen, keywords))
    if isinstance(function, enum.EnumType):
        if not pure:
            c.refuse(f"{name} has its own _missing_, which is not compiled", "Look the member up in a dict")
        return c.invoke(c.routines.member_of, Const(function), *args)
    if holder is not None and not isinstance(holder, types.ModuleType):  # a method that was bound beforehand
        c.facts.object_graph.add(holder, name, shared=False)
        if inspect.ismethod(function) and (isinstance(holder, type) or object_graph.is_plain(type(holder))):
            return call(c, Const(function.__func__), [state.lift(c, holder, False), *args], keywords)
        if not isinstance(holder, type) and hooks.lookup(type(holder), name) is not MISSING:
            return call(c, attributes.get(c, state.lift(c, holder, False), name), args, keywords)
    if type(function) is functools.partial:
        c.facts.object_graph.add(function, name, shared=False)
        fixed = {key: state.lift(c, part, False) for key, part in function.keywords.items()}
        inner, *first = (state.lift(c, part, False) for part in (function.func, *function.args))
        return call(c, inner, [*first, *args], fixed | dict(keywords))
    if pure:
        return _unsupported(
            c, function, f"{object_graph.package(function) or 'numpy'}.{name}".removeprefix("builtins."), args, keywords
        )
    if isinstance(function, type):
        return constructing.construct(c, function, args, keywords)
    if getattr(function, "__code__", None) is _DISPATCHER and args:
        return flow.cases(c, args[0], lambda one: _dispatched(c, function, one, args[1:], keywords))
    # Numba's and functools' wrappers mean the same as what they wrap.
    cached = hasattr(function, "cache_info")
    function = getattr(function, "py_func", function.__wrapped__ if cached else function)
    if not isinstance(function, types.FunctionType) or object_graph.package(function) in object_graph.FOREIGN:
        module = object_graph.package(function) or object_graph.package(type(function))
        c.refuse(f"`{module}.{name}` is not compiled".replace("builtins.", ""), _ADVICE)
    return (_cached if cached else inlining.function)(c, function, args, keywords)


def _dispatched(c: Context, generic: Any, first: Value, rest: Sequence[Value], keywords: Keywords) -> Value:
    """A call of a `singledispatch` function."""

    def of_class(cls: Value) -> Value:
        wanted = folding.required(c, cls, "the class")
        folding.classes(c, Const(tuple(generic.registry)))
        return call(c, Const(generic.dispatch(wanted)), [first, *rest], keywords)

    return flow.cases(c, c.invoke(type, first), of_class)


def _left_out(c: Context, function: Any, unknown: Unknown, given: Sequence[Value]) -> Value:
    """A pure function that is not called."""
    if function in _OF_CLASSES:
        return Unknown(unknown.refusal.as_a(RefusalError))
    if function is str.join:  # it reads its argument to the end, where the others only format theirs
        given = [flow.cases(c, given[-1], lambda one: _read_out(c, one))]
    looks_inside = function is str.format and _FIELD.search(str(getattr(given[0], "value", "{.")))
    if function in _OF_TEXT and not looks_inside:
        return skipping.text(c, given, unknown.refusal.reason)
    return skipping.result(c, unknown, given)


def _read_out(c: Context, items: Value) -> None:
    if isinstance(items, Unknown):
        if isinstance(items.refusal, ForeignError):
            raise items.refusal
    elif skipping.holds_code(c, items):
        iteration.each(c, items, lambda item: None)


def _cached(c: Context, function: types.FunctionType, args: Sequence[Value], keywords: Keywords) -> Value:
    """Python would hand out the same object again, so only the function itself may change its result."""
    altered, before = len(c.altered), (c.done, c.inherited, c.written)
    c.done, c.inherited, c.written = frozenset(own for own in c.done if not isinstance(own, Slot)), {}, {}
    try:
        result = inlining.function(c, function, args, keywords)
        slots = [slot.name for slot in (*c.inherited, *c.written)]
    finally:
        c.done, c.inherited, c.written = before
    held = (cell for arg in (*args, *keywords.values()) for cell in cells_in(convert.type_of(c, arg)))
    if slots or any(cell.varies for cell in held):
        reason = f"`{function.__name__}` is cached, but uses {slots[0] if slots else 'an argument'}, which changes"
        c.refuse(reason, "Take the cache off, or pass it plain numbers")
    del c.altered[altered:]
    c.cached += cells_in(convert.type_of(c, result))
    return Run(result.type, result.words) if isinstance(result, Run) else result


def _replaced(c: Context, function: Any, replacement: Any, args: Sequence[Value], keywords: Keywords) -> Value:
    if purity.is_pure(function, len(args), keywords):
        if unknown := next((arg for arg in args if isinstance(arg, Unknown)), None):
            return _left_out(c, function, unknown, [*args, *keywords.values()])
        if known := folding.fold(c, function, args, keywords):
            return known
    if c.users and (isinstance(function, np.ufunc) or object_graph.package(function) == "numpy"):
        name, everything = function.__name__, isinstance(function, np.ufunc)
        for place, cls in enumerate(map(class_of, args)):
            delegated = place == 0 and name in _DELEGATED
            for hook in sorted(hooks.hooks_of(cls) & {"__array_ufunc__", "__array_function__", name * delegated}):
                raise HookError.of(c.facts.place, cls, hook)
            if attributes.is_table(cls) and (everything or delegated):
                given = Const(function), Const(name), Const(place), Items(tuple, args)
                return c.invoke(c.routines.on_table, *given, records.display(c, dict(keywords), c.site("keywords")))
    return call(c, Const(replacement), args, keywords)


def _unsupported(c: Context, function: Any, title: str, args: Sequence[Value], keywords: Keywords) -> Value:
    """A pure function that the library lacks. It may still be known, for each option of its arguments."""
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
        return _left_out(c, function, unknown, [*args, *keywords.values()])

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
