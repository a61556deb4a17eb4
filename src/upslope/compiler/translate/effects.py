"""What code that cannot compile might change, judged from its source. It may be left out only if training cannot tell.

Attributes and methods are matched by name alone, on whatever object, which errs towards refusing.
"""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

from upslope.compiler import hooks, object_graph, source
from upslope.compiler.facts import cells_in
from upslope.compiler.translate import flow, inlining, numbers
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Closure, Const
from upslope.compiler.types import MISSING

# The attributes that a value may come from, each with the number of new containers that lie around it.
Origins = set[tuple[str, int]]
ANYTHING = "*"
_DEEPEST = 3
_MUTATORS = set(
    "append appendleft extend extendleft insert pop popleft popitem remove discard add clear sort reverse rotate update"  # noqa: SIM905
    " setdefault fill resize partition move_to_end difference_update intersection_update seed tofile put subtract"
    " symmetric_difference_update __setitem__".split()
)
_MUTATORS |= {name for cls in object_graph.GENERATORS for name in dir(cls) if name[0] != "_"}
_WRITERS = {"copyto", "put", "put_along_axis", "putmask", "place", "fill_diagonal", "at", "setitem", "next", "insort"}
_COPIERS = {"copy", "list", "dict", "set", "sorted", "array", "astype", "tolist", "flatten", "stack", "where", "clip"}
_MAKERS = {"deepcopy", "zeros", "ones", "full", "empty", "zeros_like", "len", "range", "int", "float", "str"}
_OPAQUE = {"random", "np_random", "rvs", "setattr", "delattr", "__setattr__", "__dict__", "vars", "exec", "eval"}


def optional(c: Context, node: ast.expr, path: flow.Path) -> bool:
    """Translate `path`, which evaluates `node`, or else leave it out and give False."""
    reads = set(c.reads)
    if not (refusal := flow.attempt(c, path)):
        return True
    c.reads, scan, names = reads, _Scan(c), dict[str, Origins]()
    nodes: list[ast.AST] = [node]
    for part in (part for one in nodes for part in ast.walk(one)):
        if isinstance(part, ast.Name) and part.id not in names and (value := inlining.local(c, part.id)):
            names[part.id] = set() if numbers.is_number(value) else {(ANYTHING, 0)}
            if isinstance(value, Closure):
                nodes.append(value.node)
            elif isinstance(value, Const):
                scan.follow(value.value, {(ANYTHING, 0)})
    for one in nodes:
        scan.body(one, c.frame.function, names)
    c.left_out.append((refusal, scan.changed))
    return False


def refuse_if_missed(c: Context) -> None:
    """Once all that training reads is known."""
    held: list[tuple[Any, Any]] = [
        (slot.attribute, cell) for slot in c.facts.slots.values() for cell in cells_in(slot.type)
    ]
    held += [
        (name, id(object_graph.owner(part)))
        for name, part in _attributes(c)
        if id(part) in c.facts.object_graph.entries
    ]
    for refusal, changed in c.left_out:
        shared = {key for name, key in held if f"{name}[]" in changed}
        if (changed | {f"{name}[]" for name, key in held if key in shared}) & (c.reads | {ANYTHING, f"{ANYTHING}[]"}):
            raise refusal


def _attributes(c: Context) -> Iterator[tuple[str, Any]]:
    for entry in c.facts.object_graph.entries.values():
        if object_graph.is_plain(type(entry.value)):
            yield from object_graph.attributes(entry.value).items()


def _is_changeable(thing: Any) -> bool:
    return bool(
        object_graph.sealing_hook(type(thing)) or object_graph.ObjectGraph.counts(thing) or isinstance(thing, type)
    )


def _deeper(origins: Origins, by: int) -> Origins:
    return {(name, min(max(depth + by, 0), _DEEPEST)) for name, depth in origins}


