"""Step bodies made at random: each gives Python's numbers, raises what Python raises, or is refused with its line.

To try more of them, from `tests/`: `python -m compiler.test_generated FIRST LAST`.
"""

import collections
import random
import sys
import tempfile
import warnings

import numpy as np
import pytest
from bodies import made

from upslope import RunError
from upslope.compiler.refusal import RefusalError
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram

pytest.importorskip("pandas")

COUNT, STEPS = 24, 200
MODULE = """
import pandas as pd
class Part:
    def __init__(self, size): self.size, self.link = size, None
    @property
    def load(self): return self.size * 2
    @load.setter
    def load(self, value): self.size = value / 2
    def wear(self, by):
        self.size = min(self.size + by, 40)
        return self.size
    def __lt__(self, other): return self.size < other.size
class Spare(Part):
    def wear(self, by): return super().wear(by * 0.5) - 1
@dataclasses.dataclass
class Job:
    work: float
    due: int = 3
Spot = collections.namedtuple('Spot', 'x y')
PRICES = np.random.default_rng(0).normal(size=20).round(2)
PRICES[5] = np.nan
"""
INIT = "self.df = pd.DataFrame({'p': PRICES, 'k': np.arange(20) % 3}); self.rates = {0: 0.5, 2: 1, 5: -2}"

