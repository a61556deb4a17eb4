"""What a program can rely on: public names, their signatures, and the command line's flags."""

import argparse
import dataclasses
import importlib
import inspect

import upslope
from upslope.cli.parser import build

MODULES = ["upslope", "upslope.agents", "upslope.losses", "upslope.optim", "upslope.schedules"]


def parameters(function):
    """Each parameter's name, kind, and default as text (None if it has none)."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    """Those that upslope defines, and not what it inherits from a library."""
    for base in reversed(kind.__mro__):
        for name in vars(base) if base.__module__.startswith("upslope") else ():
            if name in ("__init__", "__call__") or not name.startswith("_"):
                yield name, getattr(kind, name)
    if kind is upslope.Run:  # a property may become a plain attribute
        yield from dict.fromkeys(vars(kind(*[None] * 5))).items()
    if dataclasses.is_dataclass(kind):
        yield from ((field.name, None) for field in dataclasses.fields(kind))


def names():
    """Each public name, with its parameters if it is a function."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = thing
            found |= {f"{path}.{key}": member for key, member in (_members(thing) if inspect.isclass(thing) else ())}
    return {path: parameters(thing) if inspect.isroutine(thing) else None for path, thing in found.items()}


def flags(parser=None):
    """Each flag and positional argument of each command, with how many values it takes."""
    parser, found = parser or build(), {}
    for place, action in enumerate(parser._get_positional_actions()):
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                found |= flags(command)
        else:
            found[f"{parser.prog} #{place}"] = action.nargs
    return found | {f"{parser.prog} {flag}": action.nargs for flag, action in parser._option_string_actions.items()}