def _called(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _origins(node: ast.AST, names: dict[str, Origins]) -> Origins:
    if isinstance(node, ast.Name):
        return names.get(node.id, set())
    inner = {origin for part in ast.iter_child_nodes(node) for origin in _origins(part, names)}
    if isinstance(node, ast.Attribute):
        return inner and {(node.attr, 0)}
    if isinstance(node, ast.Subscript):
        return _deeper(_origins(node.value, names), -1)
    if isinstance(node, ast.Call):
        name, receiver = _called(node.func), _origins(getattr(node.func, "value", ast.Pass()), names)
        if name in _COPIERS:
            given = receiver.union(*(_origins(arg, names) for arg in node.args[:1]))
            return {(origin, depth or 1) for origin, depth in given}
        return set() if name in _MAKERS else _deeper(inner | receiver, -_DEEPEST)
    if isinstance(node, ast.ListComp):
        return _deeper(_origins(node.elt, names), 1)
    if isinstance(node, ast.Compare | ast.JoinedStr):
        return set()
    if isinstance(node, ast.BinOp):
        return {(origin, depth or 1) for origin, depth in inner}
    return _deeper(inner, isinstance(node, ast.List | ast.Tuple | ast.Dict))


class _Scan:
    """`changed` gets the name of each attribute that may be assigned, and `name[]` if its contents may change."""

    def __init__(self, c: Context) -> None:
        self.changed, self._seen, self._members = set[str](), set[Any](), dict[str, list[Any]]()
        classes = {type(entry.value) for entry in c.facts.object_graph.entries.values()}
        for cls in classes | {cls for cls in c.frame.function.__globals__.values() if issubclass(type(cls), type)}:
            self._learn(cls)
        for name, part in _attributes(c):
            if callable(part):
                self._members.setdefault(name, []).append(part)

    def _learn(self, cls: type) -> None:
        for base in filter(object_graph.is_plain, cls.__mro__):
            if base not in self._seen:
                self._seen.add(base)
                for name, part in vars(base).items():
                    self._members.setdefault(name, []).append(part)

    def follow(self, thing: Any, *given: Origins, **named: Origins) -> None:
        """Take in a function that may be called."""
        if object_graph.sealing_hook(type(thing)):
            if callable(thing):
                self.changed.add(ANYTHING)
            return
        holder = getattr(thing, "__self__", None) if inspect.isroutine(thing) else thing
        if isinstance(holder, object_graph.GENERATORS):
            self.changed.add(ANYTHING)
        elif isinstance(thing, type) and object_graph.is_plain(thing):
            self._learn(thing)
            for name in ("__init__", "__post_init__"):
                self.follow(getattr(thing, name, None), set(), *given, **named)
        elif isinstance(thing, types.FunctionType):
            if inlining.is_users(thing) and object_graph.package(thing) not in object_graph.FOREIGN:
                self._function(thing, given, named)
        elif callable(thing) and object_graph.is_plain(type(thing)):
            self.follow(type(thing).__call__, {(ANYTHING, 0)}, *given, **named)
        if not isinstance(thing, type):
            for wrapped in ("fget", "fset", "func", "__func__", "__wrapped__"):
                if (inner := hooks.stored(thing, wrapped)) is not MISSING:  # which argument is which is lost
                    self.follow(inner, *[{(ANYTHING, 0)}] * 8)

    def _function(self, function: types.FunctionType, given: tuple[Origins, ...], named: dict[str, Origins]) -> None:
        if (node := source.definition(function)) is None:
            if not function.__name__.startswith("__"):  # as a dataclass's own are
                self.changed.add(ANYTHING)
            return
        names = dict(zip((arg.arg for arg in node.args.posonlyargs + node.args.args), given, strict=False)) | named
        names |= {arg.arg: {(ANYTHING, 1)} for arg in (node.args.vararg, node.args.kwarg) if arg}
        key = function, *((name, frozenset(origins)) for name, origins in names.items())
        if key not in self._seen:
            self._seen.add(key)
            self.body(node, function, names)

    def body(self, tree: ast.AST, owner: types.FunctionType, given: dict[str, Origins]) -> None:
        nodes, known = list(ast.walk(tree)), dict(owner.__globals__)
        cells = zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True)
        known |= {name: cell.cell_contents for name, cell in cells}
        for node in nodes:
            if isinstance(node, ast.Import):
                known |= {alias.asname or alias.name: sys.modules.get(alias.name, sys) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = sys.modules.get(node.module or "")
                known |= {alias.asname or alias.name: hooks.own_dict(module).get(alias.name) for alias in node.names}
        data = (name for name, thing in known.items() if _is_changeable(thing))
        names = {name: {(ANYTHING, 0)} for name in data if name not in owner.__code__.co_varnames} | given
        names |= {"super": {(ANYTHING, 0)}}
        own = getattr(tree, "args", None) if tree is source.definition(owner) else None
        for spec in (node for node in nodes if isinstance(node, ast.arguments) and node is not own):
            names |= {arg.arg: {(ANYTHING, 0)} for arg in ast.walk(spec) if isinstance(arg, ast.arg)}
        before = None
        while before != names:
            before = dict(names)
            for node in nodes:
                self._bind(node, names)
        for node in nodes:
            self._note(node, names, known)

    def _bind(self, node: ast.AST, names: dict[str, Origins]) -> None:
        looping = isinstance(node, ast.For | ast.comprehension)
        value = getattr(node, "iter" if looping else "value", None)
        if value and (looping or isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)):
            for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[attr-defined]
                found = _deeper(_origins(value, names), -looping - (not isinstance(target, ast.Name)))
                for part in ast.walk(target):
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                        names[part.id] = names.get(part.id, set()) | found

    def _alter(self, node: ast.AST, names: dict[str, Origins]) -> None:
        for name in (name for name, depth in _origins(node, names) if not depth):
            computed = any(
                isinstance(part, property | functools.cached_property) for part in self._members.get(name, ())
            )
            self.changed.add(f"{ANYTHING if computed else name}[]")  # a property may give any attribute

    def _note(self, node: ast.AST, names: dict[str, Origins], known: dict[str, Any]) -> None:
        stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, ast.Global | ast.Nonlocal):
            self.changed.add(ANYTHING)
        elif isinstance(node, ast.Subscript) and stored:
            self._alter(node.value, names)
        elif isinstance(node, ast.AugAssign):
            self._alter(node.target, names)
        elif isinstance(node, ast.Call):
            self._call(node, names, known)
        elif isinstance(node, ast.Name | ast.Attribute):
            if _called(node) in _OPAQUE:
                self.changed.add(ANYTHING)
            if isinstance(node, ast.Attribute) and stored and _origins(node, names):
                self.changed.add(node.attr)
            for thing in self._meanings(node, known):  # a property, or a function that is handed on
                self.follow(thing, _origins(getattr(node, "value", node), names))

    def _meanings(self, node: ast.expr, known: dict[str, Any]) -> list[Any]:
        if not isinstance(node, ast.Attribute):
            return [known.get(_called(node))]
        modules = [part for part in self._meanings(node.value, known) if issubclass(type(part), types.ModuleType)]
        return [vars(module).get(node.attr) for module in modules] or self._members.get(node.attr, [])

    def _call(self, node: ast.Call, names: dict[str, Origins], known: dict[str, Any]) -> None:
        name, args = _called(node.func), [_origins(arg, names) for arg in node.args]
        named = {keyword.arg or "": _origins(keyword.value, names) for keyword in node.keywords}
        changed = [keyword.value for keyword in node.keywords if keyword.arg in ("out", "random_state")]
        changed += node.args[:1] if name in _WRITERS or name.startswith(("heap", "shuffle")) else []
        meanings = self._meanings(node.func, known)
        if isinstance(node.func, ast.Attribute):
            changed += [node.func.value] if name in _MUTATORS or "inplace" in named else []
            for thing in meanings:
                self.follow(thing, _origins(node.func.value, names), *args, **named)
        elif len(meanings) == 1 and meanings[0] is None and name != "super" and _origins(node.func, names):
            self.changed.add(ANYTHING)  # a function chosen at run time
        for thing in meanings:
            self.follow(thing, *args, **named)
            changed += (
                node.args[getattr(thing, "nin", len(args)) :] if object_graph.package(type(thing)) == "numpy" else []
            )
        for part in changed:
            self._alter(part, names)