# For each topic: what `reset` sets, numbers, statements, the heads of blocks, and what the step shows. A {} is a
# number, and a {k} a small integer.
Topic = collections.namedtuple("Topic", "reset forms statements blocks shown")
NUMBERS = "x n t self.a self.b y action[2] v[0] self.gain 0 1 -2 3 0.1 2.5 True".split()  # noqa: SIM905
BASE = Topic(
    "self.a, self.b = 1, 0.5",
    [
        *(f"({{}} {op} {{}})" for op in ("+", "+", "*", "<", ">=", "==", "and", "or")),
        *(f"({{}} {op} ({{}} or 2))" for op in ("/", "//", "%")),
        *("({} + 0 - {})", "(-({} + 0))", "abs({})", "int({})", "float({})", "round({} + 0)", "round({} + 0, 1)"),
        *("(not {})", "np.float32({})", "min({}, {})", "max({}, {})", "np.clip({}, -1, {})", "np.maximum({}, {})"),
        *("np.sign({} + 0)", "math.floor({})", "({} if {} > 0 else {})", "(2 ** ({k} - 2))", "({} ** 2)"),
        *("({} / {})", "np.array([{}, {}]).sum()", "rng.normal({})"),
    ],
    ["self.a = {}", "self.b = {}", "y = {}", "self.a += {}", "y -= {} + 0", "self.a, self.b = self.b, {}"],
    ["if {} > 0:", "if {}:", "for _ in range(n):", "if rng.random() < 0.02:", "if t == 11 and n > 0:", "try:"],
    "self.a, self.b, y",
)
TOPICS = {
    "arrays": Topic(
        "self.q, self.k = np.ones(3, np.float32), np.ones(2, np.int8)",
        ["self.q[1]", "self.k[0]", "(self.q * {})[0]", "w[{k} % 3]", "w[self.q > {}].sum()"],
        [
            *("self.q[n % 3] = {}", "self.k[0] = {} % 100", "self.q += {}", "self.q = self.q * 0.5 + {}"),
            *("w = self.q", "w[0] = {}", "w = w[::-1]", "self.q = w.copy()"),
        ],
        ["for y in w[:2]:"],
        "self.q, self.k, w",
    ),
    "lists": Topic(
        "self.h = [0]",
        ["self.h[{k} % len(self.h)]", "sum(self.h)", "sorted(self.h)[0]", "({} in self.h)", "self.h.count({})"],
        ["self.h.append({})", "self.h = self.h[-2:] + [{}]", "self.h[0] = {}", "self.h.insert({k}, {})"],
        ["for y in list(self.h)[:2]:", "for y in (z + {} for z in self.h[:3] if z):"],
        "self.h[-3:]",
    ),
    "objects": Topic(
        "self.parts = [Part(1), Spare(0.5)]; self.part, self.job = self.parts[0], Job(1.0)",
        [
            *("self.part.size", "self.parts[{k} % 2].load", "self.part.wear({})", "min(self.parts).size"),
            *("(self.part is self.parts[0])", "isinstance(self.part, Spare)", "(self.job == Job({}))"),
            *("(self.part.link or self.part).size", "Spot({}, {})[{k} % 2]", "getattr(self.part, 'age', {})"),
            *("(self.part in self.parts)", "self.job.work", "Spot({}, {})._replace(x={}).x"),
        ],
        [
            *("self.part = self.parts[{k} % 2]", "self.part = Spare({})", "self.part.load = {}", "self.parts.sort()"),
            *("self.part.link = self.parts[{k} % 2]", "self.parts[{k} % 2] = self.part", "self.part.age = {}"),
            *("self.job = Job({}, {k})", "self.job.work += {}", "self.part = copy.copy(self.part)"),
            "self.job = dataclasses.replace(self.job, due={k})",
        ],
        ["for self.part in self.parts[:]:", "if self.part.link is not None:"],
        "[part.size for part in self.parts], self.part.load, self.job.work, self.job.due",
    ),
    "windows": Topic(
        "",
        [
            *(f"np.nan_to_num(self.df['p'].iloc[t : t + {{k}}].{how}())" for how in ("mean", "max", "min", "std")),
            *("self.df['p'].iloc[t - {k} : t].sum()", "self.df['k'].iloc[{k} : t].sum()", "self.df.at[t, 'k']"),
            *("self.df.loc[t : t + {k}, 'k'].sum()", "len(self.df.iloc[t + {k} + 6 :])", "self.df.iloc[t]['k']"),
            *("(self.df['p'].iloc[{k} : t] * {}).sum()", "self.df.iloc[t : t + 3].values[{k} % 3, 1]"),
            *("(self.df['k'].iloc[{k} : t] == {k}).sum()", "self.df.iloc[t : t + 2].mean()['k']"),
        ],
        ["window = self.df['p'].iloc[t : t + {k}]", "window = window.iloc[1:]", "window = window - {}"],
        ["for y in self.df['k'].iloc[t : t + 2]:", "if not window.empty:"],
        "window.values, window.sum()",
    ),
    "sets": Topic(
        "self.s, self.f = {1}, frozenset()",
        [
            *("len(self.s)", "({} in self.s)", "sum(self.s)", "max(self.s, default={})", "len(self.s & {{{k}, {k}}})"),
            *("(self.s == self.f)", "(self.f <= self.s)", "len(self.f - self.s)", "self.s.isdisjoint([{k}])"),
            *("(self.s != {{{k}}})", "any(z > {} for z in self.f)", "(self.s > self.f)", "len(self.s ^ self.f)"),
        ],
        [
            *("self.s.add({k})", "self.s.discard({k})", "self.f |= {{{k}}}", "self.s -= self.f", "other = self.s"),
            *("other |= {{{k}}}", "self.f = frozenset(self.s)", "self.s = {{(z + {k}) % 5 for z in self.s}}"),
            *("other = self.f", "self.s &= {{{k}, {k}, 1}}"),
        ],
        ["for y in sorted(self.s):", "if self.s:"],
        "sorted(self.s), sorted(self.f), sorted(other)",
    ),
    "views": Topic(
        "self.d, self.named = {0: 1}, {'a': 1, 'b': 0.5}",
        [
            *("self.d.get({k}, {})", "sum(self.d.values())", "({k} in self.d.keys())", "({} in self.d.values())"),
            *("len(keys)", "max(self.named.values())", "(({k}, 1) in self.d.items())", "list(self.d.items())[-1][0]"),
            *("(self.d.keys() == {{0, {k}}})", "len(self.d.keys() & self.rates.keys())", "self.named['ab'[{k} % 2]]"),
            *("sum(k * z for k, z in self.rates.items() if k in keys)", "next(iter(self.d.values()))"),
        ],
        [
            *("self.d[{k}] = {}", "self.d.pop({k} + 1, None)", "self.d.setdefault({k}, {})", "self.named['b'] = {}"),
            *("self.d = {{k: z + {} for k, z in self.rates.items()}}", "keys = self.d.keys()"),
            *("self.d.update(self.rates.items())", "self.named.update(a={})"),
        ],
        ["for _, y in list(self.d.items()):", "for y in self.named.values():", "for y in list(keys):"],
        "list(keys), list(self.d.values()), list(self.named.values())",
    ),
}
STARTS = {"arrays": "w = v", "windows": "window = self.df['p'].iloc[:t]", "sets": "other = {t % 5}"}
STARTS["views"] = "keys = self.d.keys()"


