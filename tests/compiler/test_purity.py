"""Translation runs nothing of the user's, changes nothing, and does no more than a bounded amount of work."""

import inspect
import pickle
import sys
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from bodies import assert_alike, compiled, made, written

from upslope import UsageError
from upslope.compiler import costs, purity
from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate import context
from upslope.compiler.translate.entry import translate
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram, looks_compilable

pytest.importorskip("pandas")
pytest.importorskip("scipy")

IMPORTS = "import operator\nimport pandas as pd\nfrom scipy import integrate, interpolate, io, linalg, ndimage, stats\n"
DATA = """
self.a, self.df = np.array([3.0, np.nan, 1.0]), pd.DataFrame({'p': [3.0, np.nan, 1.0]})
self.s, self.counts = self.df['p'].copy(), collections.defaultdict(list)
"""


def _never(line):
    return f"if t == 10**9:\n    {line}"


@pytest.mark.parametrize(
    "line",
    [
        "np.savez_compressed('kept.npz', a=self.a)",
        "self.a.dump('kept.npz')",
        "np.memmap('kept.npz', mode='w+', shape=3)",
        "np.lib.format.open_memmap('kept.npz', mode='w+', shape=(3,))",
        "io.savemat('kept.npz', {'a': self.a}, appendmat=False)",
        "self.df.to_json('kept.npz')",
        "self.df.to_string('kept.npz')",
        "self.s.agg('to_csv', 0, 'kept.npz')",
        "import writes_on_import",
    ],
)
def test_a_line_that_is_never_reached_writes_no_file(line, monkeypatch):
    Path("kept.npz").write_text("results")
    Path("writes_on_import.py").write_text("open('kept.npz', 'w').close()")
    monkeypatch.syspath_prepend(".")
    with pytest.raises(RefusalError, match=r"body.py, line \d+") as refusal:
        translate(made(_never(line), init=DATA, module=IMPORTS))
    assert (Path("kept.npz").read_text(), line in str(refusal.value)) == ("results", True)


@pytest.mark.parametrize(
    "line",
    [
        "np.add(self.a, 1, self.a)",
        "np.clip(self.a, 0, 1, self.a)",
        "self.a.cumsum(0, None, self.a)",
        "np.dot(np.ones((3, 3)) * 1, self.table[0], self.a)",
        "np.nan_to_num(self.a, copy=False)",
        "np.median(self.a, overwrite_input=True)",
        "self.a.byteswap(True)",
        "self.a.setflags(write=False)",
        "ndimage.uniform_filter(self.table, 2, output=self.table)",
        "operator.ior(self.counts, {1: 2})",
        "operator.getitem(self.counts, 1)",
        "'%(a)s' % self.counts",
        "self.df.fillna(0, inplace=True)",
        "self.df.eval('q = p', inplace=True)",
        "self.df.isetitem(0, [1, 2, 3])",
        "self.spaces.np_random.random()",
        "np.setbufsize(16)",
    ],
)
def test_asking_changes_nothing(line):
    env = made(_never(line), init=DATA + "self.spaces = spaces.Tuple([spaces.Discrete(2)])", module=IMPORTS)
    before = pickle.dumps(vars(env)), np.getbufsize()
    looks_compilable(env)
    assert (pickle.dumps(vars(env)), np.getbufsize()) == before


