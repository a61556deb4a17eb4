import itertools

import numpy as np

from upslope.search.results import TrialResult
from upslope.search.verdict import LOOKS, interval, is_final, judge


def runs(trial, returns):
    return [
        TrialResult("verdict", trial, i, {}, x, x, 0, "failed" if x is None else None) for i, x in enumerate(returns)
    ]


def test_six_seeds_show_a_gain_only_if_each_does():
    verdict = judge(runs(4, [11, 52, 33, 4, 95, 926]), runs(0, [10, 50, 30, 0, 90, 20]), 0)
    assert verdict._asdict().items() >= {"trial": 4, "seeds": 6, "low": 1, "high": 906, "gain": True}.items()
    assert not judge(runs(4, [9, 52, 33, 4, 95, 926]), runs(0, [10, 50, 30, 0, 90, 20]), 0).gain


def test_the_interval_ends_where_flipping_signs_rejects():
    gaps, signs = np.random.default_rng(0).exponential(size=12), np.array(list(itertools.product([1, -1], repeat=12)))

    def chance(centred):
        return np.mean(signs @ centred >= centred.sum() - 1e-12)

    low, high = interval(gaps.tolist())
    assert chance(gaps - low + 1e-9) <= 0.025 < chance(gaps - low - 1e-9)
    assert chance(high + 1e-9 - gaps) <= 0.025 < chance(high - 1e-9 - gaps)


def test_noise_is_taken_for_a_gain_about_once_in_twenty_times():
    def gains(ours, theirs):
        verdicts = (judge(runs(1, ours[:seeds]), runs(0, theirs[:seeds]), 0) for seeds in LOOKS)
        return next((verdict.gain for verdict in verdicts if is_final(verdict)), False)

    draws = np.random.default_rng(0).standard_exponential((500, 2, max(LOOKS))).tolist()
    assert 0.02 < np.mean([gains(*pair) for pair in draws]) < 0.075  # 0.045, within three standard errors


def test_a_failure_counts_as_the_worst_return():
    verdict = judge(runs(1, [None, 5, 5, 5, 5, 5]), runs(0, [4] * 6), worst=-7)
    assert (verdict.mean_return, verdict.gain) == (3, False)
    assert judge(runs(1, [5] * 6), runs(0, [None] * 6), worst=5).gain
    assert not judge(runs(1, [5] * 6), runs(0, [5] * 6), worst=0).gain
