"""Gymnasium's spaces. A method that is taken from Gymnasium is translated from its source."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding

from upslope.compiler.library import primitives
from upslope.compiler.registry import methods_of
from upslope.compiler.translate import functions


@methods_of(spaces.Space)
class Space:
    def seed(self: Any, seed: Any = None) -> Any:
        primitives.set_generator(self, seeding.np_random(seed)[0])
        return seed

    def __contains__(self: Any, x: Any) -> Any:
        return self.contains(x)


def _seed_parts(space: Any, parts: Any, seed: Any) -> Any:
    if not functions.is_number(seed):
        functions.refuse("seeding a nested space is compiled only for one integer", "Pass one")
    Space.seed(space, seed)
    seeds = space.np_random.integers(2**31 - 1, size=len(parts))
    return [part.seed(int(seeds[index])) for index, part in enumerate(parts)]


@methods_of(spaces.Tuple)
class Tuple:
    sample, __getitem__, __len__ = spaces.Tuple.sample, spaces.Tuple.__getitem__, spaces.Tuple.__len__

    def seed(self: Any, seed: Any = None) -> Any:
        return tuple(_seed_parts(self, self.spaces, seed))

    def contains(self: Any, x: Any) -> Any:
        if not (isinstance(x, (tuple, list, np.ndarray)) and len(x) == len(self.spaces)):
            return False
        return all(part.contains(x[index]) for index, part in enumerate(self.spaces))


@methods_of(spaces.Dict)
class Dict:
    sample, __getitem__, __len__ = spaces.Dict.sample, spaces.Dict.__getitem__, spaces.Dict.__len__

    def seed(self: Any, seed: Any = None) -> Any:
        seeds = _seed_parts(self, tuple(self.spaces.values()), seed)
        return {key: seeds[index] for index, key in enumerate(self.spaces)}

    def contains(self: Any, x: Any) -> Any:
        if not (isinstance(x, dict) and len(x) == len(self.spaces)):
            return False
        return all(key in x and part.contains(x[key]) for key, part in self.spaces.items())


@methods_of(spaces.Discrete)
class Discrete:
    def contains(self: Any, x: Any) -> Any:
        if not functions.is_number(x):
            return False
        whole = isinstance(x, int) or (isinstance(x, np.integer) and np.can_cast(x.dtype, self.dtype))
        return whole and int(self.start) <= int(x) < int(self.start) + int(self.n)

    def sample(self: Any, mask: Any = None) -> Any:
        if mask is None:
            return self.start + self.np_random.integers(self.n, dtype=self.dtype)
        assert isinstance(mask, np.ndarray)
        assert mask.dtype == np.int8
        assert mask.shape == (self.n,)
        assert np.all((mask == 0) | (mask == 1))
        return self.start + self.dtype.type(self.np_random.choice(np.flatnonzero(mask)) if mask.any() else 0)


@methods_of(spaces.MultiDiscrete)
class MultiDiscrete:
    def contains(self: Any, x: Any) -> Any:
        x = np.asarray(x) if isinstance(x, (list, tuple)) else x
        fits = isinstance(x, np.ndarray) and np.can_cast(x.dtype, self.dtype) and x.shape == self.shape
        return fits and bool(np.all((self.start <= x) & (x <= self.start + (self.nvec - 1))))

    def sample(self: Any) -> Any:
        return (self.np_random.random(self.shape) * self.nvec).astype(self.dtype) + self.start


@methods_of(spaces.MultiBinary)
class MultiBinary:
    sample = spaces.MultiBinary.sample

    def contains(self: Any, x: Any) -> Any:
        x = np.asarray(x) if isinstance(x, (list, tuple)) else x
        return isinstance(x, np.ndarray) and x.shape == self.shape and bool(np.all((x == 0) | (x == 1)))


@methods_of(spaces.Box)
class Box:
    def contains(self: Any, x: Any) -> Any:
        x = x if isinstance(x, np.ndarray) else np.asarray(x, self.dtype)
        fits = np.can_cast(x.dtype, self.dtype) and x.shape == self.shape
        return fits and bool(np.all((x >= self.low) & (x <= self.high)))

    def sample(self: Any) -> Any:
        if not (self.bounded_below.all() and self.bounded_above.all()):
            return spaces.Box.sample(self)
        if self.dtype.kind == "f":
            return self.np_random.uniform(self.low, self.high).astype(self.dtype)
        return np.floor(self.np_random.uniform(self.low, self.high.astype(int) + 1)).astype(self.dtype)
