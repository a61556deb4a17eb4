"""The library at the edges of its inputs: NaNs, empty counts, narrow dtypes, odd column names."""

import re

import pytest
from bodies import assert_alike, made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate

MODULE = """
import operator, statistics
@dataclasses.dataclass
class Job:
    work: float
@dataclasses.dataclass
class Shop:
    jobs: list
"""
FRAMES = {
    "module": "import pandas as pd",
    "init": """
        k = np.arange(40)
        self.df = pd.DataFrame({'p': np.sin(k), 'k': k % 3, 'gaps': np.where(k % 4, k, np.nan)})
        self.named = pd.DataFrame({'order': k * 2.0, 'data': k * 3.0, 'rows': k * 5.0, 'size': k * 7.0})
        self.numbered = pd.DataFrame({1: k, 0: k / 7})
        self.narrow = pd.DataFrame({'u': k.astype('u1'), 'q': k.astype('f4') / 7, 'on': k % 3 == 0})
        self.twice = pd.DataFrame(np.arange(80.0).reshape(40, 2), columns=['a', 'a'])
        self.names = pd.Series([None, *(f'n{one}' for one in k)], dtype=object)
        self.grades = pd.Series(pd.Categorical(list('cba') * 9, list('cba'), ordered=True))
    """,
}


def each_caught(*lines):
    return "r = []\n" + "".join(f"try: r.append({line})\nexcept Exception: r.append(-1)\n" for line in lines)


NUMPY = {
    "NaNs in order": """
        a = np.array([x, np.nan if n else 2, 1, np.nan if t % 2 else x])
        r = np.sort(a), np.argsort(a, kind='stable'), np.median(a), np.percentile(a, 40)
        r = r, np.unique(a, return_counts=True), np.searchsorted(np.sort(a), a), np.searchsorted([0, 1], a, 'right')
    """,
    "norms": "r = np.linalg.norm(v * n, 0), np.linalg.norm(v, -np.inf)",
    "weights": "a = np.array([t, 90], np.int8); r = np.average(a, weights=a), np.average(action, weights=[1, 2, 3])",
    "tiles": "r = np.tile(v, (2, 1, 2)), np.tile(v, t % 3)",
    "spacing": """
        r = np.linspace(v, 1, 3), np.linspace(-t, 0, 4, dtype=int), np.linspace(action[0], 1, 3)
        r = r, np.arange(0.5, t, 1.5, dtype=int), np.linspace(0, t, t % 3, endpoint=False)
    """,
    "an endless iterator": "r = np.fromiter(itertools.count(t), float, 3)",
    "iterators that are made before their list grows": """
        a = [1, t]
        back, pairs, twos = reversed(a), itertools.product(a, repeat=2), itertools.combinations(a, 2)
        a.append(9)
        r = list(back), list(pairs), list(twos)
    """,
    "single numbers": "r = (v[0] > 0).sum() + (v[1] > 0).sum(), statistics.mean([np.int64(t), np.int64(2)])",
    "asdict": "r = dataclasses.asdict(Shop([Job(x)]))['jobs'][0]['work']",
    "objects that are drawn": """
        jobs = rng.choice([Job(x), Job(1.0)], 3)
        r = [job.work for job in jobs[1:]], jobs[0].work, len(jobs), 'a' in rng.choice(['a', 'b'], 2)
    """,
    "what NumPy rejects": each_caught(
        "np.insert(v, t, 5)",
        "np.bincount(np.array([n, 1]))",
        "np.unravel_index(t, (2, 3))",
        "np.percentile(v, x * 100)",
        "np.squeeze(np.ones((t % 2 + 1, 2)), 0)",
        "np.average(v, weights=[n, 1, 0])",
        "operator.index(x)",
    ),
    "what a generator rejects": each_caught("rng.uniform(0, x)", "rng.choice(2, p=[0.5 + n / 1e5, 0.5])"),
}
PANDAS = {
    "columns named as the stand-in's parts": """
        row, w = self.named.iloc[t], self.named.iloc[t : t + 2]
        r = row.order, row.data, row.rows, w.order.sum(), w.rows.values
    """,
    "columns named by numbers": "r = self.numbered.iloc[t, [1, 0]].values, self.numbered.loc[t, 1] ^ 1",
    "part of a row": """
        row = self.df.iloc[t]
        part = row[['k']].to_numpy(copy=True)
        part[0] = 0.5
        r = part, row.iloc[1:].sum(), row.iloc[-1]
    """,
    "to_dict": "q = self.narrow[['q']].iloc[t].to_dict()['q']; r = (q + 1e-9 - q) * 1e9",
    "a Series as an index": "w = self.df.iloc[t : t + 3]; v[w['p'] > 0] = 1; r = v[w['p'] < 0.5], v[w['k']]",
    "a Series that is drawn from": "r = rng.choice(self.df['p'].iloc[t : t + 3], 2), rng.choice(self.df['k'])",
    "gaps": "w = self.df['gaps'].iloc[t : t + 2]; r = np.average(w), np.median(w), np.any(w * 0), np.all(w)",
    "a negated mask": "r = (-self.narrow['on'].iloc[t : t + 3]).values",
}


