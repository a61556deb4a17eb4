"""What a variable holds during translation."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from upslope.compiler.refusal import RefusalError
from upslope.compiler.source import Definition, Scope
from upslope.compiler.types import MISSING, Number, Type


class Value:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Const(Value):
    """An object that is the same at every step.

    A `literal` number comes from the source and is built into the code. Any other is read from the table of constants,
    so that other data needs no new compile. `site` is where a list or array was made, if not by `__init__`, and `depth`
    is how far inside that one this lies.
    """

    value: Any
    literal: bool = True
    site: int = 0
    depth: int = 0


@dataclass(slots=True, eq=False)
class Run(Value):
    """A value known only at run time. One that is `fresh` was just allocated, so changing it changes no constant."""

    type: Any
    words: Sequence[str]
    fresh: bool = False


@dataclass(slots=True, eq=False)
class Items(Value):
    """A tuple, slice or range; or a list that nothing changes, which then needs no memory."""

    cls: type
    items: Sequence[Value]
    site: int = 0


@dataclass(slots=True, eq=False)
class Pairs(Value):
    """A dict with constant keys that nothing changes."""

    pairs: dict[Any, Value]
    site: int


@dataclass(slots=True, eq=False)
class Unknown(Value):
    """What cannot be computed, such as a line of text for a log. It is refused only if training needs it."""

    refusal: RefusalError


@dataclass(slots=True, eq=False)
class Frame:
    """One inlined call. Its variables are in the context under (`id`, name) until it ends, and then in `kept`."""

    id: int
    function: FunctionType  # whose globals and free variables it sees
    scope: Scope
    parent: Frame | None
    node: ast.AST
    users: bool  # whether its lines are the user's own
    live: frozenset[str] | None = None
    kept: dict[str, Value] | None = None
    returns: list[Any] = field(default_factory=list)
    loops: list[tuple[list[Any], list[Any]]] = field(default_factory=list)  # the arms of `break` and `continue`
    consumer: Callable[[Value], object] | None = None  # what a generator yields to
    receiver: Value | None = None  # the first argument, for super()


@dataclass(slots=True, eq=False)
class Closure(Value):
    node: Definition
    frame: Frame
    defaults: dict[str, Value]
    block: object  # where it was made; its attributes may be set only there, before any branch
    attributes: dict[str, Value] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Bound(Value):
    """A method. `function` is None for one that can only be run on constants."""

    receiver: Value
    name: str
    function: Any


@dataclass(slots=True, eq=False)
class Super(Value):
    receiver: Value
    after: type


Feed = Callable[[Callable[[Value], object]], object]


@dataclass(slots=True, eq=False)
class Lazy(Value):
    """A generator or iterator. `feed` translates it, handing each item to the function that it is given."""

    feed: Feed
    loops: int  # how many loops were open when it was made
    in_any_order: Feed | None = None  # a feed that need not keep a set's order


NONE, ABSENT = Const(None), Const(MISSING)


def is_const(value: Value, constant: Any) -> bool:
    return isinstance(value, Const) and value.value is constant


def has_type(value: Value, cls: type[Type]) -> bool:
    return isinstance(value, Run) and isinstance(value.type, cls)


def class_of(value: Value) -> type:
    """The Python class of a value that is no union. For a number of several kinds, the widest."""
    if isinstance(value, Run):
        return value.type.kinds[-1] if isinstance(value.type, Number) else value.type.cls
    if isinstance(value, Const):
        return type(value.value)
    return value.cls if isinstance(value, Items) else dict if isinstance(value, Pairs) else type(value)
