"""The preset that a run gets on a task with no tuned one."""

import tomllib
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toy_models import Shared
from toys import Aim, Gates, Sign, bits, one, train

import upslope
from upslope import A2C, ES, PPO

each = pytest.mark.parametrize("kind", [A2C, PPO, ES])
pendulum = partial(gymnasium.make, "Pendulum-v1")


def briefly(env, algorithm, **options):
    return train(env, algorithm, on_iteration=lambda run: True, **options)


@pytest.mark.slow
@each
def test_no_preset_goes_without_it(kind):
    for run in (briefly(Sign, kind(), no_preset=True), briefly(Sign, kind.name, no_preset=True)):
        assert run.settings == kind(normalize_obs=True)
    assert briefly(Sign, kind.name).settings != kind(normalize_obs=True)


@pytest.mark.slow
@each
def test_it_is_printed_and_saved(kind, cli):
    result = cli("train", kind.name, "toys:Gates", "--steps", 900, "--out", "a")
    saved = tomllib.loads(Path("a/config.toml").read_text())
    assert "preset   automatic" in result.err
    assert f"learning_rate={saved['learning_rate']}" in result.err
    assert np.array_equal(train(Gates, kind.name, config="a/config.toml").policy.weights, upslope.load("a").weights)


@pytest.mark.slow
@each
def test_workers_and_a_pause_change_no_bit(kind):
    whole = train(pendulum, kind.name, steps=6000)
    train(pendulum, kind.name, steps=6000, out="a", workers=2, on_iteration=lambda run: run.steps > 2000)
    assert bits(upslope.resume("a", env=pendulum, progress=False)) == bits(whole)


def test_both_engines_take_the_same_steps():
    compiled, torch = (train(pendulum, "ppo", steps=500, engine=engine).policy for engine in ("compiled", "torch"))
    np.testing.assert_allclose(torch.weights, compiled.weights, atol=2e-3)


@pytest.mark.slow
def test_it_follows_the_budget_and_the_number_of_environments():
    small, large, wide = (
        briefly(Sign, "ppo", **options).settings
        for options in ({"steps": 3e4}, {"steps": 5e6}, {"steps": 5e6, "n_envs": 32})
    )
    assert small.n_steps < large.n_steps
    assert small.batch_size < large.batch_size
    assert wide.n_envs * wide.n_steps == large.n_envs * large.n_steps


@pytest.mark.slow
def test_what_the_user_sets_stands():
    run = briefly(Gates, "ppo", gamma=0.995, optimizer="sgd", hidden=[5])
    assert (run.settings.gamma, run.settings.horizon, run.settings.hidden) == (0.995, None, (5,))
    assert run.settings.learning_rate == briefly(Gates, "ppo").settings.learning_rate


@pytest.mark.slow
def test_a_model_gets_the_safeguards_and_otherwise_the_defaults():
    settings, defaults = briefly(pendulum, "a2c", model=Shared).settings.values(), A2C(normalize_obs=False).values()
    changed = {name for name in defaults if settings[name] != defaults[name]}
    assert changed == {"horizon", "advantage_floor", "scale_outliers", "novelty_bonus", "bound_coef", "mean_coef"}


@pytest.mark.parametrize("env", [Gates, "CartPole-v1"])
def test_a_run_goes_on_under_the_rules_that_it_began_with(env):
    """As when a scheduler repeats a command that an earlier release began, with other presets."""
    train(env, "a2c", no_preset=True, steps=800, out="a", on_iteration=lambda run: run.steps > 300)
    assert bits(train(env, "a2c", steps=800, out="a", resume=True)) == bits(train(env, A2C(), steps=800))


def test_a_new_total_keeps_the_preset_and_goes_on_learning():
    first = train(Gates, "ppo", steps=2000, out="a")
    longer = train(Gates, "ppo", steps=1e6, out="a", resume=True, on_iteration=lambda run: True)
    assert longer.settings == first.settings
    assert not np.array_equal(
        longer.policy._core.tensors()["actor.0.weight"], first.policy._core.tensors()["actor.0.weight"]
    )


@pytest.mark.slow
@each
def test_starting_from_a_good_policy_does_not_wreck_it(kind):
    good = train(Aim, "ppo", steps=20_000).policy
    assert train(Aim, kind.name, init=good, steps=1000).policy.predict(one())[0] == pytest.approx(4, abs=0.15)


@pytest.mark.slow
def test_pendulum_is_learned_in_30k_steps():
    """Hanging still scores about -1200, and the best controllers -150."""
    policies = [train(pendulum, "ppo", steps=30_000, seed=seed).policy for seed in range(3)]
    assert np.median([upslope.evaluate(policy, pendulum, episodes=20).mean_return for policy in policies]) > -400


@pytest.mark.slow
def test_a_goal_that_white_noise_misses_is_found():
    acrobot = partial(gymnasium.make, "Acrobot-v1")
    assert train(acrobot, "ppo", steps=20_000, eval_episodes=5).mean_return > -200  # never finding it scores -500