HOOKS = """
def twice(x, *rest):
    return 2 * x
cached = functools.lru_cache(twice)
vectorised = np.frompyfunc(twice, 1, 1)
class Key:
    def __hash__(self): return 1
    def __eq__(self, other): return True
    def __repr__(self): return 'key'
    def __float__(self): return 1.0
KEY = Key()
class Lazy:
    __slots__ = ('unset',)
    def __getattr__(self, name): return 1
class Watched:
    def __getattribute__(self, name): return 1
class Loading(dict):
    def __missing__(self, key): return 1
    def items(self): return []
class Rows(list):
    def __iter__(self): return iter([1])
    def __len__(self): return 1
class Money(float):
    def __add__(self, other): return 1
    @property
    def cents(self): return 1
class Grid(np.ndarray):
    def __array_finalize__(self, other): pass
class Mode(enum.Enum):
    ON = 1
    @classmethod
    def _missing_(cls, value): return cls.ON
    @property
    def power(self): return 2
    def __str__(self): return 'on'
    def __lt__(self, other): return True
class Point(collections.namedtuple('Point', 'x y')):
    def __new__(cls, x, y): return super().__new__(cls, x, y)
    def __add__(self, other): return 1
    @property
    def size(self): return 2
class Computed:
    def __get__(self, own, cls): return 1
class Meta(type):
    def __getattr__(cls, name): return 1
    def __instancecheck__(cls, thing): return True
class Odd(metaclass=Meta):
    pass
class Part:
    rate = Computed()
    @functools.cached_property
    def heavy(self): return 1.0
    @property
    def func(self): return 1
    def __call__(self): return np.fft.fft([time.time()])[0].real > 0 and 1
"""
HOLDING = """
self.keyed, self.lazy, self.watched, self.loading, self.rows = {KEY: [1]}, Lazy(), Watched(), Loading(a=[1]), Rows([1])
self.money, self.grid, self.point, self.part = Money(1), np.zeros(3).view(Grid), Point(1, 2), Part()
self.objects, self.frame, self.render = np.array([KEY, KEY]), pd.DataFrame({'k': [KEY], 'p': [1.0]}), Part()
self.ode = integrate.ode(twice).set_initial_value([1.0])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "r = max([1, 2], key=twice) + sorted([1, 2], key=cached)[0]",
        "r = np.fromfunction(twice, (2,))",
        "r = np.apply_along_axis(twice, 0, self.table)",
        "r = vectorised(2)",
        "r = integrate.quad(twice, 0, 1)[0]",
        "r = self.ode.integrate(0.1)",
        "r = self.s.map(twice).sum()",
        "r = self.s.loc[twice]",
        "r = self.df.groupby(twice).sum()",
        "r = operator.call(twice, 1)",
        "r = self.keyed[1]",
        "r = self.keyed[n]",
        "r = 1 in self.keyed",
        "r = self.lazy.unset + self.lazy.other; self.lazy.unset += 1",
        "r = self.watched.x",
        "r = self.loading['b']",
        "r = len(self.rows) + sum(self.rows) + bool(self.rows)",
        "r = self.money + 1 + self.money.cents",
        "r = self.grid[1:].sum()",
        "r = self.objects.astype(float).sum()",
        "r = self.frame.iloc[t]['p']",
        "r = Mode(5).value",
        "r = Mode.ON.power + len(str(Mode.ON)) + len(f'{Mode.ON}')",
        "r = Mode.ON < Mode.ON",
        "r = len(Point(1, 2))",
        "r = (self.point + self.point) + self.point.size + np.size(self.point)",
        "r = copy.deepcopy(self.point)",
        "r = self.part.rate",
        "r = Part.rate",
        "r = self.part.heavy",
        "r = Odd.x",
        "r = isinstance(1, Odd)",
        "self.render(KEY(), self.watched)",
    ],
)
def test_translation_runs_none_of_the_users_code(line):
    env, ran = made(line, init=DATA + HOLDING, module=IMPORTS + HOOKS), []
    file = inspect.getfile(type(env).step)

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_filename == file:
            ran.append(frame.f_code.co_qualname)

    sys.setprofile(watch)
    try:
        looks_compilable(env)
    finally:
        sys.setprofile(None)
    assert ran == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "r = 10**10**8",
        "r = 1 << 10**9",
        "r = round(5, -(10**8))",
        "r = math.factorial(10**8)",
        "r = math.prod(range(1, 10**6))",
        "r = sum(range(10**12))",
        "r = len(list(range(10**8)))",
        "r = len('x' * 10**9)",
        "r = len([[0] * 10**4] * 10**8)",
        "r = len('x'.zfill(10**9) + '%1000000000d' % 1 + f'{1:1000000000}')",
        "r = np.zeros((10**5, 10**5)).sum()",
        "r = np.arange(1e8).sum() + np.linspace(0, 1, 10**8).sum() + np.eye(10**4).sum()",
        "r = np.linalg.inv(self.wide)[0, 0]",
        "r = (self.wide @ self.wide)[0, 0]",
        "r = (self.long[:, None] * self.long).sum() + np.outer(self.long, self.long).sum()",
        "r = np.tile(self.long, 10**4).sum() + self.long.repeat(10**4).sum() + np.pad(self.table, 5000).sum()",
        "r = np.bincount([10**8]).sum()",
    ],
)
def test_a_costly_constant_is_not_worked_out(line):
    env = made(_never(line), init="self.wide, self.long = np.broadcast_to(1.0, (10**4, 10**4)), np.ones(10**4)")
    tracemalloc.start()
    try:
        looks_compilable(env)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_cubic_work_counts_and_not_only_the_size():
    small, large = np.broadcast_to(1.0, (200, 200)), np.broadcast_to(1.0, (2000, 2000))
    for function, count in ((np.linalg.inv, 1), (np.matmul, 2)):
        assert purity.bound(function, [small] * count, []) < costs.MOST < purity.bound(function, [large] * count, [])


def test_what_costs_too_much_is_left_to_run_time():
    envs = NativeEnvs(ClassProgram(made("r = sum(range(10**7)) % 1000003\n" + _never("r = 10**10**8"))), None, 1)
    envs.reset([0])
    envs.step(np.zeros((1, 3)), np.zeros(1), np.zeros(1, np.int8))
    assert envs.obs[0, 0] == 10**7 * (10**7 - 1) // 2 % 1000003


def test_loops_over_constants_are_not_unrolled_without_end(monkeypatch):
    monkeypatch.setattr(context, "MOST_VISITS", 10_000)
    step = "r = len([0 for a in NAMES for b in NAMES for c in NAMES for d in NAMES for e in NAMES if a == 'z'])"
    assert translate(made(step, module="NAMES = [str(n) for n in range(60)]")).visits < 20_000
    with pytest.raises(RefusalError, match=r"r = len\(\[0 for a.*\n.*The code grows too large"):
        translate(made(step, module="NAMES = 'z', None, abs, 1.5, min, max, len, sum"))


SETTINGS = """
class Settings(dict):
    def __getattr__(self, name):
        return self[name]
