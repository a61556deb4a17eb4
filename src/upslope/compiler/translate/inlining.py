"""Translating the body of a Python function in place of its call."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType

from upslope.compiler import hooks, registry, source
from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate import flow, records, state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import ABSENT, Closure, Const, Frame, Items, Value

_ORDERINGS = ("__lt__", "__le__", "__gt__", "__ge__")
_DEEPEST = 6  # calls of one function within itself; the library recurses on nested types


def is_users(function: FunctionType) -> bool:
    """Whether a line of this function is worth showing, rather than the line that called it."""
    module = function.__globals__.get("__name__") or ""
    helper = module.startswith((registry.LIBRARY, "gymnasium.core", "gymnasium.spaces", "gymnasium.utils"))
    return not (helper or hooks.is_standard(module.partition(".")[0]))


def function(c: Context, callee: FunctionType, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    node, code = source.definition(callee), callee.__code__
    if node is None and source.is_generated(callee) and callee.__name__ in _ORDERINGS:
        c.refuse(f"the {callee.__qualname__} that dataclass wrote is not compiled", "Write __lt__, or use tuples")
    if node is None:
        c.refuse(
            f"the source of {callee.__qualname__} cannot be found",
            "Define it in a file, which workers need even of a notebook's class, and restart Python after editing that",
        )
    names = code.co_varnames[: code.co_argcount]
    given = dict(zip(reversed(names), reversed(callee.__defaults__ or ()), strict=False)) | (
        callee.__kwdefaults__ or {}
    )
    defaults = {name: state.shared(c, thing, name) for name, thing in given.items()}
    try:
        return _inline(c, node, callee, None, _bind(c, node, callee, args, keywords, defaults))
    except RefusalError as refusal:
        followed = is_users(callee) or str(callee.__module__).startswith((registry.LIBRARY, "gymnasium.core"))
        called = any(frame.users for frame in c.frames.values())  # from a line that can be shown in its place
        beyond_reach = refusal.place.installed and called and not c.facts.place.installed
        if not beyond_reach and (followed or refusal.place != c.facts.place):
            raise
        c.refuse(
            f"`{callee.__module__}.{callee.__qualname__}` is not compiled",
            "Call it in __init__, or write it with plain Python",
        )


def closure(c: Context, callee: Closure, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    outer = callee.frame.function
    return _inline(c, callee.node, outer, callee.frame, _bind(c, callee.node, outer, args, keywords, callee.defaults))


def _bind(
    c: Context,
    node: source.Definition,
    owner: FunctionType,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    defaults: dict[str, Value],
) -> dict[str, Value]:
    spec, rest = node.args, dict(keywords)
    names = [arg.arg for arg in spec.posonlyargs + spec.args]
    bound = dict(zip(names, args, strict=False))
    for name in names[len(args) :] + [arg.arg for arg in spec.kwonlyargs]:
        bound[name] = rest.pop(name) if name in rest else defaults.get(name, ABSENT)
    if ABSENT in bound.values() or (rest and not spec.kwarg) or (len(args) > len(names) and not spec.vararg):
        if str(owner.__module__).startswith(registry.LIBRARY):
            c.refuse(
                f"compiled code does not take {', '.join(rest) or 'these arguments'} here",
                "Write it with the usual arguments",
            )
        c.fail(TypeError, f"{getattr(node, 'name', 'the lambda')} takes other arguments")
    if spec.vararg:
        bound[spec.vararg.arg] = Items(tuple, args[len(names) :])
    if spec.kwarg:
        bound[spec.kwarg.arg] = records.display(c, rest, c.site("keywords"))
    return bound


@contextlib.contextmanager
def entered(c: Context, frame: Frame) -> Iterator[None]:
    """Translate with another frame's variables in view."""
    outer, c.frame = (c.frame, c.node, c.facts.place), frame
    try:
        yield
    finally:
        c.frame, c.node, c.facts.place = outer


@contextlib.contextmanager
def new_frame(
    c: Context, label: ast.AST, owner: FunctionType, scope: source.Scope, parent: Frame | None
) -> Iterator[Frame]:
    with c.within(label):
        frame = c.frames[c.path] = Frame(c.path, owner, scope, parent, node=label, users=is_users(owner))
        try:
            with entered(c, frame):
                yield frame
            own = [key for key in c.variables if key[0] == frame.id]
            frame.kept = {key[1]: c.variables.pop(key) for key in own}
        finally:
            del c.frames[frame.id]


def _inline(
    c: Context, node: source.Definition, owner: FunctionType, parent: Frame | None, bound: dict[str, Value]
) -> Value:
    scope = source.scope(node)

    def run(consumer: Callable[[Value], object] | None = None) -> Value:
        if sum(frame.node is node for frame in c.frames.values()) > (_DEEPEST if is_users(owner) else 3 * _DEEPEST):
            c.refuse("a function calls itself", "Write it as a loop over a list of what is left to do")
        with new_frame(c, node, owner, scope, parent) as frame:
            frame.consumer, frame.receiver = consumer, next(iter(bound.values()), None)
            c.variables |= {(frame.id, name): value for name, value in bound.items()}
            body = c.evaluate if isinstance(node, ast.Lambda) else c.run
            flow.follow(c, functools.partial(body, node.body), frame.returns)  # type: ignore[arg-type]
            frame.live = None if scope.closes else frozenset()
            return flow.merge(c, frame.returns)

    return c.lazy(run) if scope.generator else run()


def local(c: Context, name: str) -> Value | None:
    frame: Frame | None = c.frame
    while frame:
        found = c.variables.get((frame.id, name)) if frame.kept is None else frame.kept.get(name)
        if found:
            return found
        frame = frame.parent
    return None


def lookup(c: Context, name: str) -> Value:
    if found := local(c, name):
        return found
    owner = c.frame.function
    if name in owner.__code__.co_freevars:
        cell = owner.__closure__[owner.__code__.co_freevars.index(name)]  # type: ignore[index]
        c.facts.object_graph.add_closed_over(cell, name)
        return state.lift(c, cell.cell_contents, literal=False)
    if name in owner.__code__.co_varnames or not (name in owner.__globals__ or hasattr(builtins, name)):
        c.fail(UnboundLocalError if name in owner.__code__.co_varnames else NameError, f"{name} has no value here")
    return (
        state.shared(c, owner.__globals__[name], name) if name in owner.__globals__ else Const(getattr(builtins, name))
    )


def bind(c: Context, name: str, value: Value) -> None:
    frame: Frame | None = c.frame
    while frame and name in frame.scope.outer:
        frame = frame.parent
    if frame is None or frame.kept is not None:
        c.refuse(f"`{name}` is shared by every copy of the environment, and this changes it", "Keep it on self")
    c.changes += frame is not c.frame
    c.variables[frame.id, name] = value
