"""Rare, huge penalties."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from toys import train
from traps import Furnace, Regulator, proportional

import upslope
from upslope.algorithms.outliers import Outliers
from upslope.interfaces import FILLER


def rollout(rewards, obs=None):
    rewards = np.array(rewards, float)[:, None]
    obs = np.zeros(len(rewards)) if obs is None else obs
    columns = {"obs": obs[:, None, None].astype("f"), "actions": np.zeros((len(rewards), 1, 1), "f")}
    return SimpleNamespace(rewards=rewards, outcomes=np.zeros(rewards.shape, np.int8), **columns)


def fitted(rewards, gamma=0.0):
    outliers = Outliers(10**9)
    outliers.see(rollout(rewards))
    outliers.fit(gamma, 0)
    return outliers


def test_outliers_are_left_half_of_the_squares_and_keep_their_ratio():
    scaled = fitted([-1] * 2500 + [-3e6, -4e6]).scaled(np.array([-1, -3e6, -4e6]))
    np.testing.assert_allclose(scaled, [-1, -30, -40])  # 30^2 + 40^2 = 2500


def test_a_penalty_counts_for_at_least_a_horizon_of_ordinary_costs():
    np.testing.assert_allclose(fitted([-2] * 99 + [-1e6], gamma=0.99).scaled(np.array([-1e6])), [-200])


@pytest.mark.parametrize(
    "rewards",
    [
        -np.geomspace(1e-6, 1e6, 1000),  # heavy-tailed, with no gap
        [0] * 999 + [-1e6],  # nothing else to learn
        [-1] * 998 + [-1e6, 1e6],  # a prize of the same size
        [1] * 999 + [1e6],
        [-1e-17] + [-1, -2] * 50,  # rounding is not what is ordinary
    ],
)
def test_other_rewards_are_left_alone(rewards):
    assert fitted(rewards).factor == 1


def test_filler_is_not_a_reward():
    steps, outliers = rollout([-1] * 99 + [-1e6]), Outliers(10**9)
    steps.outcomes[-1] = FILLER
    outliers.see(steps)
    outliers.fit(0.0, 0)
    assert outliers.factor == 1


@pytest.mark.parametrize(("caused", "price"), [(True, 5 * 995 / 5), (False, (995 / 5) ** 0.5)])
def test_the_price_rises_until_it_outweighs_all_else_unless_they_strike_at_random(caused, price):
    rng, outliers = np.random.default_rng(0), Outliers(20_000)
    for step in range(0, 20_000, 1000):
        obs = rng.normal(size=1000)
        rewards = np.full(1000, -1.0)
        rewards[np.argsort(obs)[-5:] if caused else slice(5)] = -1e6
        outliers.see(rollout(rewards, obs))
        outliers.fit(0.0, step)
    assert 1e6 * outliers.factor == pytest.approx(price)


def test_penalties_that_stay_common_go_back_to_their_true_size():
    """As failures do, that care only makes a little less likely."""
    outliers = Outliers(20_000)
    for step in range(0, 10_000, 1000):
        outliers.see(rollout([-1] * 970 + [-1e4] * 30))
        outliers.fit(0.0, step)
    assert outliers.factor == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "steps", "options"),
    [("ppo", 40_000, {}), ("ppo", 60_000, {"chance": 0.001}), ("sac", 6000, {}), ("dqn", 15_000, {"discrete": True})],
)
def test_a_regulator_learns_beside_a_penalty_of_a_million(algorithm, steps, options):
    run = train(partial(Regulator, penalty=1e6, **options), algorithm, steps=steps)
    ours = upslope.evaluate(run.policy, partial(Regulator, **options | {"chance": 0}), 100).mean_return
    assert ours > 1.5 * upslope.evaluate(proportional, Regulator, 100).mean_return  # doing nothing costs 11 times that
    assert run.metrics["outlier_factor"] < 0.01


@pytest.mark.slow
def test_a_smaller_price_does_not_make_it_risk_the_penalty():
    """At the first price, running at 2 would pay."""
    policy, env = train(Furnace, steps=60_000).policy, Furnace()
    obs, hottest = env.reset(seed=0)[0], 0.0
    for _ in range(100):
        obs = env.step(policy.predict(obs))[0]
        hottest = max(hottest, obs[0])
    assert 0 < hottest <= 1


def test_the_run_says_when_they_still_came_at_the_end():
    run = train(partial(Regulator, penalty=1e6, chance=0.003), steps=10_000)
    assert any("--no-scale-outliers" in text for text in run.diagnosis)


def test_clip_reward_takes_its_place():
    assert "outlier_factor" not in train(partial(Regulator, penalty=1e6), steps=3000, clip_reward=10).metrics
    with pytest.raises(upslope.UsageError, match="scale_outliers would do nothing: clip_reward"):
        train(Regulator, upslope.PPO(clip_reward=10, scale_outliers=True), steps=1)
