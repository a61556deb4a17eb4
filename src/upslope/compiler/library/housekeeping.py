"""Calls that only say which warnings to show. Compiled code gives none."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from upslope.compiler.registry import replaces
from upslope.compiler.translate import functions


def _only_shows(action: Any) -> Any:
    if action in ("error", "raise", "call", "log"):
        functions.refuse("this makes a warning raise or call, and compiled code gives none", "Test the values instead")


@replaces(warnings.filterwarnings, warnings.simplefilter)
def _filter(action: Any, *which: Any, **named: Any) -> Any:
    _only_shows(action)


@replaces(warnings.resetwarnings)
def _reset() -> Any:
    return None


@replaces(np.seterr)
def _seterr(all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None) -> Any:
    for action in (all, divide, over, under, invalid):
        _only_shows(action)
    return functions.unknown("this reads NumPy's settings for errors", "Use `with np.errstate(...)`")
