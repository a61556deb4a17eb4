"""Matching a compiled class's outputs, and its state as that is read back, with those of its Python form."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from upslope.compiler import layout, registry
from upslope.compiler.layout import MisfitError, Record
from upslope.compiler.types import MISSING, kind_of
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.checks.faults import numbers_in
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram
from upslope.envs.native.equivalence import DifferenceError
from upslope.envs.native.tolerances import Tolerances
from upslope.interfaces import RUNNING
from upslope.spaces.tree import leaves

_LONGEST_NAME = 200
_ENDINGS = ("goes on", "is terminated", "is truncated")


def _blame(step: int, name: str | list[str], at: tuple[int, ...], python: Any, compiled: Any) -> DifferenceError:
    field = name[at[0]] if isinstance(name, list) else name + str(list(at)) * bool(at)
    return DifferenceError.of(step, field, python, compiled)


class Matcher:
    """It raises a DifferenceError at `step`. `exact` turns false if rounding was all that differed."""

    def __init__(self, program: ClassProgram) -> None:
        self._program, self._c = program, program.context
        self.tolerances = Tolerances(self._c.rough, self._c.solver_tolerance)
        self.step, self.exact = 0, True
        fields = [(leaf.name("observation"), flatdim(leaf.space)) for leaf in leaves(program.observation_space)]
        self._features = [f"{name}[{index}]" if size > 1 else name for name, size in fields for index in range(size)]

    def outputs(self, python: RealEnvs, compiled: NativeEnvs, results: tuple[float, int] | None) -> None:
        """`results` is Python's reward and outcome."""
        batch, step, tolerances = compiled.batch, self.step, self.tolerances
        tolerances.see("observation", python.obs[0])
        if python.obs.tobytes() != compiled.obs.tobytes():
            self._check("observation", python.obs[0], compiled.obs[0], True, self._features)
        reward, outcome = results or (batch.rewards[0], RUNNING)
        tolerances.see("the reward", reward)
        if reward != batch.rewards[0]:
            self._check("the reward", reward, batch.rewards[0], False, "the reward")
        if results and outcome != batch.outcomes[0]:
            endings = f"{_ENDINGS[outcome]} in Python, but {_ENDINGS[batch.outcomes[0]]} compiled"
            raise DifferenceError(step, f"the episode {endings}")
        if outcome == RUNNING and (
            python.masks.tobytes() != compiled.masks.tobytes() if python.masks.size else not compiled.masks.all()
        ):
            masks = python.masks[0].astype(int), compiled.masks[0].astype(int)
            raise DifferenceError.of(step, "the action mask", *masks)
        for name in self._program.required if results and outcome == RUNNING else ():
            ours = numbers_in(python.info(0)).get(name, math.nan)
            tolerances.see(f"info[{name!r}]", 0.0 if math.isnan(ours) else ours)
            if not math.isnan(ours) and ours != (theirs := batch.infos[0, self._program.info_names.index(name)]):
                self._check(f"info[{name!r}]", ours, theirs, False, f"info[{name!r}]")
        for name in self._program.info_names if outcome != RUNNING else ():
            ours, theirs = (envs.infos[0].get(name, math.nan) for envs in (python, compiled))
            if not math.isnan(ours) and ours != theirs:
                self._check(None, ours, theirs, True, f"info[{name!r}]")

    def state(self, python: Any, compiled: Any, name: str, seen: dict[int, Any]) -> None:
        waiting = [(name, python, compiled)]  # not by recursion, since a linked list may be of any length
        while waiting:
            name, python, compiled = waiting.pop()
            parts = self._part(python, compiled, name, seen)
            waiting += [(name[:_LONGEST_NAME] + step, ours, theirs) for step, ours, theirs in reversed(parts)]

    def _part(self, python: Any, compiled: Any, name: str, seen: dict[int, Any]) -> list[tuple[str, Any, Any]]:
        """Match one value, and give what it holds."""
        if isinstance(compiled, layout.Shared):
            compiled = layout.UNKNOWN if compiled.identity == id(python) else compiled.read()
        if compiled is layout.UNKNOWN or id(compiled) in seen:
            return []
        try:
            if isinstance(compiled, Record | list):
                seen[id(compiled)] = compiled
                return self._pairs(python, compiled)
            if isinstance(compiled, np.ndarray):
                self._array(python, compiled, name)
            elif type(compiled) in (int, float):
                self._number(python, compiled, name)
            elif not layout.is_fixed(python, compiled):
                raise MisfitError
        except MisfitError:
            raise DifferenceError.of(self.step, name, python, compiled) from None
        return []

    def _pairs(self, python: Any, compiled: Any) -> list[tuple[str, Any, Any]]:
        if isinstance(compiled, list) or issubclass(compiled.cls, tuple | range | slice):
            parts = (
                python
                if isinstance(compiled, list)
                else layout.parts_of(python, compiled.cls, list(compiled.values()), self._c)
            )
            if not isinstance(parts, list | tuple) or len(parts) != len(compiled):
                raise MisfitError
            return [(f"[{index}]", part, compiled[index]) for index, part in enumerate(parts)]
        if isinstance(python, set | frozenset):
            members = _hashable(compiled.get("members", layout.UNKNOWN))
            if members is not layout.UNKNOWN and python != set(members):
                raise MisfitError
            return []
        named, stand_in = layout.fields_of(python, compiled.cls, self._c), compiled.cls in registry.ORIGINALS
        steps = {name: "" if stand_in else f"[{name!r}]" if compiled.cls is dict else f".{name}" for name in compiled}
        return [
            (step, named.get(name, MISSING), compiled[name])
            for name, step in steps.items()
            if not (stand_in and name[0] == "_")
        ]

    def _array(self, python: Any, compiled: Any, name: str) -> None:
        if not isinstance(python, np.ndarray) or (python.shape, python.dtype) != (compiled.shape, compiled.dtype):
            raise MisfitError
        table = compiled.size > 64 and python.strides == compiled.strides
        if table and self._program.constants.copy_of(python) == compiled.ctypes.data:  # tables are compared whole
            return
        if real := compiled.dtype.kind == "f":
            self.tolerances.see(name, compiled, of_state=True)
        if python.tobytes() == compiled.tobytes():
            return
        if real:
            self._check(name, python, compiled, python.dtype == np.float32, name)
        elif len(wrong := np.argwhere(python != compiled)):
            at = tuple(wrong[0].tolist())
            raise _blame(self.step, name, at, python[at], compiled[at])

    def _number(self, python: Any, compiled: float, name: str) -> None:
        if kind_of(python) is None:
            raise MisfitError
        single = getattr(python, "dtype", None) == np.float32
        python = python.item() if isinstance(python, np.generic | np.ndarray) else python
        if real := isinstance(python, float):
            self.tolerances.see(name, compiled, of_state=True)
        if python == compiled:
            return
        if not real:
            raise MisfitError
        self._check(name, python, compiled, single, name)

    def _check(self, name: str | None, python: Any, compiled: Any, single: bool, shown: str | list[str]) -> None:
        self.exact = False
        self.tolerances.check(name, python, compiled, single, functools.partial(_blame, self.step, shown))


def _hashable(value: Any) -> Any:
    value = value.read() if isinstance(value, layout.Shared) else value
    return (
        tuple(map(_hashable, value.values() if isinstance(value, Record) else value))
        if isinstance(value, Record | list)
        else value
    )
