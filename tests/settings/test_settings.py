import tomllib
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from toys import Constant, Sign, resolved, train

import upslope
from upslope import A2C, ES, PPO, UsageError
from upslope.schedules import Linear


def test_settings_layer_as_defaults_preset_file_flags():
    Path("c.toml").write_text("n_epochs = 3\nn_envs = 2")
    config = resolved("CartPole-v1", "ppo", {"config": "c.toml", "n_envs": "5"})
    preset = upslope.preset("CartPole-v1", "ppo")
    assert preset.n_steps != PPO().n_steps
    assert config.settings == PPO(**preset.values() | {"n_epochs": 3, "n_envs": 5, "normalize_obs": True})
    assert config.options.steps == 100_000


def test_no_preset_skips_the_preset():
    assert resolved("CartPole-v1", "ppo", {"no_preset": True}).settings == PPO(normalize_obs=True)
    assert upslope.preset("Other-v0", "ppo") == PPO()


def test_every_preset_is_valid():
    presets = tomllib.loads((resources.files("upslope.training") / "presets.toml").read_text())
    for env in presets:
        assert all(resolved(env, name, {}, Sign() if name == "dqn" else None).preset for name in presets[env])


@pytest.mark.parametrize(
    "data",
    [
        b"n_steps = 1000\nhidden = [8]\n",
        b"\xef\xbb\xbfn_steps = 1000\r\nhidden = [8]\r\n",
        b"n_steps = 1e3  # a comment\nhidden = 8",
        b'n-steps = "1_000"\nhidden = [8.0]',
    ],
)
def test_a_config_as_people_save_it(data):
    Path("c.toml").write_bytes(data)
    settings = resolved("x", "ppo", {"config": "c.toml", "no_preset": True}).settings
    assert settings == PPO(n_steps=1000, hidden=(8,), normalize_obs=True)
    assert type(settings.n_steps) is int


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"n_step = 3", r"'n_step'.*c.toml.*Did you mean 'n_steps'"),
        (b"sigma = 3", "setting of es"),
        (b"[ppo]\nn_steps = 3", "top level"),
        (b"activation = relu", "line 1"),
        (b"n_steps = 1\nn-steps = 2", "twice"),
        (b'algorithm = "es"', "is for es"),
        ("n_steps = 3".encode("utf-16"), "UTF-8"),
        (b"#" * 1_000_001, "too large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_config_names_its_cause(data, message):
    Path("c.toml").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        resolved("x", "ppo", {"config": "c.toml"})


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (PPO, {"gamma": 1.5}, "gamma: must be at most 1"),
        (PPO, {"gamma": float("nan")}, "finite number"),
        (PPO, {"n_steps": 1.5}, "whole number"),
        (PPO, {"n_steps": True}, "finite number"),
        (PPO, {"hidden": [64, 0]}, "at least 1"),
        (PPO, {"learning_rate": "linear:1:-1"}, "at least 0"),
        (PPO, {"learning_rate": "linaer:1"}, "Did you mean 'linear'"),
        (PPO, {"learning_rate": "linear:"}, "linear:START"),
        (PPO, {"learning_rate": lambda progress: 1}, "upslope.schedules"),
        (PPO, {"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        (PPO, {"normalize_obs": "maybe"}, "true or false"),
        (A2C, {"ent_coef": -0.01}, "PARL.*use 0.01"),
        (A2C, {"ent_coef": "piecewise:0=-0.01"}, "PARL"),
        (A2C, {"optimizer": "rmsporp"}, "Did you mean 'rmsprop'"),
        (A2C, {"plateau_factor": 1}, "below 1"),
        (ES, {"population": 7}, "even"),
        (ES, {"population": 8, "top_k": 5}, "from 1 to 4"),
        (ES, {"sigma": 0}, "above 0"),
    ],
)
def test_a_bad_setting_names_itself(kind, values, message):
    with pytest.raises(UsageError, match=message):
        kind(**values)


def test_the_saved_config_gives_back_the_same_settings():
    settings = PPO(learning_rate=Linear(1e-3, 1e-5, steps=50), max_grad_norm=None, hidden=(), n_envs=np.int64(2))
    config = resolved("CartPole-v1", settings, {"env_kwargs": {"a": None, "b": {"c": [1.5]}}, "seed": 2**62 + 1})
    Path("c.toml").write_text(config.to_toml())
    again = resolved("CartPole-v1", "ppo", {"config": "c.toml"})
    assert again.options == config.options
    assert again.settings == PPO(**config.settings.values() | {"learning_rate": "linear:0.001:1e-05:50"})


def test_what_a_config_cannot_hold_is_asked_for_again():
    train("toys:Constant", "a2c", env_kwargs={"reward": np.array(2.0)}, steps=1, out="a")
    with pytest.raises(UsageError, match="--env-kwargs again"):
        upslope.evaluate("a")
    with pytest.raises(UsageError, match="could not hold env_kwargs"):
        train(Constant, "a2c", config="a/config.toml")
    assert upslope.evaluate("a", episodes=1, env_kwargs={"reward": 4}).returns == [12]
