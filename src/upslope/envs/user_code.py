"""The user's code that some objects lead to, as syntax, and the values that it looks up. None of it is run."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import inspect
import itertools
import linecache
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_FOR_DISPLAY = ("render", "close", "__repr__", "__str__")
_MOST_ITEMS = 64  # of a container, in which functions and objects are sought
_READING = {"get", "items", "keys", "values", "copy", "index", "count", "astype", "sum", "mean", "min", "max", "dot"}
_PLAIN = (int, float, str, np.generic, np.ndarray, type(None))
_ABSENT = object()


class Definition(NamedTuple):
    name: str
    tree: ast.AST
    scope: dict[str, Any]  # its module's globals
    enclosed: dict[str, Any]  # what its closure and its defaults hold
    sets_global: bool = False


class _Global(NamedTuple):
    name: str
    module: str


def attributes(holder: Any) -> dict[str, Any]:
    return {
        name: value for name, value in getattr(holder, "__dict__", {}).items() if name not in ("env", "_saved_kwargs")
    }


def definitions(things: list[Any], seen: dict[object, Any]) -> list[Definition]:
    """Of these classes, functions and objects, and of all that they name, but for what was installed.

    What is in `seen` is passed over, and the rest joins it. It holds each thing too, so that no id is reused.
    """
    waiting, found = list(things), []
    while waiting:
        thing = waiting.pop()
        if not isinstance(thing, _PLAIN) and (key := thing if isinstance(thing, _Global) else id(thing)) not in seen:
            seen[key] = thing
            for each in _definitions(thing, waiting):
                found.append(each)
                waiting += [*_named(each), *filter(callable, each.enclosed.values())]
    return found


def lookups(readers: list[Definition], writers: list[Definition]) -> list[tuple[str, str, Any]]:
    """What `readers` find outside themselves, such as `CONFIG["price"]`: its text, its variable and its value.

    A variable that `writers` may change is left out, since its value depends on what has been played.
    """
    written = {name for each in writers for node in ast.walk(each.tree) for name in _written(node, each.scope)}
    found = {}
    for each in (each for each in readers if not each.sets_global):  # the global's own value says it better
        known, waiting = _globals_in(each) | each.enclosed, [each.tree]
        while waiting:
            node = waiting.pop()
            if (value := _value(node, known)) is _ABSENT:
                waiting += ast.iter_child_nodes(node)
            elif (root := _root(node, each.scope)) not in written and _is_data(value):
                found[ast.unparse(node), each.name] = root, value
    return [(text, root, value) for (text, _), (root, value) in sorted(found.items(), key=lambda item: item[0])]


def _globals_in(definition: Definition) -> dict[str, Any]:
    """Those that it names. A script's variable may have the name of a function's own."""
    tree, scope = definition.tree, definition.scope
    nodes = list(ast.walk(tree))
    names = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)}
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        own = {x.id for x in nodes if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load)}
        own -= {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
        defaults = [*tree.args.defaults, *filter(None, tree.args.kw_defaults)]
        names -= own | {x.arg for x in nodes if isinstance(x, ast.arg)} | definition.enclosed.keys()
        names |= {x.id for default in defaults for x in ast.walk(default) if isinstance(x, ast.Name)}
    return {name: scope[name] for name in names if name in scope}


def _is_data(value: Any) -> bool:
    """An object of the user's may be a simulator in play, so only what is picked out of one counts."""
    return not (
        callable(value) or isinstance(value, ModuleType) or (is_users(type(value)) and not isinstance(value, tuple))
    )


def _value(node: ast.AST, known: dict[str, Any]) -> Any:
    """Of a name, and of the attributes and constant keys that follow it."""
    if isinstance(node, ast.Name):
        return known.get(node.id, _ABSENT)
    if isinstance(node, ast.Attribute) and (owner := _value(node.value, known)) is not _ABSENT:
        foreign = (isinstance(owner, ModuleType) or inspect.isclass(owner)) and not is_users(owner)
        value = _ABSENT if foreign else inspect.getattr_static(owner, node.attr, _ABSENT)
        return _ABSENT if hasattr(type(value), "__get__") else value
    if isinstance(node, ast.Subscript):
        holder, key = node.value, node.slice
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.args:
        holder, key = node.func.value, node.args[0]
    else:
        return _ABSENT
    table = _value(holder, known)
    return dict.get(table, key.value) if isinstance(table, dict) and isinstance(key, ast.Constant) else _ABSENT


