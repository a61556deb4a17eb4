import numpy as np
import pytest

from upslope.records.outcomes import Result
from upslope.studies.search.verdict import LOOKS, is_final, judge


def runs(trial, returns):
    return [Result("verdict", trial, i, {}, x, x, 0, "failed" if x is None else None) for i, x in enumerate(returns)]


def test_the_interval_is_students_for_pairs():
    """The differences are 1 to 6: a mean of 3.5, and a standard error of 0.7638."""
    verdict = judge(runs(4, [11, 52, 33, 4, 95, 26]), runs(0, [10, 50, 30, 0, 90, 20]), 0)
    assert (verdict.trial, verdict.seeds, verdict.gain) == (4, 6, True)
    assert (verdict.low, verdict.high) == pytest.approx((1.537, 5.463), abs=1e-3)


@pytest.mark.parametrize(("seeds", "t"), LOOKS.items())
def test_the_table_holds_students_percentiles(seeds, t):
    assert np.quantile(np.random.default_rng(0).standard_t(seeds - 1, 400_000), 0.975) == pytest.approx(t, abs=0.02)


@pytest.mark.parametrize("noise", ["standard_normal", "standard_exponential", "standard_cauchy"])
def test_noise_is_taken_for_a_gain_once_in_twenty_times_at_most(noise):
    def gains(ours, theirs):
        verdicts = (judge(runs(1, ours[:seeds]), runs(0, theirs[:seeds]), 0) for seeds in LOOKS)
        return next((verdict.gain for verdict in verdicts if is_final(verdict)), False)

    draws = getattr(np.random.default_rng(0), noise)((1500, 2, max(LOOKS))).tolist()
    assert 0.01 < np.mean([gains(*pair) for pair in draws]) < 0.06


def test_a_failure_counts_as_the_worst_return():
    verdict = judge(runs(1, [None, 5, 5, 5, 5, 5]), runs(0, [4] * 6), worst=-7)
    assert (verdict.mean_return, verdict.gain) == (3, False)
    assert judge(runs(1, [5] * 6), runs(0, [None] * 6), worst=5).gain
    assert not judge(runs(1, [5] * 6), runs(0, [5] * 6), worst=0).gain
