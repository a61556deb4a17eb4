import numpy as np
import pytest

from upslope.evaluation import stats


def test_the_interquartile_mean_by_hand():
    assert stats.iqm([8, 1, 100, 3, 5, -50, 2, 4]) == (2 + 3 + 4 + 5) / 4
    assert stats.iqm([1, 2, 6, 7, 99]) == 5
    assert stats.iqm([1, 2, 6]) == 3


def test_the_interval_by_hand():
    # The mean is 1 and its standard error 1. Tables give 3.182 for three degrees of freedom.
    # The skewness is 2 / sqrt(3), so the upper end goes 1.155 * (2 * 3.182^2 + 1) / (6 * sqrt(4)) further.
    assert stats.interval([0, 0, 0, 4]) == pytest.approx([1 - 3.182, 1 + 3.182 + 2.045], abs=1e-3)
    assert stats.interval([0, 0, 0, -4]) == pytest.approx([-1 - 3.182 - 2.045, -1 + 3.182], abs=1e-3)
    values = np.random.default_rng(0).normal(size=400)
    assert stats.interval(values) == pytest.approx(
        values.mean() + 1.96 * values.std() / 20 * np.array([-1, 1]), abs=0.01
    )


def test_what_is_said():
    assert "all 3 episodes returned the same" in stats.of_episodes([500, 500, 500])
    assert "which is few" in stats.of_seeds([1, 2, 3])
    assert "too few seeds to tell A from B" in stats.compare("A", [9, 9, 9, 8], "B", [1, 2, 3, 4, 5])
    assert "A is ahead of B" in stats.compare("A", [9, 9, 9, 8, 7], "B", [1, 2, 3, 4, 5])
    assert "do not tell A from B" in stats.compare("A", [1, 3, 5, 7, 9], "B", [0, 2, 4, 6, 8])
