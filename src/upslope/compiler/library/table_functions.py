"""NumPy's functions that hand over to a pandas object, or give one back."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler.library import frame_arithmetic
from upslope.compiler.library.frames import Frame
from upslope.compiler.translate import functions


def applied(function: Any, name: Any, place: Any, args: Any, keywords: Any) -> Any:
    """A call whose first such object is at `place`."""
    own = functions.at_run_time(args[place])
    if name == "clip" and len(args) == 3 and functions.is_number(args[1]) and functions.is_number(args[2]):
        low, high = min(args[1], args[2]), max(args[1], args[2])  # pandas puts them in order
        return frame_arithmetic.holding(own, np.clip(own.values, low, high, **keywords))
    if isinstance(function, np.ufunc) or name in ("round", "around"):
        rest = [frame_arithmetic.aligned(own, other) for other in args[place + 1 :]]
        values = frame_arithmetic.operand(own)
        return frame_arithmetic.holding(own, function(*args[:place], values, *rest, **keywords))
    if not isinstance(own, Frame) and name in ("sum", "prod", "mean", "min", "max", "amin", "amax", "any", "all"):
        return function(*args, **keywords)
    if isinstance(own, Frame) or name not in ("std", "var", "argmin", "argmax"):
        functions.refuse("NumPy hands this over to pandas, whose method is not compiled", "Use .values")
    values = own.values  # pandas passes over NaNs
    if name in ("std", "var"):
        return function(values[values == values], *args[1:], **keywords)
    return np.flatnonzero(values == values)[function(values[values == values], *args[1:], **keywords)]
