"""Iterators, keys, copies and `finally`: each is as in Python, is refused, or is recorded as a difference by design."""

import re
import sys

import pytest
from bodies import assert_alike, made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate

MODULE = """
class Part:
    def __init__(self, size=0): self.size = size
@dataclasses.dataclass(frozen=True)
class Spot:
    x: int
    y: int = 0
class Equal:
    def __eq__(self, other): return True
    def __hash__(self): return 1
class Countdown:
    def __init__(self, left): self.left = left
    def __iter__(self): return self
    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.left
def scaled(row, by, shift=0):
    row[0] += 1
    return row[0] * by + shift
def guarded(env, n):
    for k in range(4):
        try:
            if k == n: return 1 / (n - 1)
            if k == -n: break
            if k == 1: continue
            env.log.append(k)
        except KeyError:
            env.log.append(9)
        finally:
            env.log.append(-k)
    return 7
"""


def _caught(loop):
    return f"try:\n    {loop}\nexcept RuntimeError:\n    r = -1"


# A step, a reset and an __init__.
BODIES = {
    "iterators of __init__": (
        "r = next(self.ids), next(self.shifts), next(self.left, -1), self.rates[next(self.names)], next(self.rows, 0)",
        "",
        "self.ids, self.shifts, self.left = itertools.count(5, 2), itertools.cycle([1.5, 2]), iter(range(9, 0, -2))\n"
        "self.names, self.rates, self.rows = itertools.cycle('ab'), {'a': 1, 'b': 2}, iter(self.table)\n"
        "[next(self.shifts) for _ in range(3)]",
    ),
    "iterators of reset": (
        "self.queue += [x] * (n > 1)\n"
        "r = [next(self.ids), next(self.shifts), next(self.left, None), list(itertools.islice(self.shifts, 2))]\n"
        "r += [[k for k in Countdown(n)], next(self.own, 0), [a + b for a, b in zip(v, self.ids)]]",
        "self.queue = [1.0, 2.0, 3.0]; self.own = Countdown(4)\n"
        "self.ids, self.shifts, self.left = itertools.count(), itertools.cycle(self.queue), iter(self.queue)",
    ),
    "zip reads each item when Python does": (
        "q, d, r = deque([1, 2, t]), {t: 1, -1: 2}, []\n"
        "for a, b in zip(range(3), q):\n    q[2] += b\n    r.append(b)\n"
        "for a, b in zip(v, d.values()):\n    d[-1] += t\n    r.append(b)\n"
        "for b in reversed(q):\n    q[0] += b\n    r.append(b)\n"
        "r += [y for _, y in zip(range(2), (rng.random() for _ in range(5)))] + [rng.random()]\n"
        "r += [a for a, _ in zip((1, 2, 3), [0] * (t % 4))] + [a * b for a, b in zip(d, reversed(v))]",
    ),
    "strict zip": (
        "try:\n    r = [a + b for a, b in zip([1] * (t % 5), v, strict=True)]\nexcept ValueError:\n    r = -1",
    ),
    "product takes its items first": (
        "row = [1, t]\nr = []\nfor a, b in itertools.product(row, row):\n    row[1] += 1\n    r.append(a + b)",
    ),
    "a dict that changes in its loop": ("d = {1: 1, t: 2}\n" + _caught("for k in d: d[k + 50 * (n > 0)] = 0"),),
    "a deque that changes in its loop": ("q = deque([1, t])\n" + _caught("for k in q: n > 0 and q.append(q.pop())"),),
    "partial": (
        "f = functools.partial(scaled, [x], shift=t)\n"
        "r = f(2), f(by=3, shift=1), functools.partial(lambda a, b: a - b, x)(1), self.f(x), self.row",
        "",
        "self.row = [0.0]; self.f = functools.partial(scaled, self.row, shift=1)",
    ),
    "objects as keys": (
        "part, spot = self.parts[t % 3], Spot(n, t % 2)\n"
        "self.wear[part] += x; self.seen[spot] = self.seen.get(spot, 0) + 1; self.made[Part(t)] = t\n"
        "if n > 1: del self.made[next(iter(self.made))]\n"
        "r = self.wear[self.parts[0]], part in self.busy, Part() in self.wear, len(self.seen), self.seen[spot]\n"
        "r = r, Spot(n) in self.walls, [key.size for key in self.made], (part, 1) in {(self.parts[1], 1): 0}",
        "self.seen, self.made = {}, {}",
        "self.parts = [Part(k) for k in range(3)]; self.wear = dict.fromkeys(self.parts, 0.0)\n"
        "self.busy, self.walls = {self.parts[1]}, {Spot(0), Spot(2)}",
    ),
    "finally": (
        "self.log = []\ntry:\n    r = guarded(self, n)\nexcept ZeroDivisionError:\n    r = -1\n"
        "finally:\n    self.log.append(t)\nr = r, self.log",
    ),
    "deepcopy keeps what is one object": (
        "row, a, part = [x, 1], v * 2, Part(t)\n"
        "rows, arrays = copy.deepcopy([row] * 2 + [[x, 1]]), copy.deepcopy([a, a, a + 0])\n"
        "parts, fixed = copy.deepcopy({k: part for k in range(t)}), copy.deepcopy(self.fixed)\n"
        "rows[0][1] += t; arrays[1] += 1; parts[0].size += 1; fixed[0][0] = t\n"
        "r = rows, arrays, parts[t - 1].size, part.size, row, a, fixed, self.fixed",
        "",
        "self.fixed = [[0]] * 2 + [[0]]",
    ),
    "reshape gives a view where NumPy does": (
        "g = np.arange(48.0).reshape(4, 12) + x\n"
        "for k, (part, shape) in enumerate([(g[:, :6], (2, 2, 6)), (g[:, :6], (4, 2, 3)), (g[:, :6], (3, 1, 8)),\n"
        "        (g[::-1, ::2], (4, 3, 2)), (g.T, (3, 4, 4)), (g.T, (6, 1, 8)),\n"
        "        (g[:, ::2], (1, 3, 8)), (g[1:2, 2:], (2, 5, 1))]):\n"
        "    shaped = part.reshape(shape)\n    shaped[-1, 0, -1] += 100 * k + 7\n"
        "    r += (shaped[-1] * shaped[0, -1]).sum()\n"
        "r = r, g",
    ),
    "an array of no dimensions as a number": (
        "a = np.array(x); b = a + 1; b += 1; r = float(a), b, np.where(n, 1, 2) * isinstance(a, list)",
    ),
    "a function's attributes": ("def f(): return 1\nf.weight = x\nr = f.weight, getattr(f, 'other', 2)",),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_it_is_as_in_python(name):
    if name.startswith("iterators of") and sys.version_info >= (3, 14):
        pytest.skip("this Python does not tell where an iterator of itertools has got to")
    task = assert_alike(written(*BODIES[name], module=MODULE))
    assert bool(task.comparison.program.context.by_design) == (name == "reshape gives a view where NumPy does")


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("a = b = np.array(x); a += 1; r = b", "array of no dimensions"),
        ("self.zero += 1; r = self.same", "array of no dimensions"),
        ("rows = [np.squeeze(v[:1])] * 2; rows[0] *= 2; r = rows", "array of no dimensions"),
        ("a = np.zeros_like(x); a[...] = 1", "array of no dimensions"),
        ("r = isinstance(np.where(n, x, 0.0), np.ndarray)", "array of no dimensions"),
        ("r = Equal() in {Equal()}", "its own __eq__"),
        ("r = next(self.generator)", "steps a generator that outlives the step"),
        ("r = next(iter(({'a': 1} if n else {'b': 3, 'a': 4}).values()))", "chosen at run time"),
        ("d = {t: 1, 0: 2}\nfor a, b in zip(d, d.values()): d[0] += 1; r = b", "has yet to read"),
        ("for a, b in zip(iter({t: 1}), (r + k for k in v)): r = b", "has yet to read"),
        ("r = [y for _, y in zip((k for k in v), (rng.random() for _ in v))]", "would be run too early"),
        ("r = len(copy.deepcopy({Part(t): 1}))", "keys or members of a set"),
        ("r = copy.deepcopy([(v, v)] * t)[0]", "one object in two places"),
    ],
)
def test_it_is_refused(step, reason):
    init = "self.zero = self.same = np.array(0.0); self.generator = (k for k in range(9))"
    with pytest.raises(RefusalError, match=rf"(?s)body.py, line \d+:.*{re.escape(reason)}"):
        translate(made(step, init=init, module=MODULE))


