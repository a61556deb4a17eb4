import math

import numba
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from upslope.kernels import elementary, keys, mlp, moments
from upslope.policy.core import PolicyCore
from upslope.policy.normalizer import Normalizer


def random_policy(features, hidden, outputs, activation="tanh"):
    network = {"hidden": hidden, "activation": activation, "critic": True}
    policy = PolicyCore(spaces.Box(-9, 9, (features,)), spaces.Discrete(outputs), network)
    policy.weights[:] = np.random.default_rng(0).normal(0, 0.2, policy.weights.size)
    return policy


def outputs_of(policy, obs):
    out = np.empty((len(obs), policy.actions.n_outputs), np.float32)
    policy.network.outputs(obs, out)
    return out


@given(st.integers(1, 40), st.lists(st.integers(1, 150), max_size=3), st.integers(1, 70), st.integers(1, 300))
def test_forward_pass_matches_numpy_at_any_size(features, hidden, outputs, rows):
    policy = random_policy(features, hidden, outputs)
    obs = np.random.default_rng(1).normal(size=(rows, features)).astype(np.float32)
    x, tensors = obs.astype(float), policy.tensors()
    for i in range(len(hidden) + 1):
        x = (np.tanh(x) if i else x) @ tensors[f"actor.{i}.weight"] + tensors[f"actor.{i}.bias"]
    np.testing.assert_allclose(outputs_of(policy, obs), x, atol=3e-5)


@pytest.mark.parametrize("parts", [2, 3, 7, 150])
def test_a_row_gives_the_same_bits_in_any_batch(parts):
    policy = random_policy(17, (70, 64), 5)
    obs = np.random.default_rng(1).normal(size=(150, 17)).astype(np.float32)
    split = np.concatenate([outputs_of(policy, part) for part in np.array_split(obs, parts)])
    assert np.array_equal(split, outputs_of(policy, obs))


def test_tanh_is_accurate_and_lets_nan_through():
    x = np.append(np.linspace(-12, 12, 200_001), [1e30, -np.inf, np.nan]).astype(np.float32)
    y = x.copy()
    numba.njit(lambda values: mlp.activate(values, False))(y)
    np.testing.assert_allclose(y, np.tanh(x.astype(float)), atol=5e-7, rtol=0)


def test_exp_is_accurate_lets_nan_through_and_is_zero_far_below():
    @numba.njit
    def exp(values):
        return np.array([elementary.exp(value) for value in values])

    x = np.append(np.linspace(-64, 88, 200_001), np.nan).astype(np.float32)
    np.testing.assert_allclose(exp(x), np.exp(x.astype(float)), rtol=2e-7)
    assert exp(np.float32([0, -64.5, -200, -1e30, -np.inf])).tolist() == [1, 0, 0, 0, 0]


@given(st.floats(-1e4, 1e4))
def test_sine_and_cosine(x):
    assert elementary.sin(x) == pytest.approx(math.sin(x), abs=1e-15)
    assert elementary.cos(x) == pytest.approx(math.cos(x), abs=1e-15)


def test_fold_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # for the seed 1234567
    assert keys.spawn(1234567, 3).view(np.uint64).tolist() == published


def test_shuffle_is_uniform():
    counts = {}
    for key in range(6000):
        rows = np.arange(3)
        keys.shuffle(rows, keys.fold(0, key))
        counts[tuple(rows)] = counts.get(tuple(rows), 0) + 1
    assert len(counts) == 6
    assert all(abs(count - 1000) < 120 for count in counts.values())


def test_initial_weights_are_orthogonal_with_the_usual_gains():
    policy = random_policy(5, (64, 32), 3)
    policy.network.initialize(0)
    weights = policy.tensors()
    np.testing.assert_allclose(weights["actor.0.weight"] @ weights["actor.0.weight"].T, 2 * np.eye(5), atol=1e-5)
    np.testing.assert_allclose(weights["actor.1.weight"].T @ weights["actor.1.weight"], 2 * np.eye(32), atol=1e-5)
    np.testing.assert_allclose(weights["actor.2.weight"].T @ weights["actor.2.weight"], 1e-4 * np.eye(3), atol=1e-9)


def test_running_moments_equal_those_of_all_the_data():
    obs = np.random.default_rng(0).normal([0, 1e4, 0, 7.3], [1, 1, 1e-6, 0], (500, 4)).astype(np.float32)
    normalizer = Normalizer(4)
    for rows in np.split(np.arange(500), [1, 40, 41, 300]):
        normalizer.see_rows(obs, rows)
    np.testing.assert_allclose(normalizer.stats, [obs.mean(0, float), obs.var(0, float)], rtol=1e-6, atol=1e-20)
    assert normalizer.norm[1, 3] == 1  # a constant feature is not blown up


def test_explained_variance():
    targets, errors = np.array([[1, 2, 3, 99], [0.5, 0, -0.5, 99]], np.float32)
    assert moments.explained_variance(errors, targets, np.arange(3)) == pytest.approx(0.75)
