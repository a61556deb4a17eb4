"""RL Baselines3 Zoo's files: the package's own, and as people edit them."""

import importlib.util
import inspect
import math
import re
from functools import partial
from pathlib import Path

import pytest
import sb3_contrib
import stable_baselines3
import yaml
from toys import Aim, Sign, bits, resolved, train

import upslope
from upslope import UsageError


@pytest.fixture
def zoo():
    if not (found := importlib.util.find_spec("rl_zoo3")):
        pytest.skip("needs rl-zoo3")
    return Path(found.origin).with_name("hyperparams")


def like(algorithm):
    """With actions from -1 to 1, a deviation is the same in the Zoo's units and in ours."""
    return Sign() if algorithm == "dqn" else Aim(-1, 1)


def read(text, algorithm="ppo", env="CartPole-v1", **flags):
    Path("mine.yml").write_bytes(text.encode())
    return resolved(env, algorithm, {"config": "mine.yml", **flags}, like(algorithm))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a2c", "ppo", "ppo_lstm", "sac", "dqn"])
def test_every_entry_is_translated_or_refused_by_key(zoo, name):
    refused = set()
    for heading, entry in yaml.safe_load((zoo / f"{name}.yml").read_text()).items():
        env = {"atari": "ALE/Pong-v5", "default": "Unlisted-v0"}.get(heading, heading)
        try:
            config = resolved(env, name.removesuffix("_lstm"), {"config": zoo / f"{name}.yml"}, like(name))
        except UsageError as error:
            refused.add(re.search(rf"under {re.escape(heading)}: (\w+)", str(error))[1])
            continue
        assert (config.options.steps, config.settings.n_envs) == (entry["n_timesteps"], entry.get("n_envs", 1))
        assert config.settings.gamma == entry.get("gamma", 0.99)
        assert bool(config.settings.memory()["recurrent"]) == ("Lstm" in entry["policy"])
    assert refused == ({"replay_buffer_class", "train_freq"} if name == "sac" else set())


@pytest.mark.parametrize(
    ("algorithm", "policy", "theirs"),
    [
        ("ppo", "MlpLstmPolicy", sb3_contrib.RecurrentPPO),
        *((name, "MlpPolicy", getattr(stable_baselines3, name.upper())) for name in ("a2c", "ppo", "sac", "dqn")),
    ],
)
def test_keys_left_out_have_stable_baselines3s_defaults(algorithm, policy, theirs):
    ours = read(f"default:\n  policy: {policy}", algorithm).settings.values()
    defaults = {name: p.default for name, p in inspect.signature(theirs).parameters.items() if name in ours}
    assert len(defaults) > 7
    assert {name: ours[name] for name in defaults} == defaults | ({"vf_coef": 1} if "vf_coef" in defaults else {})
    assert (ours["normalize_obs"], ours["normalize_reward"]) == (False, False)


@pytest.mark.slow
def test_the_cartpole_entry_reaches_its_published_return(zoo):
    run = train("CartPole-v1", "ppo", config=zoo / "ppo.yml")
    assert upslope.evaluate(run.policy, episodes=10).mean_return == 500


ENTRY = """\
CartPole-v1: &base
  n_timesteps: !!float 2e4
  learning_rate: lin_3e-4
  ent_coef: 1.0e-3
  vf_coef: 0.25
  normalize: "{'norm_obs': False}"
  frame_stack: 3
  env_wrapper:
    - gymnasium.wrappers.RecordEpisodeStatistics
    - gymnasium.wrappers.ClipReward:
        max_reward: 5.0e-1
  policy_kwargs: "dict(activation_fn=nn.ReLU, net_arch=dict(pi=[8, 4], vf=[8, 4]),
                       optimizer_class=RMSpropTFLike, optimizer_kwargs=dict(eps=1e-6))"
atari:
  <<: *base
  n_timesteps: 7
default:
  n_timesteps: 9
"""


def test_an_entry_in_our_terms(caplog):
    config = read(ENTRY, gamma=0.9)
    network = {"hidden": (8, 4), "activation": "relu", "frame_stack": 3, "optimizer": "rmsprop-tf", "eps": 1e-6}
    rest = {"n_envs": 1, "n_steps": 2048, "normalize_obs": False, "log_std_init": 0, "gamma": 0.9}
    assert config.settings == upslope.PPO(learning_rate="linear:0.0003", ent_coef=0.001, vf_coef=0.5, **network, **rest)
    assert config.options.wrapper[1] == "gymnasium.wrappers.ClipReward(max_reward=0.5)"
    assert not caplog.text


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("1.0e-3", "1e-3").replace("5.0e-1", "5e-1").replace("!!float ", ""),
        lambda text: text.replace("\"{'norm_obs': False}\"", "{norm_obs: false}"),
    ],
    ids=["BOM", "CRLF", "bare exponents", "a table"],
)
def test_a_file_as_people_save_it_gives_the_same(edit):
    assert read(edit(ENTRY)) == read(ENTRY)


@pytest.mark.parametrize(
    ("env", "steps"), [("gymnasium:CartPole-v1", 2e4), ("ALE/Pong-v5", 7), ("Acrobot-v1", 9), (lambda: None, 9)]
)
def test_the_id_else_atari_else_default(env, steps):
    assert read(ENTRY, env=env).options.steps == steps


