"""NumPy's Generator, which gives the very draws that it does in Python."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gymnasium import error
from gymnasium.utils import seeding

from upslope.compiler import costs
from upslope.compiler.library import primitives, seed_sequence
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import described, folded, replaces, stands_for
from upslope.compiler.translate import broadcasting, draws, functions


def many(one: Any, size: Any, *parameters: Any) -> Any:
    """A draw for each element of `size`, or of the parameters broadcast together."""
    if size is None or (isinstance(size, tuple) and len(size) == 0):
        return broadcasting.apply(one, *parameters) if len(parameters) else one()
    return broadcasting.apply(lambda _, *own: one(*own), np.empty(size, bool), *parameters)


def need(condition: Any) -> Any:
    if not condition:
        raise ValueError("a parameter of the distribution is out of range")


def _distribution(name: str, signature: str, valid: Any, *defaults: Any) -> Any:
    """A method that takes up to three parameters, then a size. `valid` names them, and says if they are in range."""
    names = valid.__code__.co_varnames[: valid.__code__.co_argcount]
    fallback = dict(zip(names, defaults, strict=False))
    count = len(names)

    def method(self: Any, *args: Any, **named: Any) -> Any:
        def one(*own: Any) -> Any:
            need(valid(*own))
            return draws.draw(self.words, name, signature, *own)

        if any(key != "size" and key not in names for key in named) or len(args) > count + 1:
            functions.refuse("this argument of the distribution is not compiled", "Leave it out, and use astype")
        given = [named[key] if key in named else fallback[key] for key in names[len(args) :]]
        return many(one, args[count] if len(args) > count else named.get("size"), *args[:count], *given)

    return method


@folded(costs.factorised)
def _factor(cov: Any, legacy: Any) -> Any:
    u, s, vh = np.linalg.svd(np.array(cov, float))
    return np.sqrt(s)[:, None] * (vh if legacy else u.T)


@described("an array of strings or objects", "Write list(...) around it")
class Drawn(NamedTuple):
    """What `choice` gives of things that are not numbers. An array's operators are not a list's."""

    things: Any

    def __iter__(self) -> Any:
        return self.things

    def __len__(self) -> Any:
        return len(self.things)

    def __contains__(self, thing: Any) -> Any:
        return thing in self.things

    def __getitem__(self, key: Any) -> Any:
        return Drawn(self.things[key]) if isinstance(key, slice) else self.things[key]

    def tolist(self) -> Any:
        return list(self.things)


class Source:
    """What Generator and RandomState do alike."""

    words: Any
    MASKED = 0  # whether integers are drawn by masking rather than by Lemire's method

    def double(self) -> Any:
        return draws.raw(self.words, "double")

    def between(self, low: Any, high: Any) -> Any:
        """An integer from `low` to `high`, both included."""
        if high < low:
            raise ValueError("low must be less than high")
        span = int(high) - int(low)
        mask = (1 << span.bit_length()) - 1 if self.MASKED else 0
        return draws.draw(self.words, "bounded_uint64", "iiiii", int(low), span, mask, self.MASKED)

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
        if high is None:
            low, high = 0, low
        if np.dtype(dtype).itemsize < 4:
            return self._short_integers(low, high - (not endpoint), size, dtype)
        return many(lambda a, b: dtype(self.between(int(a), int(b) - (not endpoint))), size, low, high)

    def _short_integers(self, low: Any, high: Any, size: Any, dtype: Any) -> Any:
        """Those of one call are cut from shared 32-bit draws."""
        if np.dtype(dtype).kind == "b" or not (functions.is_number(low) and functions.is_number(high)):
            functions.refuse("this way of drawing small integers is not compiled", "Draw plain ones, then use astype")
        need(np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max)
        bits, span, held = 8 * np.dtype(dtype).itemsize, int(high) - int(low), np.ones(1, int)

        def one() -> Any:
            while span:
                if held[0] == 1:  # this bit marks where the draw ends
                    held[0] = draws.raw(self.words, "32") | 1 << 32
                part, held[0] = int(held[0]) % (1 << bits), held[0] >> bits
                if self.MASKED:
                    if part % (1 << span.bit_length()) <= span:
                        return part % (1 << span.bit_length())
                elif part * (span + 1) % (1 << bits) >= (1 << bits) % (span + 1):
                    return part * (span + 1) >> bits
            return 0

        return many(lambda: dtype(int(low) + one()), size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if not self.MASKED:  # a RandomState takes its ends in either order
            need(
                not (
                    high < low if functions.is_number(low) and functions.is_number(high) else np.any(np.less(high, low))
                )
            )
        return many(lambda a, b: float(a) + (float(b) - float(a)) * self.double(), size, low, high)

    def shuffle(self, x: Any) -> Any:
        for index in range(len(x) - 1, 0, -1):
            other = draws.draw(self.words, "interval", "ii", index)
            if isinstance(x, np.ndarray):
                x[index], x[other] = x[other].copy(), x[index].copy()
            else:
                x[index], x[other] = x[other], x[index]

    def permutation(self, x: Any) -> Any:
        out = np.arange(x) if functions.is_number(x) else np.array(x)
        self.shuffle(out)
        return out

    def choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        a = np.asarray(a) if hasattr(a, "to_numpy") else a  # a Series is drawn from by position
        count = a if functions.is_number(a) else len(a)
        if count <= 0:
            raise ValueError("there is nothing to choose from")
        if p is not None:
            single = isinstance(p, np.ndarray) and p.dtype == np.float32
            p = np.array(p, float)
            if len(p) != count or p.min() < 0 or not abs(p.sum() - 1) <= (2**-11.5 if single else 2**-26):
                raise ValueError("p must hold a probability for each choice, and sum to 1")
        if replace:
            index = self._integers(count, None, size, int, False) if p is None else self._weighted(p, size)
        else:
            wanted = 1 if size is None else int(np.prod(size))
            if wanted > count:
                raise ValueError("the sample is larger than the population")
            found = self._distinct(count, wanted) if p is None else self._distinct_weighted(p, wanted)
            index = int(found[0]) if size is None else found.reshape(size)
        if functions.is_number(a):
            return index
        if isinstance(a, np.ndarray) or functions.is_number(a[0]) or isinstance(a[0], (list, tuple, np.ndarray)):
            return np.asarray(a)[index]
        if primitives.mixes_names_and_numbers(a):
            functions.refuse("NumPy would turn these numbers into strings", "Draw an index into the list")
        return a[index] if size is None else Drawn([a[one] for one in index])

    def _weighted(self, p: Any, size: Any) -> Any:
        running = np.cumsum(p)
        running /= running[-1]
        return many(lambda: int(np.searchsorted(running, self.double(), "right")), size)

    def _distinct_weighted(self, p: Any, wanted: Any) -> Any:
        if np.count_nonzero(p) < wanted:
            raise ValueError("too few choices have any probability")
        found: Any = []
        while len(found) < wanted:
            for index in self._weighted(p, wanted - len(found)):
                if index not in found:
                    found.append(index)
                p[index] = 0
        return np.array(found, int)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def one(count: Any, chance: Any) -> Any:
            need(count >= 0 and 0 <= chance <= 1)
            return draws.draw(self.words, "binomial", "ifis", chance, int(count))

        return many(one, size, n, p)

    def multinomial(self, n: Any, pvals: Any) -> Any:
        out, left, chances = np.zeros(len(pvals), int), 1.0, np.asarray(pvals, float)
        need(n >= 0 and np.all((chances >= 0) & (chances <= 1)) and chances[:-1].sum() <= 1 + 1e-12)
        for index in range(len(out) - 1):
            out[index] = self._share(n, min(float(chances[index]) / left, 1.0))
            n, left = n - out[index], left - float(chances[index])
            if n <= 0:
                break
        out[-1] = n
        return out

    def _share(self, n: Any, p: Any) -> Any:
        return self.binomial(n, p)

    def dirichlet(self: Any, alpha: Any) -> Any:
        if np.max(alpha) < 0.1:
            raise LimitError("a Dirichlet draw with every alpha below 0.1 is not compiled")
        gammas = self.standard_gamma(np.asarray(alpha, float))
        return gammas * (1 / sum(gammas))

    def multivariate_normal(self: Any, mean: Any, cov: Any, size: Any = None) -> Any:
        if not functions.is_constant(cov):
            functions.refuse("a covariance that changes is not compiled", "Multiply standard normals by its factor")
        shape = (len(mean),) if size is None else (size, len(mean))
        return self.standard_normal(shape) @ _factor(cov, self.MASKED) + np.asarray(mean)

    poisson = _distribution("poisson", "if", lambda lam: 0 <= lam < 9e18, 1.0)
    laplace = _distribution("laplace", "fff", lambda loc, scale: scale >= 0, 0.0, 1.0)
    gumbel = _distribution("gumbel", "fff", lambda loc, scale: scale >= 0, 0.0, 1.0)
    logistic = _distribution("logistic", "fff", lambda loc, scale: scale >= 0, 0.0, 1.0)
    triangular = _distribution("triangular", "ffff", lambda left, mode, right: left <= mode <= right and left < right)


@stands_for(np.random.Generator)
class Generator(Source):
    def __init__(self, seed: Any) -> None:
        self.words = np.zeros(6, np.int64)
        self.reseed(seed)

    @staticmethod
    def of(original: Any) -> Any:
        state = original.bit_generator.state
        if state["bit_generator"] != "PCG64":
            return None
        halves = [half for wide in state["state"].values() for half in divmod(wide, 2**64)[::-1]]
        own = object.__new__(Generator)
        own.words = np.array([*halves, state["has_uint32"], state["uinteger"]], np.uint64).view(np.int64)
        return own

    def reseed(self, seed: Any) -> Any:
        """PCG64's own seeding, from a SeedSequence or what one would take."""
        halves = seed_sequence.words(seed, 8).astype(np.int64)
        wide = [halves[place] | halves[place + 1] << 32 for place in (0, 2, 4, 6)]
        words = self.words
        words[2], words[3] = wide[3] << 1 | 1, wide[2] << 1 | (wide[3] < 0)
        words[0] = words[2] + wide[1]
        words[1] = words[3] + wide[0] + (words[0] ^ _SIGN < wide[1] ^ _SIGN)  # with the carry
        words[4] = words[5] = 0
        draws.raw(words, "64")

    def random(self, size: Any = None, dtype: Any = float) -> Any:
        if np.dtype(dtype) == np.float32:
            return many(lambda: np.float32((draws.raw(self.words, "32") >> 8) / 2**24), size)
        return many(self.double, size)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
    ) -> Any:
        return self._integers(low, high, size, dtype if dtype is int else np.dtype(dtype).type, endpoint)

    def _distinct(self, count: Any, wanted: Any) -> Any:
        """Floyd's algorithm and a shuffle; or, for much of a large population, the tail of a shuffle."""
        if count > 10_000 and wanted > count // 50:
            found, first = np.arange(count), max(count - wanted, 1)
        else:
            found, first = np.zeros(wanted, int), 1
            for place in range(wanted):
                value = self.between(0, count - wanted + place)
                found[place] = count - wanted + place if value in found[:place] else value
        for index in range(len(found) - 1, first - 1, -1):
            other = self.between(0, index)
            found[index], found[other] = found[other], found[index]
        return found[len(found) - wanted :]

    standard_normal = _distribution("standard_normal", "f", lambda: True)
    standard_exponential = _distribution("standard_exponential", "f", lambda: True)
    standard_cauchy = _distribution("standard_cauchy", "f", lambda: True)
    standard_gamma = _distribution("standard_gamma", "ff", lambda shape: shape >= 0)
    standard_t = _distribution("standard_t", "ff", lambda df: df > 0)
    normal = _distribution("normal", "fff", lambda loc, scale: not scale < 0, 0.0, 1.0)
    lognormal = _distribution("lognormal", "fff", lambda mean, sigma: sigma >= 0, 0.0, 1.0)
    exponential = _distribution("exponential", "ff", lambda scale: scale >= 0, 1.0)
    rayleigh = _distribution("rayleigh", "ff", lambda scale: scale >= 0, 1.0)
    gamma = _distribution("gamma", "fff", lambda shape, scale: shape >= 0 and scale >= 0, None, 1.0)
    beta = _distribution("beta", "fff", lambda a, b: a > 0 and b > 0)
    chisquare = _distribution("chisquare", "ff", lambda df: df > 0)
    weibull = _distribution("weibull", "ff", lambda a: a >= 0)
    pareto = _distribution("pareto", "ff", lambda a: a > 0)
    vonmises = _distribution("vonmises", "fff", lambda mu, kappa: kappa >= 0)
    wald = _distribution("wald", "fff", lambda mean, scale: mean > 0 and scale > 0)
    geometric = _distribution("geometric", "if", lambda p: 0 < p <= 1)
    zipf = _distribution("zipf", "if", lambda a: a > 1)
    negative_binomial = _distribution("negative_binomial", "iff", lambda n, p: n > 0 and 0 < p <= 1)


_SIGN = -(2**63)


def seeded(seed: Any) -> Any:
    if not functions.is_number(seed):
        functions.refuse(
            "this seeds a generator from the system, or from what is no integer", "Draw from self.np_random"
        )
    return seed


@replaces(np.random.default_rng, np.random.Generator, np.random.PCG64)
def _default_rng(seed: Any = None) -> Any:
    return seed if isinstance(seed, np.random.Generator) else Generator(seed)


@replaces(seeding.np_random)
def _np_random(seed: Any = None) -> Any:
    if not (isinstance(seeded(seed), int) and seed >= 0):
        raise error.Error("a seed must be a Python integer, and not negative")
    return Generator(seed), seed
