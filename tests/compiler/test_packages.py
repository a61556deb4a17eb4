"""What simulators call of Gymnasium, SciPy, pandas and `datetime`, and the corners of NumPy, against the originals."""

import os

import gymnasium
import pytest
from bodies import assert_alike, compiled, written
from gymnasium import wrappers

from upslope import UsageError

pytest.importorskip("pandas")
pytest.importorskip("scipy")
pytestmark = pytest.mark.filterwarnings("ignore")

MODULE = """
import warnings
from datetime import date, datetime, timedelta
import pandas as pd
import operator, statistics
from scipy import interpolate, special, stats

SCRATCH = np.zeros(2)

class Checked:
    def __set__(self, holder, value):
        vars(holder)['links'] = dict(value)

class Graph:
    links = Checked()

    def __init__(self, links):
        self.links = links

    def successors(self, node):
        return iter(self.links[node])
"""
SPACES = """
self.one, self.many, self.flags = spaces.Discrete(4, start=-1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(5)
self.open = spaces.Box(np.float32([-np.inf, 0, -np.inf, 1]), np.float32([np.inf, np.inf, 2, 3]))
self.nested = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (3,))]), b=spaces.MultiDiscrete([2, 3]))
"""
TABLES = """
hours = pd.date_range('2023-12-30', periods=60, freq='7h')
self.df = pd.DataFrame({'day': np.arange(60) // 4, 'p': np.sin(np.arange(60)), 'time': hours, 'tic': list('abc') * 20})
self.df['name'], self.df['date'] = [f'n{n % 40:02}' for n in range(60)], self.df['time'].dt.date
self.timed, self.gappy = self.df.set_index('time'), self.df['p'].where(self.df['p'] > -0.5)
self.stacked, self.days = self.df.set_index(np.arange(60) ** 2 // 90), self.df['time'].unique()
self.shuffled, self.mixed = self.df.sample(frac=1, random_state=0), self.df.set_index(np.arange(60) % 50)
"""
DRAWS = """
r = stats.norm.rvs(x, 2, random_state=g), stats.uniform.rvs(size=2, scale=t, random_state=g)
r += stats.expon.rvs(random_state=g), stats.gamma.rvs([0.5, t], loc=1, random_state=g), stats.t.rvs(t, random_state=g)
r += stats.beta.rvs(t, b=2, random_state=g), stats.chi2.rvs(t, random_state=g), stats.lognorm.rvs(0.3, random_state=g)
r += stats.triang.rvs(0.2, size=(1, 2), random_state=g), stats.laplace.rvs(random_state=g)
r += stats.logistic.rvs(v, random_state=g), stats.pareto.rvs(3, random_state=g)
r += stats.weibull_min.rvs(2, 0, 3, 2, random_state=g), stats.norm.rvs(x, t % 2, random_state=g)
r += stats.poisson.rvs(mu=t * 3, random_state=g), stats.poisson.rvs([1, t], 2, random_state=g)
r += stats.binom.rvs(t * 20, 0.4, random_state=g), stats.bernoulli.rvs(0.3, size=3, random_state=g)
r += stats.nbinom.rvs(t, 0.4, random_state=g), stats.geom.rvs(t / 13, random_state=g)
r += stats.randint.rvs(-2, t, random_state=g), self.frozen.rvs(random_state=g), self.frozen.rvs(2, g), g.random()
"""
FROZEN = "self.frozen = stats.gamma(2, scale=3)"

