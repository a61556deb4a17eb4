"""Statements: one function for each kind of node."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from upslope.compiler import hooks, purity, source
from upslope.compiler.refusal import HookError
from upslope.compiler.translate import (
    attributes,
    conditions,
    drawing,
    expressions,
    flow,
    folding,
    inlining,
    iteration,
    matching,
    numbers,
    operators,
    skipping,
    subscripts,
    targets,
)
from upslope.compiler.translate.context import STUMBLES, Arm, Context
from upslope.compiler.translate.values import ABSENT, NONE, Const, Unknown, Value, is_const

_NO_WARNINGS = "compiled code neither raises nor records warnings", "Test the values, as with np.isfinite"


def run(c: Context, body: Sequence[ast.stmt]) -> None:
    for node in body:
        expressions.visit(c, node)
        if type(node) not in _NODES:
            c.refuse(f"{type(node).__name__} statements are not compiled", "Move it out of reset and step")
        c.frame.live = None
        try:
            _NODES[type(node)](c, node)
        except STUMBLES as error:
            c.puzzled(error)


def _assign(c: Context, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = expressions.evaluate(c, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            targets.assign(c, target, value)


def _augmented(c: Context, node: ast.AugAssign) -> None:
    target, function = node.target, expressions.OPERATORS[type(node.op)]

    def updated(old: Value) -> Value:
        return operators.augmented(c, function, old, expressions.evaluate(c, node.value))

    if isinstance(target, ast.Name):
        return inlining.bind(c, target.id, updated(expressions.evaluate(c, target)))
    holder = expressions.evaluate(c, target.value)
    if isinstance(target, ast.Subscript):
        key = expressions.evaluate(c, target.slice)
        return subscripts.put(c, holder, key, updated(subscripts.get(c, holder, key)))
    name = targets.mangled(c, target.attr)
    if attributes.is_tally(c, holder, name):
        if skipping.holds_code(c, expressions.evaluate(c, node.value)):
            attributes.get(c, holder, name)  # it is now read, and so no tally in the next pass
    else:
        attributes.put(c, holder, name, updated(attributes.get(c, holder, name)))


def _if(c: Context, node: ast.If) -> None:
    yes = conditions.knowing(c, node.test, True, lambda: run(c, node.body))
    no = conditions.knowing(c, node.test, False, lambda: run(c, node.orelse))
    flow.either(c, node, conditions.test(c, node.test), yes, no)


def _loop(c: Context, node: ast.For | ast.While) -> None:
    frame, breaks = c.frame, list[Arm]()
    head = frame.scope.head.get(node)

    def body(item: Value | None = None) -> None:
        continues: list[Arm] = []
        with inlining.entered(c, frame):
            frame.loops.append((breaks, continues))
            try:
                if isinstance(node, ast.For):
                    expressions.visit(c, node)
                    targets.assign(c, node.target, item or NONE)
                flow.follow(c, lambda: run(c, node.body), continues)
            finally:
                frame.loops.pop()
                frame.live = head
            flow.merge(c, continues)

    def turn(_: str, exits: list[Arm]) -> None:
        flow.leave_if(c, c.code.negate(conditions.test(c, node.test)), exits)  # type: ignore[union-attr]
        body()

    def to_the_end() -> None:
        if isinstance(node, ast.For):
            iterable, frame.live = expressions.evaluate(c, node.iter), head
            iteration.each(c, iterable, body, iteration.builds_names(node))
        else:
            frame.live, exits = head, list[Arm]()
            flow.loop(c, turn, exits)
            frame.live = None
            flow.merge(c, exits)
        run(c, node.orelse)

    flow.follow(c, to_the_end, breaks)
    flow.merge_after(c, node, breaks)


def _try(c: Context, node: ast.Try) -> None:
    """A `finally` is translated once for each way out. An exception that nothing catches ends the run without it."""
    if not node.finalbody:
        return _catching(c, node)
    if source.holds([*node.body, *node.handlers, *node.orelse], (ast.Yield, ast.YieldFrom)):
        c.refuse("a `finally` around a `yield` is not compiled", "Put those lines after the loop")
    if source.holds(node.finalbody, (ast.Return, ast.Break, ast.Continue)):
        c.refuse("a jump within `finally` is not compiled", "Put it after the `try`")
    frame, ends, ways = c.frame, list[Arm](), list[tuple[list[Arm], list[Arm]]]()

    def diverted(target: list[Arm]) -> list[Arm]:
        ways.append(([], target))
        return ways[-1][0]

    def finish(arms: list[Arm]) -> Value:
        frame.live = None
        value = flow.merge(c, arms)
        run(c, node.finalbody)
        return value

    outer = frame.returns, frame.loops, c.handlers
    frame.returns, frame.loops = diverted(frame.returns), [(diverted(a), diverted(b)) for a, b in frame.loops[-1:]]
    c.handlers = [(caught, diverted(arms)) for caught, arms in c.handlers]
    try:
        flow.follow(c, lambda: _catching(c, node), ends)
    finally:
        frame.returns, frame.loops, c.handlers = outer
    c.depth += 1
    try:
        for index, (arms, target) in enumerate(ways):
            with c.within(index):
                flow.follow(c, functools.partial(finish, arms), target)
    finally:
        c.depth -= 1
    finish(ends)


def _catching(c: Context, node: ast.Try) -> None:
    caught = [
        folding.required(c, expressions.evaluate(c, handler.type), "the exception") if handler.type else BaseException
        for handler in node.handlers
    ]
    if c.users:
        _refuse_unraised(c, caught)
    raised: list[list[Arm]] = [[] for _ in caught]
    ends: list[Arm] = []

    def guarded() -> None:
        outer, c.handlers = c.handlers, [*c.handlers, *reversed(list(zip(caught, raised, strict=True)))]
        tries, c.tries = c.tries, c.tries + (c.users and bool(caught))
        try:
            run(c, node.body)
        finally:
            c.handlers, c.tries = outer, tries
        run(c, node.orelse)

    def handle(handler: ast.ExceptHandler, arms: list[Arm]) -> None:
        c.frame.live = None
        error = flow.merge(c, arms)
        if handler.name:
            inlining.bind(c, handler.name, c.unknown("this looks into an exception", "Tell cases apart by its class"))
        outer, c.handling = c.handling, error
        try:
            run(c, handler.body)
        finally:
            c.handling = outer

    c.depth += 1
    try:
        flow.follow(c, guarded, ends)
        for handler, arms in zip(node.handlers, raised, strict=True):
            flow.follow(c, functools.partial(handle, handler, arms), ends)
    finally:
        c.depth -= 1
    flow.merge_after(c, node, ends)


def _refuse_unraised(c: Context, caught: list[Any]) -> None:
    """Compiled code neither warns nor traps floating-point errors, so nothing may wait for those."""
    named = [cls for one in caught for cls in (one if isinstance(one, tuple) else [one])]
    trapped = "raise" in np.geterr().values() and issubclass(FloatingPointError, tuple(named))
    if trapped or any(issubclass(cls, Warning | FloatingPointError) for cls in named):
        c.refuse(*_NO_WARNINGS)


def _raise(c: Context, node: ast.Raise) -> None:
    made = node.exc if isinstance(node.exc, ast.Call) else None
    error = expressions.evaluate(c, made.func if made else node.exc) if node.exc else c.handling
    words = made.args[0] if made and made.args else None
    message = str(words.value) if isinstance(words, ast.Constant) else "the environment raised this"

    def throw(one: Value) -> None:
        cls = folding.required(c, one, "the exception")
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            c.refuse("this raises an exception that was made elsewhere", "Name its class, as in raise ValueError(...)")
        if made and c.catches(cls):  # the run goes on, so making it must leave its effects
            for part in [*made.args, *(keyword.value for keyword in made.keywords)]:
                expressions.evaluate(c, part)
            if "__init__" in hooks.hooks_of(cls) and not _only_stores(hooks.lookup(cls, "__init__")):
                raise HookError.of(c.facts.place, cls, "__init__")
        c.fail(cls, message)

    flow.cases(c, error, throw)


def _only_stores(constructor: Any) -> bool:
    """Whether an exception's constructor just sets its own attributes and calls that of its base."""
    node = source.definition(constructor) if isinstance(constructor, FunctionType) else None
    if not node or not node.args.args:
        return False
    for part in ast.walk(node):
        if isinstance(part, ast.Call) and ast.unparse(part.func) not in ("super", "super().__init__", "str", "repr"):
            return False
        changed = isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load)
        if isinstance(part, ast.AugAssign) or (changed and ast.unparse(part.value) != node.args.args[0].arg):  # type: ignore[attr-defined]
            return False
    return True