@pytest.mark.parametrize(
    ("step", "matters"),
    [
        ("for k in s: r = k", True),
        ("r = [k for k in s]", True),
        ("r = next(iter(s))", True),
        ("r = min(s, key=abs)", True),
        ("r = sorted(s, key=abs)", True),
        ("r = sum(i * k for i, k in enumerate(s))", True),
        ("r = sum(k * rng.random() for k in s)", True),
        ("r = sum([k for k in s][0] for _ in v)", True),
        (
            "r = sorted(s), min(s), sum(s), any(k > x for k in s), max(k * x for k in s if k or 1)",
            False,
        ),
        ("r = len(s | {1}), len(s - {1}), s == {1}, len(s & {t}), len(frozenset(s)), len({-k for k in s})", False),
        ("for k in {1, 2}: r = k", False),
    ],
)
def test_a_sets_order_is_recorded_where_it_may_matter(step, matters):
    found = translate(made("s = {t, n}\n" + step)).context.by_design
    assert ["set" in reason and "body.py" in place.file for reason, place in found.items()] == [True] * matters


@pytest.mark.slow
def test_a_long_chain_is_followed():
    init = "self.head = None\nfor k in range(1200):\n    part = Part(k); part.next, self.head = self.head, part"
    step = "part = self.head\nwhile part is not None:\n    part.size += 1; r += part.size; part = part.next"
    assert_alike(written(step, init=init, module=MODULE), count=1, steps=3)


def test_loops_over_constants_that_are_too_many_to_unroll_stay_loops():
    loops = " ".join(f"for {name} in 'abcdefghijk'" for name in "abcd")
    step = f"r = sum(a == b and c != d {loops} if t == 1)"
    assert len(translate(made(step)).text) < 1e6
    assert_alike(written(step), count=1, steps=2)
