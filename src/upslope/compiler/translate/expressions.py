"""Expressions: one function for each kind of node."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from upslope.compiler import source
from upslope.compiler.refusal import ForeignError, Place
from upslope.compiler.translate import (
    attributes,
    boxing,
    calls,
    comprehensions,
    conditions,
    flow,
    folding,
    identity,
    inlining,
    iteration,
    lists,
    numbers,
    operators,
    records,
    skipping,
    subscripts,
    targets,
)
from upslope.compiler.translate.context import STUMBLES, Context
from upslope.compiler.translate.values import (
    NONE,
    Bound,
    Closure,
    Const,
    Items,
    Lazy,
    Run,
    Super,
    Unknown,
    Value,
    is_const,
)
from upslope.compiler.types import Fixed

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
}  # fmt: skip
_PLAIN = ast.Name | ast.Constant


def visit(c: Context, node: ast.expr | ast.stmt) -> None:
    """Make a node the one that sites, failures and refusals refer to."""
    c.node, c.visits = node, c.visits + 1
    if c.users:
        c.facts.place = Place(source.file_of(c.frame.function), node.lineno)
        c.arms.visit(c.code, c.frame.node, node, c.facts.place)


def evaluate(c: Context, node: ast.expr) -> Value:
    outer = c.node, c.facts.place
    visit(c, node)
    if type(node) not in _NODES:
        c.refuse(f"{type(node).__name__} expressions are not compiled", "Write it with plain statements")
    try:
        return _NODES[type(node)](c, node)
    except STUMBLES as error:
        c.puzzled(error)
    finally:
        c.node, c.facts.place = outer


def _name(c: Context, node: ast.Name) -> Value:
    value = inlining.lookup(c, node.id)
    if not c.users:  # the library passes MISSING around
        return value
    return attributes.unless_missing(c, value, lambda: c.fail(UnboundLocalError, f"{node.id} has no value here"))


def _unary(c: Context, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return numbers.boolean(c, c.code.negate(conditions.test(c, node.operand)))
    return operators.unary(c, OPERATORS[type(node.op)], evaluate(c, node.operand))


def _compare(c: Context, node: ast.Compare, left: Value | None = None, index: int = 0) -> Value:
    left, op = left or evaluate(c, node.left), node.ops[index]
    right = evaluate(c, node.comparators[index])
    with c.within(index):
        if isinstance(op, ast.Is | ast.IsNot):
            result = numbers.boolean(c, identity.identical(c, left, right))
        elif isinstance(op, ast.In | ast.NotIn):
            result = operators.contains(c, right, left)
        else:
            result = operators.binary(c, OPERATORS[type(op)], left, right)
    if isinstance(op, ast.IsNot | ast.NotIn):
        result = numbers.boolean(c, c.code.negate(operators.truth(c, result)))
    if index + 1 == len(node.ops):
        return result
    return flow.branch(c, operators.truth(c, result), lambda: _compare(c, node, right, index + 1), lambda: result)


def _spread(c: Context, nodes: Sequence[ast.expr]) -> list[Value | tuple[Value]]:
    """The items of a display or a call. A starred one whose length is not known stands in a tuple."""
    items: list[Value | tuple[Value]] = []
    for index, node in enumerate(nodes):
        value = evaluate(c, node.value if isinstance(node, ast.Starred) else node)
        if not isinstance(node, ast.Starred):
            items.append(value)
        else:
            with c.within(node):
                if isinstance(value, Items) and value.cls in (c.routines.view, c.routines.keys):
                    value = c.invoke(list, value)
                known = lists.known_items(c, value)
                if known is None and not all(isinstance(later, _PLAIN) for later in nodes[index + 1 :]):
                    # It is read before the later items are evaluated.
                    value = comprehensions.collect(c, functools.partial(iteration.each, c, value))
                    known = lists.known_items(c, value)
                items += [(value,)] if known is None else known
    return items


def _sequence(c: Context, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items, cls = _spread(c, node.elts), list if isinstance(node, ast.List) else tuple
    result: Value
    if len(known := [item for item in items if isinstance(item, Value)]) == len(items):
        result = lists.display(c, known) if cls is list else Items(tuple, known)
    else:
        result = lists.new(c, Const(cls))
        for index, item in enumerate(items):
            with c.within(index):
                iteration.each(
                    c,
                    item[0] if isinstance(item, tuple) else Items(tuple, [item]),
                    functools.partial(lists.push, c, result),
                )
    return c.invoke(set, result) if isinstance(node, ast.Set) else result


def _dict(c: Context, node: ast.Dict) -> Value:
    pairs: list[tuple[Value | None, Value]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        pairs.append((evaluate(c, key) if key else None, evaluate(c, value)))
    return comprehensions.dict_of(c, pairs)


def _call(c: Context, node: ast.Call) -> Value:
    # A method is looked up for each option of its receiver, so that it need not be merged as a value.
    method = targets.mangled(c, node.func.attr) if isinstance(node.func, ast.Attribute) else None
    first = evaluate(c, node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    if method and not flow.is_union(first):
        first, method = attributes.get(c, first, method), None
    items, keywords = _spread(c, _unlisted(c, node) if is_const(first, sorted) else node.args), {}
    for keyword in node.keywords:
        value = evaluate(c, keyword.value)
        if keyword.arg:
            keywords[keyword.arg] = value
        else:
            names = folding.required(c, c.invoke(records.keys, value), "the set of keywords")
            keywords |= {name: subscripts.get(c, value, Const(name)) for name in names}
    if not method:
        return _apply(c, first, items, keywords)
    return flow.cases(c, first, lambda one: _apply(c, attributes.get(c, one, method), items, keywords))


def _unlisted(c: Context, node: ast.Call) -> list[ast.expr]:
    """`sorted(list(x))` is `sorted(x)`, which needs no order of a set."""
    match node:
        case ast.Call(args=[ast.Call(ast.Name() as inner, [ast.expr() as items], [])], keywords=[]):
            if not isinstance(items, ast.Starred) and is_const(evaluate(c, inner), list):
                return [items]
    return node.args


def _apply(c: Context, callee: Value, items: list[Value | tuple[Value]], keywords: dict[str, Value]) -> Value:
    args: list[Value] = []
    for item in items:
        args += (
            subscripts.unpacked(c, item[0], _wanted(c, callee) - len(items) + 1 - len(keywords))
            if isinstance(item, tuple)
            else [item]
        )
    if isinstance(callee, Const) and callee.value is super:
        after = args[0] if args else inlining.lookup(c, "__class__")
        return Super(args[1] if args else c.frame.receiver, after.value)  # type: ignore[arg-type,attr-defined]
    return (boxing.call if c.users else calls.call)(c, callee, args, keywords)


def _wanted(c: Context, callee: Value) -> int:
    """How many arguments a function takes, for a starred one whose length is not known."""
    function = callee.function if isinstance(callee, Bound) else callee.value if isinstance(callee, Const) else None
    code = getattr(function, "__code__", None)
    if not code or function.__defaults__ or code.co_flags & 0x04:  # type: ignore[union-attr]
        c.refuse("the number of arguments is only known at run time", "Pass them one by one, as in f(x[0], x[1])")
    return code.co_argcount - isinstance(callee, Bound)  # type: ignore[no-any-return]


def _subscript(c: Context, node: ast.Subscript) -> Value:
    container, key = evaluate(c, node.value), evaluate(c, node.slice)
    result = subscripts.get(c, container, key)
    return boxing.item(c, container, key, result) if c.users else result


def _text(c: Context, node: ast.JoinedStr) -> Value:
    parts = [evaluate(c, part) for part in node.values]
    unknown = skipping.text(c, [])
    if any(isinstance(part, Unknown) for part in parts) or sum(map(flow.is_union, parts)) > 1:
        return unknown
    return flow.all_cases(
        c, parts, lambda *chosen: folding.fold(c, str.join, [Const(""), Items(tuple, chosen)]) or unknown
    )


def _formatted(c: Context, node: ast.FormattedValue) -> Value:
    value, spec = evaluate(c, node.value), evaluate(c, node.format_spec) if node.format_spec else Const("")
    if isinstance(value, Run) and not all(isinstance(option, Fixed) for option in value.type.options):
        return skipping.text(c, [value])
    return c.invoke(
        format,
        value if node.conversion < 0 else c.invoke(repr if node.conversion == ord("r") else str, value),
        spec,
    )


def closure(c: Context, node: ast.Lambda | ast.FunctionDef) -> Value:
    spec = node.args
    given = [
        *zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    return Closure(node, c.frame, {arg.arg: evaluate(c, default) for arg, default in given if default}, c.code.block)


def _named(c: Context, node: ast.NamedExpr) -> Value:
    value = evaluate(c, node.value)
    frame = c.frame
    while frame.parent and isinstance(frame.node, comprehensions.Comprehension):  # it binds outside them
        frame = frame.parent
    c.changes += frame is not c.frame
    with inlining.entered(c, frame):
        targets.assign(c, node.target, value)
    return value


def _yield(c: Context, node: ast.Yield | ast.YieldFrom) -> Value:
    value, frame = evaluate(c, node.value) if node.value else NONE, c.frame
    assert frame.consumer
    with c.within("yield"):
        iteration.each(c, value if isinstance(node, ast.YieldFrom) else Items(tuple, [value]), frame.consumer)
    if isinstance(node, ast.YieldFrom) and isinstance(value, Lazy):
        return c.unknown("this uses what a generator returns", "Yield it, or keep it on self", ForeignError)
    return NONE


_NODES: dict[type, Callable[[Context, Any], Value]] = {
    ast.Constant: lambda c, node: Const(node.value),
    ast.Name: _name,
    ast.Attribute: lambda c, node: attributes.get(c, evaluate(c, node.value), targets.mangled(c, node.attr)),
    ast.Subscript: _subscript,
    ast.Slice: lambda c, node: Items(
        slice, [evaluate(c, x) if x else NONE for x in (node.lower, node.upper, node.step)]
    ),
    ast.BinOp: lambda c, node: operators.binary(
        c, OPERATORS[type(node.op)], evaluate(c, node.left), evaluate(c, node.right)
    ),
    ast.BoolOp: lambda c, node: conditions.chain(c, node, functools.partial(evaluate, c), node.values),
    ast.IfExp: lambda c, node: flow.branch(
        c,
        conditions.test(c, node.test),
        conditions.knowing(c, node.test, True, lambda: evaluate(c, node.body)),
        conditions.knowing(c, node.test, False, lambda: evaluate(c, node.orelse)),
    ),
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.Call: _call,
    ast.Dict: _dict,
    ast.JoinedStr: _text,
    ast.FormattedValue: _formatted,
    ast.Lambda: closure,
    ast.NamedExpr: _named,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), lambda c, node: comprehensions.evaluate(c, node)
    ),
}