def _assert(c: Context, node: ast.Assert) -> None:
    """A test of what is not computed is left out, unless an `except` waits for it. All that leads to it is kept."""
    for part in (
        node.test.values if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And) else [node.test]
    ):
        negated = isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.Not)
        own = part.operand if negated else part  # type: ignore[attr-defined]
        value = numbers.boolean(c, conditions.test(c, own)) if isinstance(own, ast.BoolOp) else c.evaluate(own)
        if isinstance(value, Unknown) and not c.catches(AssertionError):
            c.dropped[f"assert {ast.unparse(part)}"] = None
        else:
            holds = operators.truth(c, value)
            wrong = holds if negated else c.code.negate(holds)
            if node.msg and c.catches(AssertionError):
                flow.branch(c, wrong, functools.partial(c.evaluate, node.msg))
            c.check(wrong, AssertionError, "the assertion failed")


def _with(c: Context, node: ast.With) -> None:
    for item in node.items:
        manager = expressions.evaluate(c, getattr(item.context_expr, "func", item.context_expr))
        if not any(
            is_const(manager, known) for known in (np.errstate, warnings.catch_warnings, contextlib.nullcontext)
        ):
            c.refuse("a `with` block is not compiled", "Open files in __init__ or close, and keep logs in a list")
        call = item.context_expr
        given = [*call.args, *(keyword.value for keyword in call.keywords)] if isinstance(call, ast.Call) else []
        modes = [folding.required(c, expressions.evaluate(c, part), "the argument") for part in given]
        if item.optional_vars or any(type(mode) is str and mode in ("raise", "call", "log", "error") for mode in modes):
            c.refuse(*_NO_WARNINGS)
    run(c, node.body)


