"""A function's syntax tree, and which of its variables are live at each statement."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterable
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.Lambda
Names = frozenset[str]
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)


def file_of(function: FunctionType) -> str:
    """What cloudpickle sends to a worker loses its file's name, but its globals keep it."""
    file = function.__code__.co_filename
    return str(function.__globals__.get("__file__", file)) if file == "<dynamic-code>" else file


def definition(function: FunctionType) -> Definition | None:
    """None if the source is not to be had, as for what was typed at a prompt."""
    return _find(function.__code__, "".join(linecache.getlines(file_of(function), function.__globals__)))


def is_generated(function: FunctionType) -> bool:
    """Whether a method is one that `dataclass` wrote."""
    return function.__code__.co_filename.startswith("<") and not definition(function)


@functools.lru_cache(4096)
def _find(code: CodeType, text: str) -> Definition | None:
    name, first = code.co_name, code.co_firstlineno
    nearby = [node for node in _around(_tree(text), first) if isinstance(node, Definition)]
    found = [node for node in nearby if (getattr(node, "name", "<lambda>"), _first_line(node)) == (name, first)]
    if len(found) > 1:  # lambdas on one line: the innermost whose body holds this one's instructions
        spans = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
        found = [node for node in found if all(_holds(node, span) for span in spans)]
    return found[-1] if found else None


def _holds(node: Definition, span: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= span <= (node.end_lineno or 0, node.end_col_offset or 0)


@functools.lru_cache(256)
def _tree(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except SyntaxError:
        return ast.parse("")


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _around(node: ast.AST, line: int) -> Iterable[ast.AST]:
    """The nodes of the statements that reach over a line, each before those within it."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt) or _first_line(child) <= line <= (child.end_lineno or 0):
            yield child
            yield from _around(child, line)


def _names(nodes: Iterable[ast.AST | None], context: type[ast.expr_context]) -> Names:
    parts = (part for node in nodes if node for part in ast.walk(node))
    return frozenset(part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, context))


def _own_nodes(node: ast.AST) -> Iterable[ast.AST]:
    """What lies in a function and not in the functions within it."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def holds(nodes: Iterable[ast.AST], kinds: tuple[type, ...]) -> bool:
    """Whether there is such a node among these or within them, other than in a function that they define."""
    own = (node for node in nodes if not isinstance(node, _SCOPES))
    return any(isinstance(part, kinds) for node in own for part in (node, *_own_nodes(node)))


class Scope:
    """What translation needs to know of a function before it starts. Dead variables need no merging."""

    def __init__(self, node: Definition) -> None:
        own = list(_own_nodes(node))
        inner = [part for part in own if isinstance(part, _SCOPES)]
        self.generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in own)
        self.outer = frozenset(
            name for part in own if isinstance(part, ast.Nonlocal | ast.Global) for name in part.names
        )
        self.closes = bool(inner)
        self.captured = _names(inner, ast.Load) - _names(inner, ast.Store)
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}  # at the top of each loop
        self._always = _names(inner + [part for part in own if isinstance(part, ast.Try | ast.Match)], ast.Load)
        self._always = self._always.union(*(part.names for part in ast.walk(node) if isinstance(part, ast.Nonlocal)))
        if isinstance(node, ast.FunctionDef):
            self._before(node.body, frozenset(), frozenset())

    def _before(self, body: list[ast.stmt], live: Names, looping: Names) -> Names:
        """The names live before `body`, given those live after it and those that `break` or `continue` reach."""
        for statement in reversed(body):
            self.after[statement] = live = live | self._always
            if isinstance(statement, ast.If):
                arms = self._before(statement.body, live, looping) | self._before(statement.orelse, live, looping)
                live = arms | _names([statement.test], ast.Load)
            elif isinstance(statement, ast.For | ast.While):
                test = statement.iter if isinstance(statement, ast.For) else statement.test
                bound = _names([getattr(statement, "target", None)], ast.Store)
                live |= self._before(statement.orelse, live, looping) | _names([test], ast.Load)
                live |= self._before(statement.body, live, live) - bound
                self._before(statement.body, live, live)
                self.head[statement] = live
            elif isinstance(statement, ast.Assign):
                live = live - _names(statement.targets, ast.Store) | _names([statement], ast.Load)
            else:
                live |= looping | _names([statement], ast.Load) | _names([statement], ast.Store)
        return live


scope = functools.lru_cache(4096)(Scope)
