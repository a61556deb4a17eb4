"""Finding, reading and setting one number of an environment, by its name or by a path such as model.body_mass[2]."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from upslope.envs.adapters.foreign import ForeignEnv
from upslope.envs.native.env import NativeEnv
from upslope.errors import UsageError, did_you_mean
from upslope.gym_wrappers import layers
from upslope.settings.disturbances import Part, parse_path

# How a step of a path is taken. A named tuple's FIELD, and that of a FROZEN dataclass, are set by replacing the whole.
ATTRIBUTE, ITEM, FIELD, FROZEN = "attribute", "item", "field", "frozen"
Step = tuple[str, Any]


class UnknownAttributeError(UsageError):
    pass


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_)


def _how(holder: Any, subscript: bool) -> str:
    if subscript or isinstance(holder, Mapping):
        return ITEM
    if isinstance(holder, tuple) and hasattr(holder, "_fields"):
        return FIELD
    return FROZEN if getattr(getattr(holder, "__dataclass_params__", None), "frozen", False) else ATTRIBUTE


def _get(holder: Any, step: Step) -> Any:
    return holder[step[1]] if step[0] == ITEM else getattr(holder, step[1])


def _with(holder: Any, steps: list[Step], value: Any) -> Any:
    """The holder, changed; or if it cannot change, another in its place."""
    (how, key), *rest = steps
    if rest and (value := _with(inner := _get(holder, (how, key)), rest, value)) is inner:
        return holder
    if how in (FIELD, FROZEN):
        return holder._replace(**{key: value}) if how == FIELD else dataclasses.replace(holder, **{key: value})
    if how == ITEM:
        holder[key] = value
    else:
        setattr(holder, key, value)
    return holder


def _names(holder: Any) -> list[Any]:
    return list(holder) if isinstance(holder, Mapping) else list(getattr(holder, "_fields", None) or dir(holder))


def _numbers(holder: Any) -> list[str]:
    """The names worth suggesting. No property is called to find them."""
    own = holder._asdict() if hasattr(holder, "_asdict") else holder if isinstance(holder, Mapping) else None
    own = vars(type(holder)) | getattr(holder, "__dict__", {}) if own is None else own
    return [key for key, value in own.items() if _is_number(value) and isinstance(key, str) and key[:1] != "_"]


class Attribute:
    """`env` shows where the name leads: to a wrapper, the environment, or a model's params.

    It then serves any copy. `option` is the one that names it.
    """

    def __init__(self, name: str, env: Any, option: str) -> None:
        self.name, self._option, (first, *rest) = name, option, parse_path(name)
        holders = layers(env)
        if isinstance(core := holders[-1], ForeignEnv) and name in core.params:  # an FMU's may have dots and brackets
            first, rest = Part(name, False), []
        if isinstance(core, NativeEnv | ForeignEnv) and first.key != "params":
            holders[-1] = core.params
        depth = next((depth for depth, holder in enumerate(holders) if first.key in _names(holder)), None)
        if depth is None:
            known, what = [key for each in holders for key in _numbers(each)], holders[-1] is core
            missing = f"the environment has no {'attribute' if what else 'parameter'} {first.key!r} once it is made"
            if isinstance(core, ForeignEnv):
                raise UsageError(f"{option}: {core.lacks(name)}")
            raise UnknownAttributeError(f"{option}: {missing}.{_advice(first.key, known, known)}")
        self._depth = depth - len(holders)  # from the inside, since the engines take outer wrappers away
        self.steps: list[Step] = [] if holders[depth] is self.root(env) else [(ATTRIBUTE, "params")]
        value = holders[depth]
        for key, subscript in (first, *rest):
            self.steps.append(step := (_how(value, subscript), key))
            value = self._follow(value, step)
        if not _is_number(value):
            one = f", such as {name}[{', '.join('0' * np.ndim(value))}]" if isinstance(value, np.ndarray | list) else ""
            raise UsageError(f"{option}: {name} must be one number{one * (option == 'vary')}, and it is {value!r:.100}")

    def root(self, env: Any) -> Any:
        return layers(env)[self._depth]

    def container(self, env: Any) -> Any:
        """The object that a new value changes."""
        last = max(at for at, (how, _) in enumerate(self.steps) if how in (ATTRIBUTE, ITEM))
        return functools.reduce(_get, self.steps[:last], self.root(env))

    def holder(self, env: Any) -> Any:
        return functools.reduce(_get, self.steps[:-1], self.root(env))

    def read(self, env: Any) -> Any:
        return _get(self.holder(env), self.steps[-1])

    def write(self, env: Any, value: Any) -> None:
        holder, key = self.container(env), self.steps[-1][1]
        if self.steps[-1][0] == ATTRIBUTE and not getattr(getattr(type(holder), key, None), "fset", True):
            raise UsageError(f"{self._option}: {self.name} is a property with no setter")
        if isinstance(holder, tuple) or (isinstance(holder, np.ndarray) and not holder.flags.writeable):
            raise UsageError(
                f"{self._option}: {self.name} cannot be set, since its {type(holder).__name__} is read-only"
            )
        _with(self.root(env), self.steps, value)

    def _follow(self, holder: Any, step: Step) -> Any:
        try:
            if isinstance(holder, Mapping) and step[1] not in holder:  # a defaultdict would make one up
                raise KeyError(step[1])
            return _get(holder, step)
        except (AttributeError, LookupError, TypeError) as error:
            known = [str(key) for key in _names(holder)]
            why = (
                f" ({error})." if isinstance(step[1], int | tuple) else f".{_advice(step[1], known, _numbers(holder))}"
            )
            raise UsageError(f"{self._option}: the environment has no {self.name}{why}") from None


def _advice(name: str, known: list[str], listed: list[str]) -> str:
    return did_you_mean(name, known) or (f" Its numbers are {', '.join(listed[:20])}." if listed else "")
