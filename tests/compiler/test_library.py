"""Each function of the library against the one that it replaces."""

import os

import pytest
from bodies import assert_alike, written

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

GRID = "        g = self.table * x + rng.integers(0, 3, (4, 3))"
FRAME = {
    "module": "import pandas as pd",
    "init": """
    self.df = pd.DataFrame({'open': np.arange(30) * 1.5, 'close': np.sin(np.arange(30)), 'volume': np.arange(30) ** 2})
    self.dated = self.df.assign(day=pd.date_range('2020', periods=30), kind=['a', 'b', 'c'] * 10)
    self.frames, self.names, self.prices = [self.df, self.df * 2], ['close', 'open'], self.df['close']
    """,
}

BODIES = {
    "math": """
        r = math.sin(x), math.atan2(x, n), math.exp(x), math.log(t), math.log(t, 2), math.floor(x * 3), math.ceil(x)
        r += math.hypot(x, n), math.dist(v, (0, 1, n)), math.radians(x), math.copysign(1, x), math.erf(x), math.isnan(x)
        r += math.pow(t, x), math.isclose(x, 0, abs_tol=0.3), math.fabs(n), math.prod([t, n]), math.fmod(x, 0.3)
        r += math.tanh(n),
    """,
    "ufuncs": """
        r = np.sin(v), np.exp(action), np.sqrt(x), np.abs(v), np.sign(v), np.sign(n), np.floor(v * 3), np.maximum(v, 0)
        r += np.minimum(n, action), np.arctan2(v, x), np.square(n), np.power(v, 2), np.mod(v, 0.3), np.deg2rad(x)
        r += np.isnan(v),
        r += np.logical_and(v > 0, n), np.logical_not(v > 0), -v, ~(v > 0), np.tanh(x), np.log1p(np.abs(v))
        r += np.hypot(x, n),
    """,
    "clip, where and round": """
        r = np.clip(x, 0, 0.5), np.clip(n, 0, 2), np.clip(action, -0.2, 0.2), np.clip(v, [0, -1, 0], v[::-1] + 2)
        r += v.clip(min=0),
        r += np.clip([x, n], None, 0), np.where(v > 0, v, 0), np.where(n > 0, 1, x), np.round(v, 1)
        r += np.nan_to_num(v / n),
        r += np.isclose(v, 0, atol=0.3), np.allclose(v, x), np.clip(action, self.action_space.low, 0), np.where(v > 0)
        np.clip(v, 0, 1, out=v)
        r += (v,)
    """,
    "making arrays": """
        r = np.array([n, x, True]), np.array([n, t]), np.array([action[0], action[1]])
        r += np.array([[n, 1], [t, 2]], np.float32),
        r += np.array([i for i in range(n)]), np.zeros((t % 3, 2)), np.ones(2, int), np.full(2, x)
        r += np.zeros_like(action),
        r += np.arange(n), np.arange(0, t, 2.5), np.linspace(0, x, 4), np.eye(t % 3 + 1), np.asarray((v, v))
        r += np.float32(x),
        r += np.eye(4)[n], np.array(x), np.array([x > 0]), np.array(deque([x, 1])), np.atleast_1d(x)
    """,
    "joining": """
        r = np.concatenate([v, [n], action]), np.concatenate((action, action)), np.append(v, t), np.hstack([x, v])
        r += np.stack([v, v * 2], axis=1), np.vstack([v, v]), np.column_stack([v, v]), np.concatenate([v] * (t % 2 + 1))
        r += np.roll(v, n), np.tile(v, 2), np.repeat(v, 2), np.delete(v, t % 3), np.insert(v, 1, n)
        r += np.pad(v, (1, t % 2)),
    """,
    "shapes": GRID
    + """
        r = g.T, g.reshape(-1, 6), g.flatten(), g.T.ravel(), g[None].squeeze(), np.expand_dims(v, 1), g.shape
        r += g.size, np.roll(g, -1, axis=0), np.flip(v), np.rot90(g, t), v.tolist(), v[:1].item()
        g[:, 0].reshape(2, 2)[1, 0] = g[:, 1:2].reshape(-1)[3] = g[:, 2].ravel()[0] = g.T.reshape(-1)[1] = t
        r += g.copy(), g[::-1, ::-1].reshape(2, 6)
    """,
    "slices": GRID
    + """
        r = g[n], g[-1, n % 3], g[n:], g[::-1, 1], g[:, ::2], g[n : n + 2, 1:], v[:t], v[-t:], g[..., 0], v[:, None]
        r += g[tuple([n % 2] * 2)], g[1][2]
    """,
    "masks and index arrays": GRID
    + """
        r = v[v > 0], g[g > 2], g[[0, n]], g[:, [2, 0]], g[[0, 1], [n % 3, 0]], g[g[:, 0] > 1], np.argwhere(g > 3)
        g[g < 1] = 9
        v[[0, 2]] = n, t
        v[v > 0] *= 2
        g[[1, 2], 0] += 1
        r += g, v
    """,
    "reductions": GRID
    + """
        r = g.sum(), g.sum(axis=0), g.mean(1), g.max(), g.min(axis=0), g.argmax(), np.std(v), g.var(0)
        r += np.sum(v > 0), np.mean([n, t]), np.any(v > 0), (g > 0).all(axis=1), np.prod(v), np.median(g)
        r += np.count_nonzero(g > 1), np.cumsum(v), np.diff(v), g.sum(1, keepdims=True)
        r += np.average(v, weights=[1, 2, 3]), np.percentile(g, 30), np.ptp(v), np.mean([]), np.max([x, n])
    """,
    "sums round as NumPy's": """
        a = rng.random(t * 31).astype(np.float32); r = (float(a.sum()) - a.astype(float).sum()) * 1e6, a.mean()
    """,
    "products": GRID
    + """
        r = g @ v, v @ v, g.T @ g, np.dot([1, n, 2], v), v @ g.T, np.linalg.norm(v), np.linalg.norm(g, axis=1)
        r += np.linalg.norm(v, 1), np.outer(v, v), np.cross(v, [1, 0, n])
        r += np.linalg.solve(g[:3] + 50 * np.eye(3), v), np.linalg.inv(g[:3] + 50 * np.eye(3))
    """,
    "searches": """
        r = np.sort(v), np.argsort(v, kind='stable'), np.searchsorted([0, 0.5], x), np.digitize(v, [-0.5, 0, 0.5])
        r += np.unique([n, t, 1]),
        r += np.interp(x, [-0.5, 0, 0.5], [1, 5, 2]), np.bincount([t % 3, 1], minlength=4), np.array_equal(v, [x, 0, 0])
        r += np.flatnonzero(v > 0), np.unravel_index(t, (4, 4)), np.polyval([1, 2, n], x), np.isin(n, [1, 2]), x in v
    """,
    "rarer functions": """
        m = np.diag(v)
        np.fill_diagonal(m[::-1], t)
        np.add.at(v, [0, 0], 1)
        r = np.maximum.accumulate(v), np.subtract.outer(v, v), np.r_[x, action], np.r_[n, [1, 2]], m, np.trace(m)
        r += [np.convolve(v, [1, n], mode) for mode in ('full', 'same', 'valid')], np.heaviside(n, 0.5), np.inner(v, v)
        r += np.logaddexp(v, x), np.nanmax(v / n), [a * b for (a, _), b in np.ndenumerate(m)], list(np.ndindex(t % 3))
    """,
    "rarer arguments": """
        g, c = self.table * rng.normal(size=(4, 3)), collections.Counter([n, t % 3, 1])
        r = np.sort(g, axis=0), np.sort(g), g.sum(axis=(0, 1)), g[None].max(axis=(0, -1)), np.array(x, ndmin=2), c[9]
        r += c.most_common(2), rng.multivariate_normal([0, x], [[1, 0.5], [0.5, 2]], 2)
        r += np.random.RandomState(t).multivariate_normal(v[:2], [[1, 0.5], [0.5, 2]]),
        r += np.random.Generator(np.random.PCG64(t)).random(),
    """,
    "a DataFrame's arithmetic": FRAME
    | {
        "step": """
        w = self.df.iloc[t : t + 5]
        r = ((w - w.mean()) / w.std()).values, (self.df.iloc[t] / self.df.max()).values, (1 - w['open'] * 2).values
    """
    },
    "SciPy": {
        "module": "from scipy import special\nfrom scipy.stats import norm",
        "step": "r = norm.cdf(x), norm.pdf(v, 1, 2), special.erf(action), special.expit(x), special.ndtr(n)",
    },
    "dataclasses": {
        "module": "@dataclasses.dataclass(frozen=True)\nclass State:\n    level: float = 0\n    age: int = 0",
        "reset": "self.state = State(); self.space = spaces.Discrete(self.size)",
        "step": """
        self.state = dataclasses.replace(self.state, level=self.state.level + x)
        r = list(dataclasses.asdict(self.state).values()), self.state == State(), self.space.n
        """,
    },
    "lists": {
        "reset": "self.a = [3, 1]",
        "step": """
        a = self.a
        a.append(n); a.insert(n, t); a.extend([1, x]); a.remove(1)
        r = a.pop(), a.pop(0), a.index(t) if t in a else None, a.count(1), a[1:], a[::-2], a + [1]
        r += sorted(a, reverse=True),
        a[:1] = [7, 8]; del a[-1]; a.reverse()
        r += a, a == [3], (n, 1) < (0, t), [n] * n, sorted([(n, 1), (0, t)]), bisect.bisect([0, 1], x)
        r += tuple(a) == (1, 2),
        """,
    },
    "deques and heaps": {
        "init": "self.window = deque(maxlen=3)",
        "reset": "self.window.clear(); self.line = deque([0] * 2); self.events = []",
        "step": """
        self.window.append(x); self.line.appendleft(n); self.line.rotate(n)
        for y in v:
            heapq.heappush(self.events, (y, t))
        r = np.mean(self.window), list(self.window), self.window[0], self.line.popleft(), sum(self.line)
        r += heapq.heappop(self.events), self.events
        self.line += [t]
        r += list(self.line), np.diff(v > 0)
        copy.copy(self.window).append(9)
        r += list(self.window),
        """,
    },
    "hash tables": {
        "module": "MOVES = {0: (0, 1), 1: (1, 0), 2: np.array([1, 1])}",
        "init": "self.costs = {(i, j): i * j for i in range(-4, 5) for j in range(13)}",
        "reset": "self.visits, self.named, self.groups = {}, {'a': 1}, collections.defaultdict(list)",
        "step": """
        self.visits[n, t % 2] = self.visits.get((n, t % 2), 0) + 1
        self.visits.pop((0, 0), None)
        self.named['ab'[t % 2]] = t
        self.groups[n].append(t)
        r = list(self.visits.items()), self.costs[n, t], MOVES[t % 3], MOVES.get(n), len(self.named)
        r += list(self.groups.values()),
        r += self.groups.copy()[9], copy.deepcopy(self.groups)[9], copy.copy(collections.Counter([n]))[9]
        """,
    },
    "sets": {
        "init": "self.walls = {(0, 1), (2, 2), (1, 3)}",
        "reset": "self.seen = set()",
        "step": """
        self.seen.add((n, t % 4)); self.seen.discard((1, 1)); self.seen |= {(t, t)}
        r = len(self.seen), (n, t) in self.walls, tuple(np.array([n, t])) in self.seen
        r += sorted(self.seen - self.walls), n in {1, 2}
        r += sum(a for a, _ in self.seen), len({int(y * 2) for y in v}), len(self.seen & self.walls)
        """,
    },
    "itertools": """
        r = list(itertools.product(range(t % 3), (n, 1))), list(itertools.combinations(v, 2))
        r += list(itertools.accumulate(v)), list(itertools.chain(v, [n]))
    """,
    "generator": """
        r = rng.random(), rng.random(2), rng.uniform(-1, t), rng.uniform([0, 1], v[:2] + 3), rng.normal(x, 2)
        r += rng.normal(size=(2, 2)),
        r += rng.integers(t), rng.integers(-3, 3, 4), rng.integers([2, 9]), rng.integers(1, 2**40)
        r += rng.integers(0, 3, endpoint=True),
        r += rng.poisson(t * 3), rng.poisson([1, 2]), rng.exponential(2), rng.binomial(t * 20, 0.3)
        r += rng.gamma(2, scale=3), rng.beta(1, t)
        r += rng.lognormal(), rng.standard_normal(2), rng.geometric(0.3), rng.triangular(0, 1, 3), rng.weibull(2)
        r += rng.standard_t(3),
        r += rng.dirichlet([1, 2]), rng.multinomial(9, [0.2, 0.3, 0.5]), rng.random(dtype=np.float32), rng.laplace()
    """,
    "generator's choices": """
        a = [1, 2, 3, t]
        rng.shuffle(a); rng.shuffle(v)
        r = rng.choice(5), rng.choice(a), rng.choice(3, p=[0.1, 0.2, 0.7]), rng.choice(9, 4, replace=False)
        r += rng.choice(v, size=2), a, v
        r += rng.choice(4, 3, False, [0.7, 0.1, 0.1, 0.1]), rng.permutation(4), rng.choice([(0, 1), (2, 3)])
        r += rng.choice(['a', 'b']) == 'a',
    """,
    "a generator made in reset": {
        "reset": "self.own = np.random.default_rng(seed + 2**33)",
        "step": "r = self.own.normal(), self.own.integers(9)",
    },
    "np.random": {
        "reset": "self.own = np.random.RandomState(seed)",
        "step": """
        g, a = self.own, [1, 2, 3]
        g.shuffle(a)
        r = g.rand(), g.rand(2), g.randn(), g.randn(3), g.randint(t), g.randint(2, 900, size=2), g.normal(1, 2)
        r += g.uniform(0, t), a
        r += g.choice(a), g.choice(3, p=[0.5, 0.2, 0.3]), g.choice(6, 2, replace=False), g.poisson(t * 2)
        r += g.exponential(2), g.random()
        r += g.binomial(t, 0.4), g.binomial(t * 50, 0.6), g.binomial(0, 0.5), g.gamma(t / 4, 2), g.beta(t / 4, 0.5)
        r += g.lognormal(), g.weibull(2)
        r += g.dirichlet([1, 2]), g.permutation(3), g.triangular(0, 1, 2), g.multinomial(5, [0.5, 0.5])
        r += g.binomial(3, 0.0), g.rand()
        """,
    },
    "random": {
        "reset": "self.own = random.Random(seed)",
        "step": """
        g, a = self.own, [1, 2, 3]
        g.shuffle(a)
        r = g.random(), g.uniform(1, t), g.randint(0, t), g.randrange(1, 20, 3), g.choice(a), g.gauss(0, 1)
        r += g.normalvariate(0, 1), a
        r += g.choices(a, weights=[1, 2, t], k=2), g.choices(a), g.sample(a, 2), g.sample(range(100), 3)
        r += g.expovariate(2), g.betavariate(2, 3)
        r += g.choice([(0, 1), (2, 3)]), g.choice(['a', 'b']) == 'a', g.triangular(0, 1), g.choice([True, False])
        """,
    },
    "spaces": {
        "init": "self.one, self.box = spaces.Discrete(4), spaces.Box(0, 1, (3,), np.float32)",
        "step": """
            r = self.one.contains(n), self.one.contains(x), self.box.contains(action), self.box.high * x
            r += self.one.n + t,
        """,
    },
    "a DataFrame's cells": FRAME
    | {
        "step": """
        df, row = self.df, self.df.iloc[t]
        r = df.iloc[t]['close'], df['close'].iloc[t], df.loc[t, 'volume'], df.at[t, 'open'], df.iloc[t, 1]
        r += df.close[t], row.open
        r += df['open'].values[t], self.prices[t], self.prices.iloc[-t], row.values, row[self.names].values
        r += row.get('no', 3), len(df)
        r += self.dated.iloc[t]['volume'], self.dated.loc[t, self.names].values.astype(np.float32)
        r += self.dated['kind'].iloc[t] == 'a',
        r += self.dated.day.iloc[t].day_of_week, self.dated.iloc[t]['day'].day, df['close'].max()
        r += df.loc[t].to_numpy(), self.dated.loc[t, 'kind'] == 'b'
    """
    },
    "a DataFrame's windows": FRAME
    | {
        "reset": "self.episode = self.frames[self.np_random.integers(2)].iloc[3:20].reset_index(drop=True)",
        "step": """
        df, self.row = self.df, self.episode.iloc[t]
        r = df.iloc[t : t + 2].values, df.loc[t : t + 2, 'close'].values, df['close'].iloc[:t].mean()
        r += df.iloc[t : t + 4]['open'].std(),
        r += df[self.names].iloc[t : t + 2].to_numpy(), self.episode.loc[t, 'close']
        r += np.mean(df['close'][t : t + 3]), self.row['open']
        r += np.array(df.iloc[t]), df.iloc[t : t + 2, :2].values, df.iloc[t].drop('open').values
    """,
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_it_gives_what_the_original_gives(name):
    if name == "np.random" and os.name == "nt":
        pytest.xfail("on Windows, RandomState's arrays are int32, and compiled ones int64")
    if "DataFrame" in name or name == "SciPy":
        pytest.importorskip("scipy" if name == "SciPy" else "pandas")
    assert_alike(written(**BODIES[name]) if isinstance(BODIES[name], dict) else written(BODIES[name]))
