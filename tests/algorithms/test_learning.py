"""Environments whose values and best actions are known."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from toys import Aim, Constant, Delayed, Sign, one, train

import upslope
from upslope import A2C, ES, PPO

GRADIENT = [
    A2C(gamma=0.9, learning_rate="linear:3e-3"),
    PPO(gamma=0.9, n_steps=16, learning_rate="linear:3e-3"),
]
ALL = [*GRADIENT, ES(learning_rate="linear:0.03", sigma=0.05)]
each = partial(pytest.mark.parametrize, "algorithm", ids=lambda settings: settings.name)


@pytest.mark.slow
@each(GRADIENT)
@pytest.mark.parametrize("normalize_reward", [False, True])
@pytest.mark.parametrize(
    ("env", "value"),
    [
        (partial(Constant, 1, terminated=True, truncated=False), 1),
        (partial(Constant, 1, terminated=True, truncated=True), 1),  # termination wins
        (partial(Constant, 3), 10),  # a time limit bootstraps: 1 / (1 - 0.9), not 2.7
    ],
)
def test_values_of_constant_rewards(algorithm, normalize_reward, env, value):
    run = train(env, algorithm, steps=15_000, normalize_reward=normalize_reward)
    assert run.policy.value(one()) == pytest.approx(value, rel=0.02)


@pytest.mark.slow
@each(GRADIENT)
def test_a_later_reward_is_discounted(algorithm):
    policy = train(Delayed, algorithm, steps=10_000).policy
    assert [policy.value(one(-1)), policy.value(one(1))] == pytest.approx([0.9, 1], abs=0.02)


@pytest.mark.slow
@each(ALL)
@pytest.mark.parametrize(("scale", "offset", "reward"), [(1, 0, 1), (1e-5, 0, 1e4), (1e3, 1e6, 1e-4)])
def test_the_right_choice_at_any_scale(algorithm, scale, offset, reward):
    policy = train(partial(Sign, scale, offset, reward), algorithm, steps=4000).policy
    assert [policy.predict(one(offset - scale)), policy.predict(one(offset + scale))] == [0, 1]


@pytest.mark.slow
@each(ALL)
@pytest.mark.parametrize(("low", "high", "target"), [(0, 5, 4), (10, np.inf, 12), (-np.inf, np.inf, -1.5)])
def test_the_right_real_number(algorithm, low, high, target):
    policy = train(partial(Aim, low, high, target), algorithm, steps=20_000).policy
    assert policy.predict(one())[0] == pytest.approx(target, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "rmsprop-tf", "sgd"])
@pytest.mark.parametrize("algorithm", ["a2c", "es"])
def test_every_optimizer_learns(algorithm, optimizer):
    rate = 0.3 if algorithm == "es" and optimizer in ("sgd", "rmsprop-tf") else 0.01  # these start with small steps
    plain = {"weight_decay": 0, "sigma": 0.1} if algorithm == "es" else {}  # the preset's suit its own, lower rate
    run = train(Sign, algorithm, steps=4000, optimizer=optimizer, learning_rate=rate, eval_episodes=20, **plain)
    assert run.mean_return == 1


def test_a_minibatch_of_one_is_harmless():
    run = train("CartPole-v1", PPO(n_envs=1, n_steps=65, batch_size=64), steps=650)
    assert run.stop_reason == "steps"
    assert np.isfinite(run.policy.weights).all()


def test_summing_scales_the_step_by_the_batch():
    def weights(**settings):
        return train("CartPole-v1", A2C(optimizer="sgd", max_grad_norm=None, **settings), steps=40).policy.weights

    np.testing.assert_allclose(weights(reduction="sum", learning_rate=1e-3), weights(learning_rate=4e-2), atol=1e-6)


def test_target_kl_cuts_an_update_short():
    def kl(**settings):
        return train("CartPole-v1", PPO(learning_rate=0.02, **settings), steps=1).metrics["approx_kl"]

    assert kl(target_kl=1e-3) < kl() / 2


@pytest.mark.slow
def test_entropy_bonus_keeps_the_policy_undecided():
    def entropy(bonus):
        return train(Sign, A2C(ent_coef=bonus, learning_rate=3e-3), steps=8000).metrics["entropy"]

    assert entropy(0) < 0.1
    assert entropy(10) == pytest.approx(np.log(2), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algorithm", "solved"),
    [
        ("CartPole-v1", "a2c", 475),
        ("CartPole-v1", "ppo", 475),
        ("CartPole-v1", "es", 475),
        ("Acrobot-v1", "es", -100),
        ("Pendulum-v1", "es", -200),
    ],
)
def test_presets_solve_on_four_seeds_of_five(env, algorithm, solved):
    policies = [train(env, algorithm, seed=seed).policy for seed in range(5)]
    returns = [upslope.evaluate(policy, lambda: gymnasium.make(env), episodes=50).mean_return for policy in policies]
    assert sum(value >= solved for value in returns) >= 4, returns
