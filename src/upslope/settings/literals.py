"""Python as people write it in a config, read as data. Nothing is ever run."""

from __future__ import annotations

import ast
import re
from typing import Any

from upslope.errors import UsageError

DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_CALL = re.compile(r"([\w.:]+|.*?\.py:[\w.]+)(\(.*\))", re.DOTALL)  # a file's own name may hold brackets
_LONGEST = 10_000  # characters


def literal(text: str, names: bool = False) -> Any:
    """Numbers, strings, lists, tuples and dicts, as `dict(a=1)` too. With `names`, `nn.ReLU` is read as its text."""
    return _value(_parsed(text), names)


def with_arguments(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """The name and the arguments in `module:Wrapper(4, keep=True)`. The brackets may be left out."""
    if not (found := _CALL.fullmatch(text.strip())):
        return text, [], {}
    call = _parsed(f"f{found[2]}")
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise UsageError(f"expected a name and its arguments, such as module:Wrapper(size=4), not {text!r:.200}")
    return found[1], [_value(node, False) for node in call.args], _keywords(call, False)


def _parsed(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise UsageError(f"{text!r:.60} is over {_LONGEST:,} characters long")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"cannot read {text!r:.200}: {getattr(error, 'msg', 'it is nested too deeply')}") from None


def _keywords(call: ast.Call, names: bool) -> dict[str, Any]:
    if any(word.arg is None for word in call.keywords):
        raise UsageError("write each argument out by name, without **")
    return {str(word.arg): _value(word.value, names) for word in call.keywords}


def _value(node: ast.expr | None, names: bool) -> Any:
    match node:
        case ast.Constant(value) if value is not ...:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(parts):
            return [_value(part, names) for part in parts]
        case ast.Tuple(parts):
            return tuple(_value(part, names) for part in parts)
        case ast.Dict(keys, parts) if all(isinstance(key, ast.Constant) for key in keys):
            return {_value(key, names): _value(part, names) for key, part in zip(keys, parts, strict=True)}
        case ast.Call(ast.Name("dict"), []):
            return _keywords(node, names)
        case ast.Name(name) if names:
            return name
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, name) if names:
            return f"{_value(owner, names)}.{name}"
        case ast.Name(name):
            raise UsageError(f"{name} is not a value: put text in quotes, and write True, False and None so")
    what = "a call" if isinstance(node, ast.Call) else "an expression"
    raise UsageError(f"it holds {what}, and upslope runs no code from there: write out its value")