class Writer:
    def __init__(self, seed):
        self.rng, names = random.Random(seed), list(TOPICS)
        self.names = list(dict.fromkeys([names[seed % len(names)], self.rng.choice(names)]))

    def pick(self, what):
        topic = BASE if self.rng.random() < 0.45 else TOPICS[self.rng.choice(self.names)]
        return self.rng.choice(getattr(topic, what))

    def number(self, depth):
        if depth and self.rng.random() < 0.6:
            return self.fill(self.pick("forms"), depth - 1)
        return self.rng.choice(NUMBERS)

    def fill(self, form, depth):
        numbers = [self.number(depth) for _ in range(form.count("{}"))]
        while "{k}" in form:
            small = self.rng.choice(["(t % 5)", "abs(n) % 5", "2", "0", "int(rng.integers(5))"])
            form = form.replace("{k}", f"({small})", 1)
        return form.format(*numbers)

    def block(self, count, indent=""):
        for _ in range(count):
            if len(indent) < 8 and self.rng.random() < 0.3:
                head = self.fill(self.pick("blocks"), 1)
                yield from (indent + head, *self.block(2, indent + "    "))
                after = "except (ArithmeticError, LookupError, ValueError):" if head == "try:" else "else:"
                if head == "try:" or self.rng.random() < 0.2:
                    yield from (indent + after, *self.block(1, indent + "    "))
            else:
                yield indent + self.fill(self.pick("statements"), 2)

    def parts(self):
        topics = [BASE, *(TOPICS[name] for name in self.names)]
        step = ["y = 0", *(STARTS[name] for name in self.names if name in STARTS), *self.block(6)]
        step += ["r = " + ", ".join(topic.shown for topic in topics)]
        step += ["self.a, self.b = max(min(self.a, 50), -50), max(min(self.b, 50), -50)"]
        return "\n".join(step), "\n".join(topic.reset for topic in topics)


def trace(envs):
    """The observations of random play, and the exception that ended it, if any."""
    actions, seen = np.random.default_rng(5).uniform(-1, 1, (STEPS, 1, 3)), []
    rewards, outcomes = np.zeros(1), np.zeros(1, np.int8)
    try:
        envs.reset([1000])
        for action in actions:
            ended = envs.step(action, rewards, outcomes)
            seen.append(envs.obs[0].copy())
            if ended:
                envs.restart()
    except (ArithmeticError, LookupError, TypeError, ValueError, RunError) as error:
        return seen, error
    return seen, None


def verdict(seed, folder="."):
    step, reset = Writer(seed).parts()
    env, twin = (made(step, reset, INIT, MODULE, folder) for _ in range(2))
    try:
        program = ClassProgram(env)
    except RefusalError as refusal:
        assert refusal.place.file.endswith("body.py"), step  # noqa: PT017
        assert "cannot follow" not in refusal.reason, f"{step}\n{refusal}"  # noqa: PT017
        return "refused"
    if program.context.by_design:  # a loop over a set that draws
        assert ("rng" in step, "sets" in Writer(seed).names) == (True, True), step
        return "depends on a set's order"
    with warnings.catch_warnings(action="ignore"):
        (ours, stop), (theirs, error) = trace(NativeEnvs(program, None, 1)), trace(PythonEnvs([twin]))
    np.testing.assert_allclose(ours, theirs[: len(ours)], rtol=1e-6, atol=1e-6, err_msg=step)
    if isinstance(stop, RunError) and ("outgrown" in str(stop) or "too large" in str(stop)):
        return "outgrows 64 bits"
    assert (len(ours), type(stop)) == (len(theirs), type(error)), f"{step}\n{stop!r}\n{error!r}"
    return "raises" if error else "agrees"


@pytest.mark.slow
def test_each_body_agrees_with_python_or_is_refused():
    verdicts = [verdict(seed) for seed in range(COUNT)]
    assert verdicts.count("agrees") >= COUNT // 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(*map(int, sys.argv[1:])):
            print(number, verdict(number, scratch), flush=True)
