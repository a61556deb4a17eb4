import numpy as np
import pytest
from scipy import stats

from upslope.policy.networks.mlp import orthogonal


@pytest.mark.parametrize("shape", [(64, 64), (30, 700), (601, 601), (900, 550)])
def test_first_weights_are_orthogonal_and_look_gaussian_at_any_size(shape):
    weight, other = np.empty((2, *shape), np.float32)
    orthogonal(weight, 2.0, 0), orthogonal(other, 2.0, 1)
    np.testing.assert_allclose(np.linalg.svd(weight, compute_uv=False), 2, rtol=1e-5)
    assert stats.kstest(weight.ravel() / weight.std(), "norm").statistic < 0.02
    assert abs(np.corrcoef(weight.ravel(), other.ravel())[0, 1]) < 0.05
