"""`np.random` and `random`, whose draws come from a Mersenne Twister (Matsumoto and Nishimura, 1998).

Each compiled environment has its own. The state is NumPy's: 624 words, then the position in them.
"""

from __future__ import annotations

import itertools
import math
import random
from typing import Any

import numpy as np

from upslope.compiler.library import builtins, legacy_binomial
from upslope.compiler.library.generators import Source, many, need, seeded
from upslope.compiler.registry import replaces, stands_for
from upslope.compiler.translate import draws

_WORDS = 624


def _multinomial_always_draws() -> bool:
    """From NumPy 2.5 on, it spends a draw even on a share that must be zero."""
    tried = np.random.RandomState(0)
    tried.multinomial(1, [0, 1])
    return tried.random() != np.random.RandomState(0).random()


_MULTINOMIAL_ALWAYS_DRAWS = _multinomial_always_draws()


def _start(words: Any, seed: Any) -> Any:
    x = np.uint32(seed)
    for index in range(_WORDS):
        words[index] = x
        x = (x ^ x >> 30) * 1812433253 + (index + 1)
    words[_WORDS] = _WORDS


@stands_for(np.random.RandomState)
class RandomState(Source):
    MASKED = 1

    def __init__(self, seed: Any = None) -> None:
        self.words = np.zeros(_WORDS + 1, np.uint32)
        self.seed(seed)

    @staticmethod
    def of(original: Any) -> Any:
        state = original.get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            return None
        own = object.__new__(RandomState)
        own.words = np.append(state["state"]["key"], np.uint32(state["state"]["pos"]))
        own.spare = state["gauss"] if state["has_gauss"] else math.nan
        return own

    def seed(self, seed: Any = None) -> Any:
        need(0 <= seeded(seed) < 2**32)
        _start(self.words, seed)
        self.spare = math.nan

    reseed = seed

    def random(self, size: Any = None) -> Any:
        return many(self.double, size)

    random_sample = random

    def rand(self, *shape: Any) -> Any:
        return many(self.double, shape)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype if dtype is int else np.dtype(dtype).type, False)

    def _distinct(self, count: Any, wanted: Any) -> Any:
        return self.permutation(count)[:wanted]

    def _gauss(self) -> Any:
        """Marsaglia's polar method, which gives two at a time."""
        kept, self.spare = self.spare, math.nan
        while kept != kept:
            x, y = 2 * self.double() - 1, 2 * self.double() - 1
            square = x * x + y * y
            if 0 < square < 1:
                factor = math.sqrt(-2 * math.log(square) / square)
                kept, self.spare = factor * y, factor * x
        return kept

    def _exponential(self) -> Any:
        return -math.log(1 - self.double())

    def _gamma(self, shape: Any) -> Any:
        """Rejection from an exponential below a shape of 1, and Marsaglia and Tsang's method above."""
        need(shape >= 0)
        if shape == 0 or shape == 1:
            return self._exponential() if shape else 0.0
        while shape < 1:
            u, v = self.double(), self._exponential()
            y = 0.0 if u <= 1 - shape else -math.log((1 - u) / shape)
            x = (u if u <= 1 - shape else 1 - shape + shape * y) ** (1 / shape)
            if x <= v + y:
                return x
        b = shape - 1 / 3
        while True:
            x = self._gauss()
            v = 1 + 1 / math.sqrt(9 * b) * x
            if v > 0:
                v, u = v * v * v, self.double()
                if u < 1 - 0.0331 * (x * x) * (x * x) or math.log(u) < 0.5 * x * x + b * (1 - v + math.log(v)):
                    return b * v

    def _beta(self, a: Any, b: Any) -> Any:
        need(a > 0 and b > 0)
        while a <= 1 and b <= 1:  # Johnk's method
            x, y = self.double() ** (1 / a), self.double() ** (1 / b)
            if 0 < x + y <= 1:
                return x / (x + y)
        x = self._gamma(a)
        return x / (x + self._gamma(b))

    def standard_normal(self, size: Any = None) -> Any:
        return many(self._gauss, size)

    def randn(self, *shape: Any) -> Any:
        return many(self._gauss, shape)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        need(not np.any(np.less(scale, 0)))
        return many(lambda mean, spread: float(mean) + float(spread) * self._gauss(), size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return many(lambda a, b: math.exp(self.normal(a, b)), size, mean, sigma)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return many(lambda own: float(own) * self._exponential(), size, scale)

    def weibull(self, a: Any, size: Any = None) -> Any:
        return many(lambda own: self._exponential() ** (1 / float(own)), size, a)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return many(lambda a, b: float(b) * self._gamma(float(a)), size, shape, scale)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self.gamma(shape, 1.0, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return many(lambda x, y: self._beta(float(x), float(y)), size, a, b)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def one(count: Any, chance: Any) -> Any:
            need(count >= 0 and 0 <= chance <= 1)
            return legacy_binomial.draw(self, int(count), float(chance))

        return many(one, size, n, p)

    def _share(self, n: Any, p: Any) -> Any:
        return self.binomial(n, p) if _MULTINOMIAL_ALWAYS_DRAWS or (n and p) else 0

    def standard_exponential(self, size: Any = None) -> Any:
        return many(self._exponential, size)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        need(np.all(np.greater(df, 0)))
        return many(lambda own: 2 * self._gamma(float(own) / 2), size, df)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        def one(own: Any) -> Any:
            need(own > 0)
            return math.sqrt(own / 2) * self._gauss() / math.sqrt(self._gamma(own / 2))

        return many(lambda own: one(float(own)), size, df)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def one(count: Any, chance: Any) -> Any:
            need(count > 0 and 0 < chance <= 1)
            return self.poisson((1 - float(chance)) / float(chance) * self._gamma(float(count)))

        return many(one, size, n, p)

    def geometric(self, p: Any, size: Any = None) -> Any:
        def one(chance: Any) -> Any:
            need(0 < chance <= 1)
            if chance >= 1 / 3:
                return draws.draw(self.words, "geometric_search", "if", chance)
            return math.ceil(math.log1p(-self.double()) / math.log(1 - float(chance)))

        return many(one, size, p)


replaces(np.random.RandomState)(RandomState)


@replaces(np.random.seed)
def _seed(seed: Any = None) -> Any:
    np.random.mtrand._rand.seed(seed)


@stands_for(random.Random)
class Random:
    """The methods that are plain Python in the standard library are translated from there."""

    def __init__(self, x: Any = None) -> None:
        self.words = np.zeros(_WORDS + 1, np.uint32)
        self.seed(x)

    @staticmethod
    def of(original: Any) -> Any:
        own = object.__new__(Random)
        _, words, own.gauss_next = original.getstate()
        own.words = np.array(words, np.uint32)
        return own

    def seed(self, a: Any = None) -> Any:
        """The authors' init_by_array, with the seed's 32-bit words as the key."""
        seed, words, place = abs(seeded(a)), self.words, 1
        _start(words, 19650218)
        for turn in range(2 * _WORDS - 1):
            x, part = words[place - 1] ^ words[place - 1] >> 30, turn % 2 if seed >> 32 else 0
            if turn < _WORDS:
                words[place] = (words[place] ^ x * 1664525) + (int(seed) >> 32 * part & 0xFFFFFFFF) + part
            else:
                words[place] = (words[place] ^ x * 1566083941) - place
            place += 1
            if place == _WORDS:
                words[0], place = words[_WORDS - 1], 1
        words[0] = 2**31
        self.gauss_next = None

    def reseed(self, seed: Any) -> Any:
        _start(self.words, seed)
        self.gauss_next = None

    def random(self) -> Any:
        return draws.raw(self.words, "double")

    def getrandbits(self, k: Any) -> Any:
        low = draws.raw(self.words, "32")
        return low >> 32 - k if k <= 32 else low | draws.raw(self.words, "32") >> 64 - k << 32

    def _randbelow(self, n: Any) -> Any:
        while True:
            if (value := self.getrandbits(int(n).bit_length())) < n:
                return value

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        options = range(int(start)) if stop is None else range(int(start), int(stop), step)
        if not len(options):
            raise ValueError("the range to draw from is empty")
        return options.start + options.step * self._randbelow(len(options))

    def randint(self, a: Any, b: Any) -> Any:
        return self.randrange(a, b + 1)

    def choices(self, population: Any, weights: Any = None, *, k: Any = 1) -> Any:
        count = len(population)
        if weights is None:
            return [population[int(self.random() * count)] for _ in range(k)]
        running = list(itertools.accumulate(weights))
        need(len(running) == count and running[-1] > 0)
        return [
            population[builtins.bisection(running, self.random() * (running[-1] + 0.0), 0, count - 1, True)]
            for _ in range(k)
        ]

    def sample(self, population: Any, k: Any) -> Any:
        """Python draws from a shrinking pool, unless the population is so large that it redraws repeats instead."""
        count = len(population)
        chosen: Any = []
        need(0 <= k <= count)
        pooled = count <= 21 + (4 ** math.ceil(math.log(3 * k, 4)) if k > 5 else 0)
        pool = list(range(count if pooled else 0))
        while len(chosen) < k:
            index = self._randbelow(count - len(chosen) if pooled else count)
            if pooled:
                chosen.append(pool[index])
                pool[index] = pool[count - len(chosen)]
            elif index not in chosen:
                chosen.append(index)
        return [population[index] for index in chosen]


_INHERITED = "betavariate choice expovariate gammavariate gauss lognormvariate normalvariate paretovariate shuffle"
for _name in f"{_INHERITED} triangular uniform weibullvariate".split():
    setattr(Random, _name, getattr(random.Random, _name))
replaces(random.Random)(Random)