@pytest.mark.parametrize("name", NUMPY)
def test_numpy_is_as_in_python(name):
    assert_alike(written(NUMPY[name], module=MODULE), count=1, steps=24)


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_is_as_in_python(name):
    pytest.importorskip("pandas")
    assert_alike(written(PANDAS[name], **FRAMES), count=1, steps=24)


def test_a_normal_of_no_width_is_as_in_python():
    pytest.importorskip("scipy")
    assert_alike(written("r = norm.pdf(x, 0, n), norm.cdf(v, scale=n)", module="from scipy.stats import norm"))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("a = self.table.T * t; a.ravel()[1] = -1; r = a", "a view or a copy"),
        ("a = np.zeros_like((self.table * t).T); flat = np.reshape(a, -1); flat += 1; r = a", "a view or a copy"),
        ("z = np.array(x); np.atleast_1d(z)[0] += 1; r = z", "a view of one element"),
        ("z = np.array(x); z.reshape(1)[0] += 1; r = z", "a view of one element"),
        ("z = np.squeeze(v[:1]); v[0] = 3; r = z", "a view of one element"),
        ("r = np.nansum(np.array([t], np.uint8)) - 50", "unsigned"),
        ("r = np.array([t], np.uint8).cumsum() - 50", "unsigned"),
        ("r = max({t, -t}, key=abs)", "a set that changes"),
        ("r = next(iter({t, 50, 9}))", "a set that changes"),
        ("r = sum(rng.random() * k for k in {t, 50, 9})", "a set that changes"),
    ],
)
def test_what_may_differ_is_left_to_python(step, reason):
    assert reason in " ".join(translate(made(step)).context.by_design)


def test_a_write_through_an_array_in_row_order_is_compiled():
    task = assert_alike(written("a = self.table * t; a.ravel()[t - 1] = -1; r = a"))
    assert not task.comparison.program.context.by_design


def _assert_refused(step, reason, **parts):
    with pytest.raises(RefusalError, match=rf"body.py, line \d+:\n.*\n.*{re.escape(reason)}"):
        translate(made(step, **parts))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("r = np.sum(rng.choice(['a', 'b'], 5) == 'a')", "an array of strings or objects"),
        ("r = rng.choice(['a', 1]) == 1", "turn these numbers into strings"),
        ("r = copy.deepcopy(rng).random()", "copy of a Generator"),
        ("r = np.sum(np.array([t, 127]), dtype=np.int8)", "dtype of a reduction"),
    ],
)
def test_numpy_is_refused(step, reason):
    _assert_refused(step, reason)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("r = self.named.iloc[t].size", "`size` of a pandas object"),
        ("r = 'p' in self.df.iloc[t : t + 2].columns", "`columns` of a pandas object"),
        ("w = self.df.iloc[t : t + 2]; w.columns = ['a', 'b', 'c']", "etting `columns`"),
        ("r = self.df.iloc[t][0]", "not the name of a column"),
        ("r = self.twice.iloc[t, 1]", "column names repeat"),
        ("r = (self.narrow[['u', 'q']].iloc[t : t + 2] * 50).values", "columns of one dtype"),
        ("r = np.flip(self.df['p'].iloc[t : t + 3])[t]", "hands this over to pandas"),
        ("r = {'n1': 2}.get(self.names.iloc[t], 0)", "a column of many names"),
        ("r = self.names.iloc[t - 1] is None", "a column of objects"),
        ("r = self.names.iloc[t][:1] == ('n',)", "of a pandas object"),
        ("r = (self.grades.iloc[t : t + 2] < 'b').sum()", "order of categories"),
    ],
)
def test_pandas_is_refused(step, reason):
    pytest.importorskip("pandas")
    _assert_refused(step, reason, **FRAMES)
