"""What is hard to compile gives Python's numbers, or is refused before training."""

import re

import pytest
from bodies import assert_alike, made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate


def _assert_refused(step, reason, **parts):
    with pytest.raises(RefusalError, match=rf"body.py, line \d+:\n.*\n.*{re.escape(reason)}"):
        translate(made(step, **parts))


FRAME = {
    "module": "import pandas as pd",
    "init": "self.df = pd.DataFrame({'flag': np.arange(30) % 3, 'ns': 17 * 10**17 + 100 * np.arange(30)})",
}


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("r = 1 in self.df['flag'].iloc[t : t + 7]", "__contains__ of a pandas object"),
        ("r = self.df.at[t, 'ns'] - self.df.at[t - 1, 'ns']", "numbers below 2^53"),
        ("r = {t: 1}.keys() == {t}", "`eq` of a dict's keys"),
        ("r = {'a': t, 'b': t}.keys() == {'b': t, 'a': t}.keys()", "`eq` of a dict's keys"),
        ("r = {t} == {t: 1}.keys()", "`eq` of a dict's keys"),
        ("r = {'a': t}.items() == {'a': t}.items()", "`eq` of a dict's keys"),
    ],
)
def test_a_stand_in_has_only_its_own_operators(step, reason):
    pytest.importorskip("pandas")
    _assert_refused(step, reason, **FRAME)


@pytest.mark.slow
def test_a_window_is_compared_item_by_item():
    pytest.importorskip("pandas")
    step = "w = self.df['flag'].iloc[t : t + 7]; r = np.sum(w == 1), np.sum(1 != w), (w > 0).sum(), w.count()"
    assert_alike(written(step, **FRAME))


@pytest.mark.slow
def test_stand_ins_for_keys_and_frozensets():
    step = """
before = self.seen
self.seen |= {t % 7}
self.got[t % 3] = x
r = [len(self.seen) - len(before), isinstance(self.seen, frozenset), isinstance(self.seen, set), isinstance({t}, set)]
r += [self.fixed.keys() == {1, 2}, n in self.fixed.keys(), list(self.fixed.keys())[t % 2], sorted(self.got.keys())]
r += [len(self.got.keys()), [*self.got.keys()], set(self.got.keys()) == {0, 1, 2}, bool(self.got.keys())]
"""
    assert_alike(written(step, "self.seen, self.got = frozenset(), {}", "self.fixed = {2: 0, 1: 0}"))


HOOKED = """
@dataclasses.dataclass
class Tank:
    level: float = 0.0
    def __setattr__(self, name, value):
        object.__setattr__(self, name, min(value, 3.0))
class Cell(collections.namedtuple('Cell', 'x y')):
    def __new__(cls, x, y):
        return super().__new__(cls, x % 5, y % 5)
class Clipped:
    def __set__(self, own, value): own.kept = min(value, 1)
    def __get__(self, own, cls): return own.kept
class Valve:
    opening = Clipped()
class Watched:
    def __getattribute__(self, name): return 1
class Machine:
    def cost(self): return 1.0
def dear(): return 9.0
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("r = Tank(t).level", "Tank has its own __setattr__"),
        ("self.tank.level += 1", "Tank has its own __setattr__"),
        ("r = Cell(t, 0).x", "Cell has its own __new__"),
        ("Valve().opening = t", "a descriptor that is not compiled"),
        ("r = Watched().x", "whose own __getattribute__"),
        ("r = self.__dict__['t']", "`__dict__` of a Env is not compiled"),
    ],
)
def test_a_hook_is_not_passed_over(step, reason):
    _assert_refused(step, reason, module=HOOKED, init="self.tank = Tank()")


def test_a_method_set_on_an_instance_is_not_passed_over():
    init = "self.machines = [Machine(), Machine()]; self.machines[1].cost = dear"
    _assert_refused("r = self.machines[t % 2].cost()", "chosen at run time", init=init, module=HOOKED)


def _guarded(line):
    return f"try:\n    {line}\nexcept Exception:\n    r = -1"


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (_guarded("r = np.sqrt(np.array([t, 4], np.int8)).sum()"), "gives a float16 here"),
        (_guarded("np.linalg.cholesky(np.outer(v, v))"), "cholesky` is not compiled"),
    ],
)
def test_a_gap_is_refused_and_not_left_to_an_except(step, reason):
    _assert_refused(step, reason)


GENERATORS = """
import statistics
def walk():
    for k in range(3):
        try:
            yield k
        except ZeroDivisionError:
            pass
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        _guarded("r = sum(1 / (k - t % 4) for k in walk())"),
        "note = ', '.join(f'{rng.random()}' for _ in range(2)); r = rng.random()",
        _guarded("r = x; note = f'{x:.2f}' + str(t)"),
        "r = [5, 6, 7][statistics.mean([t % 3, t % 3])], statistics.mean([t, 1])",
    ],
)
def test_exceptions_and_generators_keep_their_meaning(step):
    assert_alike(written(step, module=GENERATORS))


def test_the_largest_of_an_empty_window_is_nan():
    pytest.importorskip("pandas")
    assert_alike(written("r = self.df['flag'].iloc[t + 24 : t + 27].max()", **FRAME))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "reset", "init"),
    [
        (
            "r = self.windows[t].mean()",
            "self.prices[:] = self.np_random.normal(size=30)",
            "self.prices = np.zeros(30); self.windows = np.lib.stride_tricks.sliding_window_view(self.prices, 5)",
        ),
        ("self.route = self.best = [x, t]; r = self.route is self.best, self.route is [x, t]", "", ""),
        (
            "self.bays[t] = None; r = sum(1 for bay in self.bays if bay is None)",
            "self.bays = list(self.plates)",
            "self.plates = [f'car{k}' for k in range(200)]",
        ),
    ],
)
def test_what_is_one_object_in_python_is_one_compiled(step, reset, init):
    assert_alike(written(step, reset, init))


def test_a_call_that_changes_state_through_a_property_is_not_left_out():
    module = "def draw_card(self):\n    self.hand.append(1)\n    open('log')"
    init = "Env.draw_card, Env.hand = draw_card, property(lambda self: self._hand)"
    _assert_refused(
        "self.draw_card(); r = len(self._hand)", "open` is not", reset="self._hand = []", init=init, module=module
    )


CACHED = """
@functools.cache
def row(size):
    out = []
    for k in range(size):
        out.append(k)
    return out
@dataclasses.dataclass(order=True)
class Arrival:
    time: float
"""


def test_the_result_of_a_cached_function_may_be_read_but_not_changed():
    assert_alike(written("r = row(3)[t % 3] + row(t)[-1]", module=CACHED))
    _assert_refused("row(3)[0] += 1; r = row(3)[0]", "what a cached function gave", module=CACHED)


def test_a_dataclass_is_ordered_by_its_fields():
    step = "heapq.heappush(self.heap, Arrival(x)); r = heapq.heappop(self.heap).time, Arrival(n) >= Arrival(0.0)"
    assert_alike(written(step, "self.heap = [Arrival(0.5)]", module=CACHED))
    _assert_refused("r = Arrival(x).__lt__(Arrival(0.0))", "that dataclass wrote", module=CACHED)
