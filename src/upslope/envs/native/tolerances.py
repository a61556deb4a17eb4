"""How far a compiled number may be from Python's. Each has a tolerance of its own.

An error is rounding if it is tiny beside the value. A value may also be the difference of larger ones, and carry their
rounding. So a larger error passes only if the state holds numbers that large, and it is still small beside the most
that this same value has been.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from upslope.envs.native.equivalence import DifferenceError
from upslope.interfaces import Array

_SHARE = 1e-3  # of the most that a value has been
_GROSS = 100  # times that share, which no later episode will excuse
_SOLVER = 20  # times its tolerance, which bounds the error of one of its steps and not of all
_INFINITE = 1e12  # a number from here up is a way of writing infinity

# From the index of an element, and its two values.
Blame = Callable[[tuple[int, ...], Any, Any], DifferenceError]


class _Doubt(NamedTuple):
    name: str
    errors: Array
    python: Array
    compiled: Array
    blame: Blame


class Tolerances:
    """`rough` says that float32 goes through functions which round otherwise. `solver` is an rtol and an atol."""

    def __init__(self, rough: bool, solver: tuple[float, float]) -> None:
        self._rough, self._rtol, self._atol = rough, _SOLVER * solver[0], _SOLVER * solver[1]
        self._noise, self._share = (1e-5 if rough else 1e-9) + self._atol, _SHARE + 5 * self._rtol
        self._scale = 1.0  # the state's largest number
        self._sizes: dict[str, Any] = {}
        self._doubts: list[_Doubt] = []

    def see(self, name: str, value: Any, of_state: bool = False) -> None:
        size, before = abs(value), self._sizes.get(name, 0.0)
        if isinstance(size, np.ndarray):
            fits = np.shape(before) == size.shape
            self._sizes[name] = np.fmax(size, before if fits else np.max(before, initial=0))
            size = size.max(initial=0) if of_state else 0
        else:
            self._sizes[name] = max(before if type(before) is float else float(np.max(before, initial=0)), float(size))
        if of_state and self._scale < size < _INFINITE:
            self._scale = float(size)

    def check(self, name: str | None, python: Any, compiled: Any, single: bool, blame: Blame) -> None:
        """A value with no name is seen too seldom for its size to be known."""
        python, compiled = np.array(python), np.array(compiled)
        relative = (1e-5 if self._rough else 1e-6 if single else 1e-9) + self._rtol
        with np.errstate(all="ignore"):
            same = (python == compiled) | (np.isnan(python) & np.isnan(compiled))
            errors = np.where(same, 0, abs(python - compiled) - relative * abs(python))
        doubt = _Doubt(name or "", errors, python, compiled, blame)
        self._raise_if(~(errors <= ((1e-6 if self._rough else 1e-13) + self._rtol) * self._scale + self._atol), doubt)
        if name and self._exceeds(doubt, 1).any():
            self._doubts.append(doubt)

    def end_episode(self) -> None:
        self._doubts = [doubt for doubt in self._doubts if self._exceeds(doubt, 1).any()]
        for doubt in self._doubts:
            self._raise_if(self._exceeds(doubt, _GROSS), doubt)

    def settle(self) -> None:
        """Judge the errors that waited for their values' sizes to show."""
        doubts, self._doubts = self._doubts, []
        for doubt in doubts:
            self._raise_if(self._exceeds(doubt, 1), doubt)

    def _exceeds(self, doubt: _Doubt, factor: float) -> Any:
        size = self._sizes[doubt.name]
        size = size if np.shape(size) == doubt.errors.shape else np.max(size, initial=0)
        return doubt.errors > np.maximum(factor * self._share * size, self._noise)

    def _raise_if(self, wrong: Array, doubt: _Doubt) -> None:
        if wrong.any():
            at, self._doubts = tuple(np.argwhere(wrong)[0].tolist()), []
            raise doubt.blame(at, doubt.python[at], doubt.compiled[at])