def _delete(c: Context, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            holder, key = expressions.evaluate(c, target.value), expressions.evaluate(c, target.slice)
            flow.cases(c, holder, lambda one: attributes.special(c, one, "__delitem__", key))  # noqa: B023
        elif isinstance(target, ast.Attribute):
            holder, name = expressions.evaluate(c, target.value), targets.mangled(c, target.attr)
            if c.catches(AttributeError):
                c.refuse("compiled code does not raise for deleting what is not there", "Test for it with hasattr")
            attributes.put(c, holder, name, ABSENT)
        elif isinstance(target, ast.Name):
            targets.assign(c, target, ABSENT)
        else:
            _delete(c, ast.Delete(target.elts))  # type: ignore[attr-defined]


def _imported(c: Context, name: str) -> Value:
    name = importlib.util.resolve_name(name, c.frame.function.__globals__.get("__package__"))
    if purity.may_import(name):
        return Const(importlib.import_module(name))
    if not drawing.is_package(name):
        c.refuse(f"compiling would have to import {name}, which runs it", "Import it at the top of the file")
    return drawing.result(c)


def _import(c: Context, node: ast.Import | ast.ImportFrom) -> None:
    try:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module, top = _imported(c, alias.name), alias.name.partition(".")[0]
                inlining.bind(c, alias.asname or top, module if alias.asname else _imported(c, top))
            else:
                module = _imported(c, "." * node.level + (node.module or ""))
                inlining.bind(c, alias.asname or alias.name, attributes.get(c, module, alias.name))
    except ImportError as error:
        c.refuse(f"this import fails ({error})", "Install it, or move the line out of reset and step")


def _define(c: Context, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        c.refuse("a decorated function within another is not compiled", "Define it outside")
    inlining.bind(c, node.name, expressions.closure(c, node))


_NODES: dict[type, Callable[[Context, Any], object]] = {
    ast.Return: lambda c, node: c.leave(c.frame.returns, expressions.evaluate(c, node.value) if node.value else NONE),
    ast.Break: lambda c, node: c.leave(c.frame.loops[-1][0]),
    ast.Continue: lambda c, node: c.leave(c.frame.loops[-1][1]),
    ast.Expr: lambda c, node: expressions.evaluate(c, node.value),
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.Try: _try,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.With: _with,
    ast.Delete: _delete,
    ast.FunctionDef: _define,
    ast.Match: matching.run_match,
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    **dict.fromkeys((ast.For, ast.While), _loop),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _import),
    **dict.fromkeys((ast.Pass, ast.Global, ast.Nonlocal), lambda c, node: None),
}
