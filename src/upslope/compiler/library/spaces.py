"""The `contains` and `sample` of Gymnasium's spaces."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from upslope.compiler.registry import methods_of
from upslope.compiler.translate import functions


@methods_of(spaces.Discrete)
class Discrete:
    def contains(self: Any, x: Any) -> Any:
        return isinstance(x, (int, np.integer)) and bool(self.start <= x < self.start + self.n)

    __contains__ = contains

    def sample(self: Any) -> Any:
        return self.start + self.np_random.integers(self.n, dtype=self.dtype)


@methods_of(spaces.MultiDiscrete)
class MultiDiscrete:
    def contains(self: Any, x: Any) -> Any:
        x = np.asarray(x)
        return x.shape == self.shape and bool(np.all((self.start <= x) & (x < self.start + self.nvec)))

    def sample(self: Any) -> Any:
        return (self.np_random.random(self.shape) * self.nvec).astype(self.dtype) + self.start


@methods_of(spaces.Box)
class Box:
    def contains(self: Any, x: Any) -> Any:
        x = x if isinstance(x, np.ndarray) else np.asarray(x, self.dtype)
        fits = np.can_cast(x.dtype, self.dtype) and x.shape == self.shape
        return fits and bool(np.all((x >= self.low) & (x <= self.high)))

    def sample(self: Any) -> Any:
        if not (self.bounded_below.all() and self.bounded_above.all()):
            functions.refuse("sampling a Box without bounds is not compiled", "Draw from self.np_random")
        if self.dtype.kind == "f":
            return self.np_random.uniform(self.low, self.high).astype(self.dtype)
        return np.floor(self.np_random.uniform(self.low, self.high.astype(int) + 1)).astype(self.dtype)