def _root(node: Any, scope: dict[str, Any]) -> str:
    """The variable that an expression starts from, which may be in a module or a class."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return node.attr if isinstance(scope.get(node.value.id), ModuleType | type) else node.value.id
    if isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        return _root(node.func if isinstance(node, ast.Call) else node.value, scope)
    return str(getattr(node, "id", ""))


def _written(node: ast.AST, scope: dict[str, Any]) -> list[str]:
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return [_root(node, scope), getattr(node, "attr", "")]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr not in _READING:
        return [_root(node.func.value, scope)]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # as in shuffle(DECK)
        return [each.id for each in node.value.args if isinstance(each, ast.Name) and _is_mutable(scope.get(each.id))]
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name) and _is_mutable(scope.get(node.value.id)):
        return [node.value.id]  # it may be changed by its other name
    return []


def _is_mutable(value: Any) -> bool:
    return hasattr(type(value), "__setitem__")


@functools.cache
def _libraries() -> tuple[Path, ...]:
    return *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")), Path(__file__).parents[1]


def is_users(thing: Any) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", None) or "")
    if (file := getattr(module, "__file__", None)) is None:
        return module is not None and module.__name__ == "__main__"  # a notebook
    return not ("site-packages" in Path(file).parts or any(map(Path(file).is_relative_to, _libraries())))


def _definitions(thing: Any, waiting: list[Any]) -> Iterator[Definition]:
    """The syntax that defines `thing`. What else it leads to joins `waiting`."""
    if isinstance(thing, _Global):
        yield from (
            Definition(thing.name, tree, vars(sys.modules[thing.module]), {}, True) for tree in _assignments(thing)
        )
    elif inspect.isclass(thing) and is_users(thing):
        waiting += thing.__mro__[1:]
        members = (member for name, member in vars(thing).items() if name not in _FOR_DISPLAY)
        waiting += [getattr(member, "fget", member) for member in members if callable(getattr(member, "fget", member))]
        waiting += [member for member in vars(thing).values() if isinstance(member, classmethod)]
        with contextlib.suppress(OSError, TypeError, SyntaxError):  # a notebook has the source of functions alone
            for line in _parsed(thing).body:
                if isinstance(line, ast.Assign | ast.AnnAssign):
                    yield Definition(thing.__name__, line, vars(sys.modules[thing.__module__]), {})
    elif inspect.isfunction(thing) and is_users(thing):
        name, enclosed = thing.__qualname__.rpartition("<locals>.")[2], _enclosed(thing)
        with contextlib.suppress(OSError, SyntaxError):
            tree = _lambda(thing.__code__) if thing.__code__.co_name == "<lambda>" else _parsed(thing)
            if isinstance(tree, ast.FunctionDef):
                tree.body = tree.body[bool(ast.get_docstring(tree)) :]
            if isinstance(tree, ast.FunctionDef | ast.Lambda):
                yield Definition(name, tree, thing.__globals__, enclosed)
    elif type(thing) in (list, tuple, dict):
        waiting += itertools.islice(thing.values() if isinstance(thing, dict) else thing, _MOST_ITEMS)
    elif isinstance(thing, functools.partial):
        waiting += [thing.func, thing.args, thing.keywords]
    elif isinstance(thing, staticmethod | classmethod | MethodType):
        waiting += [thing.__func__, getattr(thing, "__self__", None)]
    elif not isinstance(thing, ModuleType) and is_users(type(thing)):
        waiting += [type(thing), *filter(callable, attributes(thing).values())]
    elif callable(thing):  # a decorator, such as functools.cache or numba.njit
        waiting += [inspect.getattr_static(thing, name, None) for name in ("__wrapped__", "py_func")]


def _enclosed(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    found = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            found[name] = cell.cell_contents
    return found


def _lambda(code: CodeType) -> ast.AST | None:
    """Of those on its line, the innermost whose body holds all of its instructions."""
    spans = [x for x in code.co_positions() if None not in x and x[2:] != (0, 0)]
    nodes = ast.walk(_syntax("".join(linecache.getlines(code.co_filename))))
    found = [x for x in nodes if isinstance(x, ast.Lambda) and x.lineno == code.co_firstlineno]

    def holds(body: Any, span: Any) -> bool:
        start, stop = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return bool(start <= (span[0], span[2]) and (span[1], span[3]) <= stop)

    return max(reversed(found), key=lambda x: sum(holds(x.body, span) for span in spans), default=None)


def _parsed(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _named(definition: Definition) -> Iterator[Any]:
    """The globals that some code names, also as attributes of the user's other modules."""
    named = _globals_in(definition)
    for node in ast.walk(definition.tree):
        if isinstance(node, ast.Name) and node.id in named:
            name, home = node.id, definition.scope
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = named.get(node.value.id)
            name, home = node.attr, vars(owner) if isinstance(owner, ModuleType) and is_users(owner) else {}
        else:
            continue
        if name in home and not isinstance(home[name], ModuleType):
            yield home[name]
            if not callable(home[name]):
                yield from (_Global(name, each) for each in _homes(name, home))


def _homes(name: str, module: dict[str, Any]) -> list[str]:
    """The module that has a global, and the user's others from which it may have been imported."""
    file = module.get("__file__")
    lines = _syntax("".join(linecache.getlines(file))).body if file else []
    sources = [
        line for line in lines if isinstance(line, ast.ImportFrom) and {name, "*"} & {x.name for x in line.names}
    ]
    names = [importlib.util.resolve_name("." * x.level + (x.module or ""), module.get("__package__")) for x in sources]
    loaded = [each for each in (module["__name__"], *names) if each in sys.modules]
    return [each for each in loaded if is_users(sys.modules[each]) and name in vars(sys.modules[each])]


def _assignments(variable: _Global) -> Iterator[ast.AST]:
    """The lines that set a global. Its value may change as the program runs, and these do not."""
    module = vars(sys.modules[variable.module])
    if "__file__" not in module:  # a notebook has no such lines to read
        return
    lines: list[ast.AST] = list(_syntax("".join(linecache.getlines(module["__file__"]))).body)
    for line in lines:
        if not isinstance(line, ast.FunctionDef | ast.ClassDef | ast.expr):
            lines += ast.iter_child_nodes(line)  # as under an if
        if isinstance(line, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            if any(
                isinstance(node, ast.Name) and node.id == variable.name for each in targets for node in ast.walk(each)
            ):
                yield line


_syntax = functools.lru_cache(8)(ast.parse)