def test_the_deviation_is_in_the_actions_units_and_the_command_resumes():
    Path("a.yml").write_text("default:\n  n_steps: 16\n  policy_kwargs: dict(log_std_init=-0.5)")
    run = partial(train, "Pendulum-v1", "ppo", config="a.yml", steps=64)
    paused = run(out="a", on_iteration=lambda run: True)
    assert 2 * math.exp(paused.settings.log_std_init) == pytest.approx(math.exp(-0.5), rel=1e-3)  # torques reach 2
    assert bits(run(out="a", resume=True)) == bits(run())


def test_a_key_with_no_counterpart_is_named_with_what_was_done(caplog):
    kwargs = "dict(log_std_init=-3, ortho_init=False, activation_fn=nn.GELU, net_arch=dict(pi=[4], vf=[9]))"
    settings = read(f"default:\n  use_sde: True\n  clip_range_vf: ~\n  policy_kwargs: {kwargs}").settings
    assert (settings.log_std_init, settings.activation, settings.hidden) == (0, "relu", (4,))
    assert [re.search(r"use_sde|ortho_init|GELU|net_arch", line)[0] for line in caplog.messages] == [
        "use_sde",
        "ortho_init",
        "GELU",
        "net_arch",
    ]
    assert "ordinary Gaussian" in caplog.text


def nested(level):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {level.replace('*', f'*a{i}')}\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("default:\n  policy_kwargs: dict(net_arch=open('made', 'w'))", "policy_kwargs: it holds a call"),
        ("default:\n  normalize: open('made', 'w')", "normalize: it holds a call"),
        ("default:\n  env_wrapper: open('made', 'w')", "env_wrapper: expected the name"),
        ("default:\n  learning_rate: lin_open('made', 'w')", "learning_rate: expected a finite"),
        ("default: !!python/object/apply:open [made, w]", "cannot read"),
        (nested("[*, *, *]"), "aliases"),
        (nested("{<<: [*, *]}"), "aliases"),
        ("default: &a {gamma: *a}", "aliases"),
        ("[" * 5000, "cannot read"),
        ("default:\n\tgamma: 0.9", "line 2"),
        ("default:\n  gamma: 0.9\n  gamma: 0.8", "line 3 sets gamma again"),
        ("default:\n  gama: 0.9", "gama: ppo has no such setting. Did you mean 'gamma'"),
        ("default:\n  callback: a.B", "callback has no counterpart"),
        ("default:\n  3: [1]", "3: ppo has no such"),
        ("gamma: 0.9", "indent its settings under"),
        ("", "not a Zoo file"),
        ("Acrobot-v1:\n  gamma: 0.9", "no settings under CartPole-v1 or default"),
    ],
    ids=range(17),
)
def test_what_is_refused(text, said):
    with pytest.raises(UsageError, match=said):
        read(text)
    assert not Path("made").exists()


def test_a_file_for_another_algorithm_is_refused(zoo):
    with pytest.raises(UsageError, match="is for a2c, not ppo"):
        resolved("CartPole-v1", "ppo", {"config": zoo / "a2c.yml"})


@pytest.mark.parametrize(
    ("env", "others", "flags"),
    [
        ("ale_py:PongNoFrameskip-v4", "", {}),
        ("ale_py:Pong-v4", "", {}),
        ("ALE/Pong-v5", ", gymnasium.wrappers.RecordEpisodeStatistics", {}),
        ("ALE/Pong-v5", "", {"wrapper": ["gymnasium.wrappers.RecordEpisodeStatistics"]}),
    ],
)
def test_a_game_that_would_get_no_preprocessing_is_refused(env, others, flags):
    with pytest.raises(UsageError, match="needs an id such as ALE/Pong-v5 with no other wrapper"):
        read(f"atari:\n  env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper{others}]", env=env, **flags)


def test_the_normalisers_own_gamma_and_clip_are_named_and_not_taken(caplog):
    settings = read("default:\n  normalize: dict(gamma=0.5, clip_reward=2)").settings
    assert (settings.gamma, settings.clip_reward) == (0.99, None)
    assert "normalize's gamma has no counterpart" in caplog.text
    assert "normalize's clip_reward has no counterpart" in caplog.text


def test_the_arguments_of_the_atari_wrapper_are_named(caplog):
    wrapper = "stable_baselines3.common.atari_wrappers.AtariWrapper: {frame_skip: 2}"
    read(f"atari:\n  env_wrapper:\n    - {wrapper}", env="ALE/Pong-v5")
    assert "AtariWrapper's frame_skip=2 has no counterpart" in caplog.text


def test_the_normalisers_epsilon_is_not_taken_for_dqns():
    with pytest.raises(UsageError, match="normalize: epsilon has no counterpart"):
        read("default:\n  normalize: dict(norm_reward=False, epsilon=1e-8)", "dqn")


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_an_optimizer_class_has_the_eps_that_it_has_there(algorithm):
    from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

    kind = getattr(stable_baselines3, algorithm.upper())
    theirs = kind("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_class": RMSpropTFLike}).policy.optimizer
    ours = read("default:\n  policy_kwargs: dict(optimizer_class=RMSpropTFLike)", algorithm).settings
    assert ours.eps == theirs.defaults["eps"]
