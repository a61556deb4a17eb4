import hashlib
import math

import numba
import numpy as np
import pytest

from upslope.kernels import fitness, noise

philox = numba.njit(lambda low, high, key: noise.philox(low, high, key))


def eps(key, size):
    x = np.zeros(size, np.float32)
    noise.add(x, np.array([key]), np.ones(1))
    return x


@pytest.mark.parametrize(
    ("counter", "key", "expected"),  # from Random123's kat_vectors
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_published_vectors(counter, key, expected):
    words = np.array([int(word, 16) for word in f"{counter} {key}".split()], "<u4")
    assert [f"{word:08x}" for word in philox(*words.view("<i8"))] == expected.split()


def test_noise_is_box_muller_of_those_words():
    expected = []
    for block in range(1500):
        words = philox(block, 0, -12345)
        for w, v in (words[:2], words[2:]):
            radius, angle = math.sqrt(-2 * math.log((w // 2 + 0.5) / 2**31)), math.tau * v / 2**32
            expected += [radius * math.cos(angle), radius * math.sin(angle)]
    np.testing.assert_allclose(eps(-12345, 5999), expected[:5999], atol=1e-5)


def test_noise_is_frozen():
    """Users log keys. If this fails, old keys no longer replay: mend the code, not the digest."""
    assert hashlib.sha256(eps(2026, 100_003).tobytes()).hexdigest()[:16] == "39ce6d7b107e447d"


def test_an_element_depends_only_on_key_and_index():
    long = eps(7, 3_000_001)  # long enough to be split between threads
    for size in (1, 6, 4097, 900_002):
        assert np.array_equal(eps(7, size), long[:size])


def test_noise_is_normal_and_independent():
    n = 1_000_000
    x, neighbour = eps(1, n).astype(float), eps(2, n).astype(float)
    cdf = np.array([0.5 + 0.5 * math.erf(value / math.sqrt(2)) for value in np.sort(x).tolist()])
    assert np.abs(cdf - np.arange(n) / n).max() < 1.95 / math.sqrt(n)  # Kolmogorov-Smirnov at 0.1%
    assert (x**4).mean() == pytest.approx(3, abs=0.04)
    for other in (neighbour, *(np.roll(x, lag) for lag in (1, 2, 3, 4, 4096))):
        assert abs(np.corrcoef(x, other)[0, 1]) < 4 / math.sqrt(n)
        assert abs(np.corrcoef(x**2, other**2)[0, 1]) < 4 / math.sqrt(n)


@pytest.mark.parametrize("transform", fitness.TRANSFORMS.values())
@pytest.mark.parametrize("reward", [1.0, 0.1, -1e300, math.nan])
def test_equal_rewards_give_a_zero_gradient(transform, reward):
    grad = np.ones(9, np.float32)
    fitness.gradient(transform(np.full(6, reward)), np.arange(6), np.ones(6), grad)
    assert not grad.any()


def test_ranks_average_ties_and_put_nan_last():
    assert fitness.centered_ranks(np.array([1, np.nan, 3])).tolist() == [0, -0.5, 0.5]
    assert fitness.centered_ranks(np.array([5, 2, 5, -np.inf, np.nan])).tolist() == [
        0.375,
        0,
        0.375,
        -0.25,
        -0.5,
    ]


def test_z_scores():
    assert fitness.z_scores(np.array([1.0, 3.0])).tolist() == pytest.approx([-1, 1])
    assert fitness.z_scores(np.array([1, np.nan, 3, 3])).tolist() == pytest.approx([-1, -1, 1, 1])


def test_top_k_keeps_the_pairs_with_the_best_member():
    rewards, keys = np.array([5, 5, -9, 7, np.nan, 6, 1, 2]), np.array([40, 40, 30, 30, 20, 20, 10, 10])
    assert fitness.best_members(rewards, keys, 2).tolist() == [2, 3, 4, 5]
