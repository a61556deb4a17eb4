"""A 95% interval covers 95%."""

import numpy as np
import pytest
import scipy.stats

import upslope
from upslope.evaluation import stats

TRIES = 4000  # so that a share of 95% is known to 0.35%


@pytest.mark.parametrize("df", [1, 2, 3, 9, 99, 300, 301, 10_000])
def test_the_quantile_is_students(df):
    assert stats.t_quantile(df) == pytest.approx(scipy.stats.t.ppf(0.975, df), rel=1e-5)


@pytest.mark.parametrize("count", [3, 10, 100])
def test_the_interval_of_a_mean_covers_it(count):
    samples = np.random.default_rng(0).normal(size=(TRIES, count)).tolist()
    spans = [upslope.Evaluation(returns, [1] * count, 0, {}).interval for returns in samples]
    assert 0.94 <= np.mean([low < 0 < high for low, high in spans]) < 0.965


@pytest.mark.parametrize("count", [3, 4, 5, 7, 8, 10, 100])
def test_the_interval_of_an_interquartile_mean_covers_it(count):
    low, high = stats.interval(np.random.default_rng(0).normal(size=(count, 10 * TRIES)), trimmed=True)
    assert 0.94 <= np.mean((low < 0) & (high > 0)) < 0.98


@pytest.mark.parametrize("count", [10, 100])
def test_equal_controllers_are_seldom_told_apart(count):
    pairs = np.random.default_rng(0).normal(size=(TRIES, 2, count))
    assert np.mean(["do not tell" not in stats.of_pairs("A", "B", stats.paired(*pair)) for pair in pairs]) <= 0.06


@pytest.mark.parametrize("count", [5, 10])
def test_equal_groups_of_seeds_are_seldom_told_apart(count):
    pairs = np.random.default_rng(0).normal(size=(TRIES, 2, count))
    assert np.mean(["do not tell" not in stats.compare("A", a, "B", b) for a, b in pairs]) <= 0.06


def test_groups_are_told_apart_where_yuens_test_does():
    for a, b in np.random.default_rng(1).normal([[0], [1.2]], 1, size=(200, 2, 8)):
        p = scipy.stats.ttest_ind(a, b, trim=0.25, equal_var=False).pvalue
        assert 0.015 < p < 0.05 or ("do not tell" not in stats.compare("A", a, "B", b)) == (p < 0.05)


def test_a_hundred_skewed_returns_are_covered():
    low, high = stats.interval(np.random.default_rng(0).lognormal(size=(100, 5 * TRIES)))
    assert np.mean((low < np.exp(0.5)) & (high > np.exp(0.5))) >= 0.935  # Student's alone covers 92%