class Short(dict):
    __getattr__ = dict.__getitem__
class Gear(enum.IntEnum):
    LOW = 2
    def __str__(self): return 'low'
    @property
    def ratio(self): return self.value / 4
class Log(list):
    def __len__(self): return 0
"""


@pytest.mark.slow
def test_pure_work_on_constants_still_compiles():
    init = """
self.df = pd.DataFrame({'p': np.arange(30.0), 'k': ['a', 'b'] * 15, 'day': pd.date_range('2020', periods=30)})
self.curve, self.settings, self.short = interpolate.interp1d([0, 1], [2, 4]), Settings(a=2), Short(b=3)
self.log = Log()
"""
    step = """
import statistics
from scipy.special import gamma
r = [self.df['p'].rolling(3).mean().values[t + 2], self.df.groupby('k')['p'].sum().max(), self.df.day.dt.day.max()]
r += [self.curve(0.5), linalg.expm(self.table[:3] / 9)[0, 1], stats.norm.ppf(0.9), gamma(4.5), statistics.stdev([1, 4])]
r += [np.linalg.det(np.eye(3) * 2), np.fft.rfft(self.table[0]).real, math.comb(9, 4), np.kron(self.table[0], [1, 2])]
r += [self.settings.a, self.short.b, Gear.LOW.ratio + Gear.LOW * 2, self.log is None, len(f'{self.gain:.3f}')]
"""
    assert_alike(written(step, init=init, module=IMPORTS + SETTINGS))


def test_an_object_with_hooks_is_refused_by_their_name():
    with pytest.raises(RefusalError, match=r"r = len\(self.log\)\nThis uses a Log, whose own __len__ is not compiled"):
        translate(made("r = len(self.log)", init="self.log = Log()", module=SETTINGS))


def test_a_class_whose_step_can_only_fail_does_not_look_compilable():
    assert not looks_compilable(made("r = self.missing"))


@pytest.mark.parametrize(("package", "env_id"), [("mujoco", "HalfCheetah-v5"), ("Box2D", "LunarLander-v3")])
def test_a_simulator_in_c_does_not_look_compilable(package, env_id):
    pytest.importorskip(package)
    assert not looks_compilable(gymnasium.make(env_id))
    with pytest.raises(UsageError, match="has no native version"):
        compiled(env_id)
