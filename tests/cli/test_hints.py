"""Someone who comes from another library is shown the way, not the nearest spelling."""

from pathlib import Path

import pytest
from toys import train

import upslope
from upslope import UsageError


@pytest.mark.parametrize(
    ("name", "as_keyword", "as_flag"),
    [
        ("n_timesteps", "Use steps", "Use --steps"),
        ("total_timesteps", "Use steps", "Use --steps"),
        ("use_sde", "no state-dependent", "no state-dependent"),
        ("callback", "on_iteration=", "on_iteration="),
        ("clip_range_vf", "does not clip the value", "does not clip the value"),
        ("eval_freq", "Use eval_every", "Use --eval-every"),
        ("net_arch", "Use hidden", "Use --hidden"),
        ("optimize_memory_usage", "replay buffer", "replay buffer"),
    ],
)
def test_a_name_from_stable_baselines(cli, name, as_keyword, as_flag):
    Path("zoo.toml").write_text(f"{name} = 1")
    for call in (lambda: upslope.PPO(**{name: 1}), lambda: train("CartPole-v1", **{name: 1})):
        with pytest.raises(UsageError, match=as_keyword):
            call()
    assert as_keyword in cli("train", "ppo", "CartPole-v1", "--config", "zoo.toml").err
    for flag in (name, name.replace("_", "-")):
        assert as_flag in cli("train", "ppo", "CartPole-v1", f"--{flag}", 1).err


def test_a_distant_spelling_is_not_offered(cli):
    assert "Did you mean" not in cli("train", "ppo", "CartPole-v1", "--use-gae").err
    assert "Did you mean '--n-steps'" in cli("train", "ppo", "CartPole-v1", "--n_steps", 3).err
    assert "--steps" not in cli("eval", "a", "--n-timesteps", 3).err


def test_what_belongs_to_the_run_is_sent_there():
    with pytest.raises(UsageError, match=r"pass it to upslope\.train"):
        upslope.PPO(steps=5)
    train("CartPole-v1", "a2c", steps=1, out="a")
    with pytest.raises(UsageError, match="Use steps"):
        upslope.resume("a", total_timesteps=9)


def test_a_pettingzoo_environment_is_named():
    class Parallel:
        possible_agents = ("left", "right")

        def step(self, actions):
            raise NotImplementedError

    with pytest.raises(UsageError, match="For several agents, subclass pettingzoo"):
        train(Parallel)
