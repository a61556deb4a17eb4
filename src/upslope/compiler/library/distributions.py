"""The `rvs` of SciPy's common distributions, with SciPy's own draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library.generators import need
from upslope.compiler.object_graph import package
from upslope.compiler.registry import folded, methods_of
from upslope.compiler.translate import functions


def _is_whole(x: Any) -> Any:
    return np.equal(x, np.round(x))


def _integers(source: Any, size: Any, low: Any, high: Any) -> Any:
    if not (functions.is_number(low) and functions.is_number(high)):
        functions.refuse("randint with arrays of bounds is not compiled", "Use a Generator's integers")
    return (source.integers if isinstance(source, np.random.Generator) else source.randint)(low, high, size)


# For each, a test that names its shapes and says if they are in range; and its draw from a generator, of some size.
_CONTINUOUS: dict[str, Any] = {
    "norm": (lambda: True, lambda source, size: source.standard_normal(size)),
    "uniform": (lambda: True, lambda source, size: source.uniform(0.0, 1.0, size)),
    "expon": (lambda: True, lambda source, size: source.standard_exponential(size)),
    "laplace": (lambda: True, lambda source, size: source.laplace(0.0, 1.0, size)),
    "logistic": (lambda: True, lambda source, size: source.logistic(0.0, 1.0, size)),
    "gamma": (lambda a: a > 0, lambda source, size, a: source.standard_gamma(a, size)),
    "beta": (lambda a, b: (a > 0) & (b > 0), lambda source, size, a, b: source.beta(a, b, size)),
    "chi2": (lambda df: df > 0, lambda source, size, df: source.chisquare(df, size)),
    "t": (lambda df: df > 0, lambda source, size, df: source.standard_t(df, size)),
    "lognorm": (lambda s: s > 0, lambda source, size, s: np.exp(s * np.asarray(source.standard_normal(size)))),
    "triang": (lambda c: (c >= 0) & (c <= 1), lambda source, size, c: source.triangular(0, c, 1, size)),
    "pareto": (lambda b: b > 0, lambda source, size, b: np.power(np.subtract(1, source.random(size)), -1.0 / b)),
    "weibull_min": (lambda c: c > 0, lambda source, size, c: np.power(-np.log1p(-source.random(size)), 1.0 / c)),
}
_DISCRETE: dict[str, Any] = {
    "poisson": (lambda mu: mu >= 0, lambda source, size, mu: source.poisson(mu, size)),
    "bernoulli": (lambda p: (p >= 0) & (p <= 1), lambda source, size, p: source.binomial(1, p, size)),
    "binom": (lambda n, p: _is_whole(n), lambda source, size, n, p: source.binomial(n, p, size)),
    "nbinom": (lambda n, p: n > 0, lambda source, size, n, p: source.negative_binomial(n, p, size)),
    "geom": (lambda p: p > 0, lambda source, size, p: source.geometric(p, size)),
    "randint": (lambda low, high: _is_whole(low) & _is_whole(high), _integers),
}


@folded(costs.free)
def _described(cls: Any) -> Any:
    """A distribution's test and draw, and the names of its arguments in order. None if it is not known."""
    name = cls.__name__.removesuffix("_gen") if package(cls) == "scipy" else None
    if not (found := _CONTINUOUS.get(name) or _DISCRETE.get(name)):  # type: ignore[arg-type]
        return None
    shapes = found[0].__code__.co_varnames[: found[0].__code__.co_argcount]
    return *found, shapes, (*shapes, "loc", *(("scale",) if name in _CONTINUOUS else ()), "size")


def _source(distribution: Any, random_state: Any) -> Any:
    if random_state is None:
        return distribution._random_state
    if random_state is np.random:
        return np.random.mtrand._rand
    return np.random.RandomState(random_state) if functions.is_number(random_state) else random_state


@methods_of("scipy.rv_continuous", "scipy.rv_discrete")
class Distribution:
    def rvs(self: Any, *args: Any, random_state: Any = None, **named: Any) -> Any:
        if _described(type(self)) is None:
            functions.refuse("drawing from this distribution is not compiled", "Draw from self.np_random")
        valid, draw, shapes, names = _described(type(self))
        if len(args) > len(names) or any(key not in names[len(args) :] for key in named):
            raise TypeError("the distribution takes other arguments")
        if any(key not in named for key in shapes[len(args) :]):
            raise TypeError("the distribution needs all of its shapes")

        def argument(name: Any, default: Any = None) -> Any:
            return args[names.index(name)] if name in names[: len(args)] else named.get(name, default)

        given, size = tuple([np.asarray(argument(name)) for name in shapes]), argument("size")
        loc, scale = np.asarray(argument("loc", 0)), np.asarray(argument("scale", 1))
        need(np.all(valid(*given)) and np.all(scale >= 0))
        if size is None:
            size = np.shape(sum(given, loc + scale))
        size = None if isinstance(size, tuple) and len(size) == 0 else size
        if "scale" not in names:
            values = draw(_source(self, random_state), size, *given) + loc
            return int(values) if size is None else values.astype(np.int64)
        if np.all(scale == 0):
            return loc * (np.float64(1) if size is None else np.ones(size))
        return draw(_source(self, random_state), size, *given) * scale + loc


@methods_of("scipy.rv_frozen")
class Frozen:
    def rvs(self: Any, size: Any = None, random_state: Any = None) -> Any:
        return self.dist.rvs(*self.args, **self.kwds, size=size, random_state=random_state)
