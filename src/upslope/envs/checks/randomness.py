"""Finding the random generators that an environment may draw from, other than the one that `reset` seeds."""

from __future__ import annotations

import dis
import functools
import itertools
import random
import types
from typing import Any

import gymnasium
import numpy as np

from upslope.envs.checks import reachable_state
from upslope.spaces.tree import leaves

ADVICE = "Call super().reset(seed=seed) in reset, and draw from self.np_random."

_NUMPY_DRAWS = {name for name in dir(np.random.RandomState) if name[0] != "_"}
_PYTHON_DRAWS = {name for name in dir(random.Random) if name[0] != "_"}
_TORCH_DRAWS = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "normal", "bernoulli"}
_TORCH_DRAWS |= {"multinomial", "poisson", "distributions", "manual_seed"}
_NUMPYS, _PYTHONS = np.random.mtrand._rand, random.random.__self__  # type: ignore[attr-defined]


def named_in_code(env: Any) -> set[str]:
    """The global generators that its code names, even on a line that seldom runs."""
    found = set()
    for function in reachable_state.functions(env):
        outer = dict(reachable_state.named_by(function))
        for code in reachable_state.codes(function.__code__):
            if "rvs" in code.co_names:  # SciPy's distributions
                found.add("np.random")
            modules = {name: thing for name, thing in outer.items() if type(thing) is types.ModuleType}
            modules |= {"random": random} if "random" in code.co_varnames else {}  # imported inside the function
            if modules and not (_NUMPY_DRAWS | _PYTHON_DRAWS | _TORCH_DRAWS).isdisjoint(code.co_names):
                found |= _draws_through(code, modules)
        owners = [getattr(thing, "__self__", None) for thing in outer.values() if callable(thing)]
        found |= {name for name, one in (("np.random", _NUMPYS), ("random", _PYTHONS)) if any(x is one for x in owners)}
    return found


def _draws_through(code: types.CodeType, modules: dict[str, Any]) -> set[str]:
    found, module = set(), None
    for step in dis.get_instructions(code):
        name = step.argval if isinstance(step.argval, str) else ""
        if step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            module = modules.get(name)
            continue
        if module is np.random and name in _NUMPY_DRAWS:
            found.add("np.random")
        elif module is random and name in _PYTHON_DRAWS:
            found.add("random")
        elif getattr(module, "__name__", None) == "torch" and name in _TORCH_DRAWS:
            found.add("torch")
        module = np.random if module is np and name == "random" else None
    return found


def _codes(env: Any) -> list[types.CodeType]:
    return [code for each in reachable_state.functions(env) for code in reachable_state.codes(each.__code__)]


@functools.lru_cache(4096)
def _may_draw_from_a_space(code: types.CodeType) -> bool:
    """By `sample`, or through an `np_random` that is not the environment's own."""
    pairs = itertools.pairwise(dis.get_instructions(code) if "np_random" in code.co_names else ())
    return "sample" in code.co_names or any(now.argval == "np_random" and of.argval != "self" for of, now in pairs)


def wake(env: Any) -> None:
    """Gymnasium makes an environment's generator, and a space's, only on first use."""
    _ = isinstance(env, gymnasium.Env) and env.unwrapped.np_random
    if any("sample" in code.co_names for code in _codes(env)):
        for _, thing in list(reachable_state.walk(env)):
            for leaf in leaves(thing) if issubclass(type(thing), gymnasium.Space) else ():
                _ = leaf.space.np_random


def held_by(env: Any) -> dict[str, Any]:
    """The generator objects that it can reach, by name."""
    things = list(reachable_state.walk(env))
    found = {name: x for name, x in things if issubclass(type(x), reachable_state.GENERATORS)}
    # A space has one once anyone has sampled it. If copies share the space, swapping that would slow every step.
    of_spaces = {id(vars(x).get("_np_random")) for _, x in things if issubclass(type(x), gymnasium.Space)}
    if not (of_spaces.isdisjoint(map(id, found.values())) or any(map(_may_draw_from_a_space, _codes(env)))):
        found = {name: x for name, x in found.items() if id(x) not in of_spaces or not name.endswith(".np_random")}
    return {
        name: x
        for name, x in found.items()
        if not (x is _NUMPYS or x is _PYTHONS or isinstance(x, random.SystemRandom))
    }


def is_unseeded(generator: Any) -> bool:
    """Whether a NumPy generator started from the system's entropy, which has 128 bits."""
    seeds = getattr(getattr(generator, "_bit_generator", None), "seed_seq", None)
    return isinstance(entropy := getattr(seeds, "entropy", None), int) and entropy.bit_length() > 96