BODIES = {
    "seeding spaces": {
        "init": SPACES,
        "reset": "for own in (self.one, self.flags, self.open, self.nested, self.action_space):\n    own.seed(seed)",
        "step": """
        mask, drawn = (np.arange(4) < n).astype(np.int8), self.nested.sample()
        r = self.one.sample(), self.one.sample(mask), self.flags.sample(), self.open.sample(), drawn['a'], drawn['b']
        r += self.one.np_random.random(), self.many.seed(t), self.many.sample()
        """,
    },
    "members of spaces": {
        "init": SPACES,
        "step": """
        both = {'a': (t % 3, np.abs(action)), 'b': np.array([t % 2, 2])}
        r = spaces.flatten(self.nested, both), spaces.flatten(self.one, t % 3), spaces.flatdim(self.nested) + t
        r += {'a': [n, action], 'b': both['b']} in self.nested, both in self.nested, np.uint8(t) in self.one
        r += self.many.contains([n, 1]), self.many.contains(np.array([t % 2, 1.0])), [n, 0, 0, 1, 0] in self.flags
        """,
    },
    "a seed sequence from __init__": {
        "init": "self.seeds = np.random.SeedSequence(2**100 + 5, spawn_key=(1,))",
        "step": "r = np.random.default_rng(self.seeds.spawn(2)[1]).random(), self.seeds.n_children_spawned",
    },
    "a graph's neighbours": {
        "init": "self.graph = Graph({0: {1: 2.0, 2: 3.0}, 1: {}, 2: {0: 5.0}})",
        "step": "r = [own + t for own in self.graph.successors(t % 3)]",
    },
    "scratch space that all copies share": "SCRATCH[:] = [x, n]; SCRATCH[0] += t; r = SCRATCH @ v[:2]",
    "odds and ends": {
        "init": "self.names = ['a', 'b']",
        "step": """
        gappy = np.where(v > 0, v, np.nan)
        self.names.append('a')
        r = np.fmax(gappy, x), np.fmin(n, gappy), np.fmax(gappy[0], gappy[1]), sorted(list({t, n, 3}))
        r += np.ones_like(self.names, dtype=float),
        """,
    },
    "interp1d": {
        "init": """
        xs, ys, make = [-1, -0.2, 0, 0.5, 1], [0, 2, 1, 5, 3], interpolate.interp1d
        self.lines = make(xs, ys), make(xs, ys, fill_value='extrapolate')
        self.stairs = tuple(make(xs, ys, kind, bounds_error=False, fill_value=(7, 8)) for kind in ('nearest', 'next'))
        self.held = make(range(5), ys, 'previous', fill_value='extrapolate')
        """,
        "step": """
        at = np.array([x * 2, -1, 0, 0.25, 1])
        r = self.lines[1](at), self.stairs[0](at), self.stairs[1](at), self.held([n, x + 2, t]), float(self.lines[0](x))
        try:
            r += self.lines[0](2 * x) + 1,
        except ValueError:
            pass
        """,
    },
    "splines and grids": {
        "init": """
        xs, ys = [-1, -0.2, 0, 0.5, 1], [0, 2, 1, 5, 0]
        self.cubic, self.round = interpolate.CubicSpline(xs, ys), interpolate.CubicSpline(xs, ys, bc_type='periodic')
        self.shaped, self.poly = interpolate.PchipInterpolator(xs, ys, extrapolate=False), np.poly1d([2, -1, 0.5])
        make = functools.partial(interpolate.RegularGridInterpolator, (xs[:4], [2, 0, -3]), self.table**2)
        self.map, self.open = make(bounds_error=False, fill_value=9.0), make(bounds_error=False, fill_value=None)
        """,
        "step": """
        at = np.array([x * 2, -1, 0, 1, n])
        r = self.cubic(at), self.round(at * 1.1), self.shaped(at), self.poly(at), self.poly(x), float(self.cubic(x))
        r += self.map([x, n]), float(self.map((x / 2, n / 2))), self.open([[x, n], [0.5, 2], [np.nan, 0]])
        """,
    },
    "counting and heaps": """
        r = math.gcd(t * 6, n * 4), math.factorial(t), math.comb(t * 5, t + n + 3), math.comb(2, t)
        r += math.isqrt(t * 10**17),
        heap = [(int(own), place) for place, own in enumerate(rng.integers(0, 5, t))]
        r += heapq.nsmallest(n, heap), heapq.nlargest(2, heap, key=lambda pair: pair[0])
        r += statistics.median(v[: t % 2 + 2]),
        heapq.heapify(heap)
        ordered = [-0.5, 0.5]; bisect.insort(ordered, x)
        r += heapq.heapreplace(heap, (3, n)), heap, ordered, list(itertools.pairwise(range(t % 4)))
        r += operator.attrgetter('unwrapped.t')(self),
    """,
    "more of NumPy": """
        g = self.table * x + rng.integers(0, 3, (4, 3))
        left, right = np.split(g, 2); left += 1
        r = g[None].swapaxes(0, -1)[1], g.swapaxes(1, 0), np.split(v, [1, t % 3 + 1]), np.meshgrid(v, [t, n])
        r += np.meshgrid(t, v, indexing='ij'),
        r += np.take(g, [t % 3, 0], 1), np.take(g, t % 4, axis=0), np.dstack((g, g))[0]
        r += np.diff(g, 2, 0), np.diff(v, prepend=n)
        r += np.select([v > 0, v < -0.5], [v, -v], 7), np.unique(g.round(), return_counts=True)
        r += np.setdiff1d([3, 1, t], [n]), np.add.reduce(v), stats.norm.sf(x, 1, 2)
        r += np.trapezoid(g, v), np.trapezoid(v, dx=t), np.max(v[v > 0], initial=-2), np.maximum.reduce(g)
        r += np.divide(t, v.round(), out=np.ones(3), where=v.round() != 0), special.softmax(g, 1)
    """,
    "gaps and changes in a window": {
        "init": TABLES,
        "step": """
        own, window = self.gappy.iloc[t : t + 5], self.df[['day', 'p']].iloc[t : t + 2]
        r = own.fillna(x).values, own.isna().values, own.diff().values, own.shift(2).values, own.median(), (-own).values
        r += window.astype(np.float32).fillna(0).values,
        """,
    },
    "warnings": """
        warnings.filterwarnings('ignore', category=RuntimeWarning); warnings.simplefilter('once')
        np.seterr(divide='warn'); warnings.warn(f'{x} is odd', stacklevel=2); r = x
    """,
    "seed sequences": {
        "reset": "self.seeds = np.random.SeedSequence(seed + 2**40)",
        "step": """
        first, second = self.seeds.spawn(2)
        r = np.random.default_rng(first).random(), np.random.Generator(np.random.PCG64(second.spawn(1)[0])).random()
        r += np.random.default_rng([t, 2**35, 0, 4, 5]).random(), self.seeds.generate_state(3) % 1000
        r += self.seeds.entropy % 1000, self.seeds.n_children_spawned
        """,
    },
    "rvs from a Generator": {"init": FROZEN, "step": "g = rng" + DRAWS},
    "rvs from a RandomState": {
        "init": FROZEN,
        "reset": "self.g = np.random.RandomState(seed)",
        "step": "g = self.g" + DRAWS,
    },
    "rvs from the global generator": {
        "init": FROZEN,
        "step": "np.random.seed(t); r = stats.norm.rvs(), self.frozen.rvs(), stats.poisson.rvs(3, random_state=t)",
    },
    "RandomState's binomial": """
        g = np.random.RandomState(t)
        r = [g.binomial(k, p, 4000).sum() for k, p in ((9, 0.3), (70, 0.5), (200, 0.4), (900, 0.8), (10**4, 0.01))]
        r = r, g.multinomial(t * 30, [0, 0.3, 0, 0.7]), g.multinomial(0, [0.5, 0.5]), g.rand()
    """,
    "small integers": """
        g = np.random.RandomState(t)
        r = rng.integers(-3, t * 9, 9, np.int8), rng.integers(256, size=5, dtype=np.uint8)
        r += rng.integers(1, dtype=np.int8),
        r += rng.integers(t * 5000, size=7, dtype=np.uint16), g.randint(0, t + 128, 9, np.uint8), rng.random(), g.rand()
    """,
    "interp of any table": """
        xp, at = rng.normal(size=t * 3 - 2) + np.linspace(-2, 2, t * 3 - 2), rng.normal(0, 2, 40)
        r = np.interp(x * 6, [5, 4, 3, 2, 1], [0, 1, 2, 3, 4]), np.interp(at, xp, np.arange(len(xp)), -5, 50)
        r += np.interp(np.sort(at), np.sort(xp), xp), np.interp([n, np.nan], [0, 1, 2], [np.inf, 1, 2])
    """,
    "clip of bytes": """
        small = np.array([t, 9], np.uint8)
        r = np.clip(small, 3, 5), small.clip(n, 300) if np.__version__ >= '2.1' else 0
    """,
    "filters": {
        "init": TABLES,
        "step": """
        df = self.df
        today = df[df['day'] == t]
        r = today['p'].values, today[today.tic == 'b'].p.sum(), df.loc[(df.day > t) & ~(df.p < x), 'p'].mean()
        r += len(today), today.index[0], isinstance(df.iloc[t], pd.Series), isinstance(df.iloc[t], tuple)
        r += df[(df.tic == 'abc'[t % 3]) | (df.p > 0.9)].iloc[0]['day'], df.p[df.p.between(x, 2)].count()
        r += today.loc[4 * t + 1, 'p'], (today.p - today.day).values, today[1:].p.tolist(), (today.p != 0).all()
        r += df[df.name == df.name.iloc[t]].day.values, today[df.p > x].empty, df.iloc[t]['name'] < 'n05'
        r += [label * row['p'] for label, row in today.tail(2).iterrows()], isinstance(today, pd.DataFrame)
        r += np.sum(self.gappy[t:]), np.mean(self.gappy[:t]), np.std(self.gappy[t:]), np.max(self.gappy[t : t + 3])
        """,
    },
    "any index of integers": {
        "init": TABLES,
        "reset": "self.data = self.stacked.loc[0]",
        "step": """
        self.data, other = self.stacked.loc[[0, 1, 2, 10][t % 4] if t < 9 else 38, :], self.mixed.loc[t]
        data = self.data
        r = data.p.values if isinstance(data, pd.DataFrame) else data.p, np.sum(other['day'])
        r += self.shuffled.loc[t, 'p'], self.shuffled.p[t], self.stacked.loc[t : t + 2, 'p'].values
        r += self.shuffled.loc[[t, 0], 'p'].values, self.df.iloc[::-2].loc[2 * t + 1, 'p']
        try:
            r += self.stacked.loc[t + 22, 'day'].sum(),
        except KeyError:
            r += -1,
        """,
    },
    "an index of dates": {
        "init": TABLES,
        "reset": "self.now = self.timed.index[0]",
        "step": """
        self.now += pd.Timedelta(hours=7)
        df, last = self.df, self.now + timedelta(days=1)
        r = self.timed.loc[self.now, 'p'], self.timed.loc[self.now : last].p.values, self.timed.p[self.days[t]]
        r += df[df.time > self.now].day.min(), df[df.date == self.now.date()].p.values, self.timed.index[-t].hour
        r += (df.time[:t] < '2024-01-01').sum(), (df.time.iloc[t] - df.time[0]) / pd.Timedelta('1h')
        r += self.now >= df.time[5], self.now.date() == df.date.iloc[t + 1], self.timed[self.now :].index[1].day
        """,
    },
    "the calendar": {
        "init": "self.start = pd.Timestamp('1890-01-01 00:00:01')",
        "step": """
        names = 'year month day hour minute second dayofweek dayofyear days_in_month week quarter is_month_end'
        r = [0] * 12
        for days in range(t, 80_000, 97):
            now = self.start + timedelta(days, 7919 * days % 86_400)
            for place, name in enumerate(names.split()):
                r[place] = (r[place] * 31 + getattr(now, name)) % 99_991
        """,
    },
    "dates that advance": {
        "init": "self.holidays, self.prices = {date(2024, 2, 29), date(2024, 3, 2)}, {date(2024, 3, 1): 5.0}",
        "reset": "self.now = self.first = datetime(2024, 2, 26 + seed % 3, 6)",
        "step": """
        self.now += timedelta(hours=9 + x, microseconds=n / 2) - timedelta(minutes=5) * t
        gone, self.note = self.now - self.first, self.now.strftime('%H:%M')
        r = self.now.hour, self.now.microsecond, self.now.weekday(), gone.days, gone.seconds, gone.total_seconds()
        r += self.now.date() in self.holidays, self.prices.get(self.now.date(), 0), gone // timedelta(hours=1)
        r += self.now < datetime(2024, 3, 1), (date(2024, 3, t) - gone).day, self.now == None
        """,
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_it_gives_what_the_original_gives(name):
    if name == "RandomState's binomial" and os.name == "nt":
        pytest.xfail("on Windows, RandomState's arrays are int32, and compiled ones int64")
    parts = BODIES[name] if isinstance(BODIES[name], dict) else {"step": BODIES[name]}
    assert_alike(written(**parts, module=MODULE), count=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("warnings.simplefilter('error')", "makes a warning raise"),
        ("np.seterr(all='raise')", "makes a warning raise"),
        ("self.action_space.seed()", "from the system"),
        ("r = SCRATCH[0]; SCRATCH[:] = x", "every copy"),
        ("own = SCRATCH; r = own[0]; own[:] = x", "every copy"),
        ("own = SCRATCH; own[:] = own; own[0] += x", "every copy"),
        ("SCRATCH[1:] = x; r = SCRATCH[0]", "every copy"),
        ("if n: SCRATCH[:] = x\nr = SCRATCH[0]", "every copy"),
        ("SCRATCH[:] = x; r = self.kept[0] if t > 1 else 0; self.kept = [SCRATCH]", "every copy"),
        ("r = stats.cauchy.rvs(random_state=rng)", "this distribution"),
        ("r = self.df.set_index('name').p.iloc[t:].loc[t]", "an index of integers or of dates"),
        ("r = self.shuffled.loc[t : t + 2].p.sum()", "sorted index"),
        ("r = (self.df.p[t:] - self.df.p[1:]).sum()", "would align"),
        ("r = isinstance(self.df.name.iloc[t], str)", "isinstance of a pandas object"),
        ("r = self.timed.p[t]", "not of the index's kind"),
        ("r = (self.days[t] - pd.Timestamp('2020', tz='UTC')).days", "time zone"),
        ("r = self.days[t].replace(hour=0).day", "this part of a date"),
    ],
)
def test_what_would_differ_is_refused(body, reason):
    with pytest.raises(UsageError, match=f"(?i){reason}"):
        compiled(written(body, init=TABLES, module=MODULE))


WRAPPERS = {
    "a stack of frames": lambda env: wrappers.FrameStackObservation(env, 3),
    "a delay": lambda env: wrappers.DelayObservation(env, 2),
    "several": lambda env: wrappers.TimeAwareObservation(wrappers.RescaleAction(wrappers.ClipReward(env, -2, 0), 0, 1)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRAPPERS)
def test_gymnasiums_own_wrappers_compile(name):
    assert_alike(lambda: WRAPPERS[name](gymnasium.make("Pendulum-v1", max_episode_steps=12)), tolerance=1e-5)
