"""What the solvers, spaces and frames need of translation itself."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upslope.compiler.facts import Slot
from upslope.compiler.registry import primitive
from upslope.compiler.translate import calls, convert, folding, numbers, skipping, state
from upslope.compiler.translate.context import Context
from upslope.compiler.translate.values import Const, Run, Value
from upslope.compiler.types import ITEM, NOTHING, Fixed, ListOf, Number, TupleOf, Type, number


@primitive
def without_effects(c: Context, function: Value, *args: Value) -> Value:
    """Call a function that Python would call at other points, and another number of times."""
    before = c.changes
    result = calls.call(c, function, [Run(arg.type, arg.words) if isinstance(arg, Run) else arg for arg in args])
    if c.changes != before:
        c.refuse(
            "this solver's function changes something or draws, and compiled code would call it at other points",
            "Do that before the solver is called, or use solve_ivp's RK45",
        )
    return result


@primitive
def agrees_within(c: Context, rtol: Value, atol: Value) -> None:
    """Record that results may differ from Python's by the error of a solver with these tolerances."""
    given = (float(np.max(folding.required(c, value, "this solver's tolerance"))) for value in (rtol, atol))
    relative, absolute = map(max, given, c.solver_tolerance)
    c.solver_tolerance = relative, absolute


@primitive
def next_float(c: Context, x: Value, towards: Value) -> Value:
    words = (numbers.real(c, numbers.as_number(c, value)) for value in (x, towards))
    return Run(number(np.float64), [c.code.math("nextafter", *words)])


@primitive
def set_generator(c: Context, space: Value, generator: Value) -> None:
    """Replace a space's `np_random`."""
    own, facts = folding.required(c, space, "the space"), c.facts
    if (id(own), "_np_random") not in facts.slots:
        facts.object_graph.add(facts.object_graph.generator_of(own), "np_random", shared=False)
        facts.slots[id(own), "_np_random"] = Slot(f"{type(own).__name__}._np_random", own, "_np_random")
        facts.learned = True
    state.write(c, facts.slots[id(own), "_np_random"], generator)


@primitive
def is_same_array(c: Context, a: Value, b: Value) -> Value:
    """Whether two arrays are known to be one view, before any step is taken."""
    return Const(isinstance(a, Run) and isinstance(b, Run) and list(a.words) == list(b.words))


def _item_types(c: Context, items: Value) -> Sequence[Type]:
    kind = convert.type_of(c, items)
    held = kind.items if isinstance(kind, TupleOf) else ()
    return kind.cell.fields.get(ITEM, NOTHING).options if isinstance(kind, ListOf) else held


def _is_name(kind: Type) -> bool:
    return isinstance(kind, Fixed) and isinstance(kind.value, str)


@primitive
def holds_names(c: Context, items: Value) -> Value:
    """Whether it is a list or a tuple of nothing but strings."""
    held = _item_types(c, items)
    return Const(bool(held) and all(map(_is_name, held)))


@primitive
def mixes_names_and_numbers(c: Context, items: Value) -> Value:
    held = _item_types(c, items)
    return Const(any(map(_is_name, held)) and any(isinstance(one, Number) for one in held))


@primitive
def as_array(c: Context, value: Value) -> Value:
    """Mark a number as one that Python holds in an array of no dimensions."""
    if not numbers.is_number(value):
        return value
    own = numbers.as_number(c, value)
    return Run(number(*own.type.kinds, boxed=True), own.words)


@primitive
def text(c: Context) -> Value:
    """A string that is not built."""
    return skipping.text(c, [])
