"""Step bodies made at random: each gives Python's numbers, raises what Python raises, or is refused with its line."""

import random

import pytest
from bodies import assert_alike, made, played, written

from upslope import RunError, UsageError
from upslope.envs.adapters.python import PythonEnvs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMBERS = "x n t self.a self.b y action[2] v[0] self.q[1] self.k[0] self.gain 0 1 -2 3 0.1 2.5 True".split()  # noqa: SIM905
FORMS = [
    *(f"({{}} {op} {{}})" for op in ("+", "+", "-", "-", "*", "<", ">=", "==", "and", "or")),
    *(f"({{}} {op} ({{}} or 2))" for op in ("/", "//", "%")),
    *("(-{})", "abs({})", "int({})", "float({})", "round({})", "round({}, 1)", "(not {})", "np.float32({})"),
    *("min({}, {})", "max({}, {})", "np.clip({}, -1, {})", "np.maximum({}, {})", "np.sign({} + 0)", "math.floor({})"),
    *("({} if {} > 0 else {})", "(2 ** int({} % 5 - 2))", "({} ** 2)", "({} / {})", "({} // {})", "({} % {})"),
    *("self.h[int({}) % len(self.h)]", "np.array([{}, {}]).sum()", "(self.q * {})[0]", "rng.normal({})", "sum(self.h)"),
]
STATEMENTS = [
    *("self.a = {}", "self.b = {}", "y = {}", "self.a += {}", "y -= {}", "self.a, self.b = self.b, {}"),
    *("self.q[n % 3] = {}", "self.k[0] = {} % 100", "self.q += {}", "self.q = self.q * 0.5 + {}", "w = self.q"),
    *("w[0] = {}", "w = w[::-1]", "self.q = w.copy()", "self.h.append({})", "self.h = self.h[-2:] + [{}]"),
    *("self.h[0] = {}", "self.d[n] = {}", "y = self.d.get(t % 3, {})"),
]
BLOCKS = ["if {} > 0:", "if {}:", "for _ in range(n):", "for y in list(self.h)[:2]:"]
RESET = "self.a, self.b, self.h, self.d = 1, 0.5, [0], {}\nself.q, self.k = np.ones(3, np.float32), np.ones(2, np.int8)"


def fill(form, rng, depth):
    parts = [
        fill(rng.choice(FORMS), rng, depth - 1) if depth and rng.random() < 0.6 else rng.choice(NUMBERS) for _ in "abc"
    ]
    return form.format(*parts)


def block(rng, count, indent=""):
    for _ in range(count):
        if len(indent) < 8 and rng.random() < 0.25:
            yield indent + fill(rng.choice(BLOCKS), rng, 1)
            yield from block(rng, 2, indent + "    ")
        else:
            yield indent + fill(rng.choice(STATEMENTS), rng, 2)


def body(seed):
    lines = ["y, w = 0, v", *block(random.Random(seed), 6), "r = self.a, self.b, y, self.q, self.k, w, self.h[-3:]"]
    return "\n".join([*lines, "self.a, self.b = max(min(self.a, 50), -50), max(min(self.b, 50), -50)"])


def verdict(seed):
    try:
        assert_alike(written(body(seed), RESET), steps=24, tolerance=1e-6)
    except (UsageError, RunError) as error:
        assert "body.py, line" in str(error), body(seed)  # noqa: PT017
        assert "cannot compile" in str(error) or "outgrown" in str(error) or "too large" in str(error), body(seed)  # noqa: PT017
        return "refused"
    except (ArithmeticError, TypeError, ValueError):
        env = made(body(seed), RESET)
        with pytest.raises((ArithmeticError, TypeError, ValueError)):
            played(PythonEnvs([env]), env.action_space, 3000)
        return "raises"
    return "agrees"


def test_each_body_agrees_with_python_or_is_refused():
    verdicts = [verdict(seed) for seed in range(24)]
    assert verdicts.count("agrees") >= 12
