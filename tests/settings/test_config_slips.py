"""Config files as people save and mistype them, and the other files that the Zoo has."""

import importlib.util
import re
from collections import OrderedDict
from pathlib import Path

import gymnasium
import pytest
import yaml
from toys import resolved

from upslope import UsageError
from upslope.settings.config_file import read_toml
from upslope.settings.zoo.file import entry

DEFAULT = "default:\n  n_steps: 128\n"


def read(text, env="CartPole-v1", name="mine.yml", algorithm="ppo"):
    Path(name).write_text(text, encoding="utf-8")
    return resolved(env, algorithm, {"config": name})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_in_any_usual_encoding(encoding):
    for word in ["°C", "Zürich", "ÄÖÜ", "m³ € µ", *(["≤", "東京", "coding: cp1252 é"] if "utf" in encoding else [])]:
        Path("c.toml").write_bytes(f'env_kwargs = {{name = "{word}"}}\r\n'.encode(encoding))
        assert read_toml("c.toml") == {"env_kwargs": {"name": word}}
    Path("c.yml").write_bytes(f"# réglages\n{DEFAULT}".encode(encoding))
    assert resolved("CartPole-v1", "ppo", {"config": "c.yml"}).settings.n_steps == 128


@pytest.mark.parametrize(
    "heading",
    [
        *("CartPole-v0", "CartPole", "Cartpole-v1", "CartPole_v1", "CartPol-v1", "CratPole-v1", "gym/CartPole-v1"),
        *("CratPoel-v1", "CarPol-v1", "KartPoll-v0", "CartPol-1", "CartPoel-vl", "CartP0l-v1", "CatPole-b1"),
    ],
)
def test_a_near_miss_is_named(heading):
    with pytest.raises(UsageError, match=f"no settings under CartPole-v1, but it has {heading}"):
        read(f"{DEFAULT}{heading}:\n  n_steps: 64\n")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (DEFAULT + "gamma: 0.5", "gamma stands under no heading"),
        (DEFAULT + "policy_kwargs:\n  net_arch: [8]", "policy_kwargs stands under no heading"),
        (DEFAULT + "CartPole-v1:\nn_steps: 64", "n_steps stands under no heading"),
        (DEFAULT + "gamma: 0.5\n  n_envs: 2", "line 4.*Check the indent"),
        (DEFAULT + "Ant-v4:\n  n_envs: 2\n  CartPole-v1:\n    n_envs: 3", "CartPole-v1 is indented under Ant-v4"),
        (DEFAULT + "  gamma:\xa00.5", "line 3 has a no-break space"),
        ("defualt:\n  n_steps: 64", "Did you mean 'defualt'"),
        *((f"{DEFAULT}  gamma: !!{tag}\n", f"line 3 has !!{tag} with no value") for tag in ("float", "int", "bool")),
    ],
)
def test_a_slip_is_refused(text, said):
    with pytest.raises(UsageError, match=said):
        read(text)


def test_a_shared_value_needs_no_heading():
    assert read("discount: &g 0.5\ndefault:\n  gamma: *g").settings.gamma == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a2c", "ppo", "ppo_lstm", "sac", "dqn"])
def test_the_zoos_own_files_refuse_only_another_version(name, monkeypatch):
    if not (found := importlib.util.find_spec("rl_zoo3")):
        pytest.skip("needs rl-zoo3")
    pytest.importorskip("minigrid")
    pytest.importorskip("ale_py")  # both register ids
    path = Path(found.origin).with_name("hyperparams") / f"{name}.yml"
    entries = yaml.safe_load(path.read_text())
    monkeypatch.setattr("upslope.settings.zoo.file._load", lambda text: entries)  # once, not for each id

    def stem(env):
        return re.sub(r".*/|-v\d+$", "", env)

    for env in {*gymnasium.registry, *entries}:
        if env not in entries and stem(env) in map(stem, entries):
            with pytest.raises(UsageError, match=f"but it has {stem(env)}-v"):
                entry(path, name, env, False, ())
        else:
            assert entry(path, name, env, False, ())[0] == (env if env in entries else "default")


def test_the_config_that_the_zoo_saves_beside_a_model():
    import torch

    network = {"activation_fn": torch.nn.ReLU, "net_arch": (8, 4)}
    given = OrderedDict(learning_rate="lin_0.001", n_timesteps=1e5, policy="MlpPolicy", policy_kwargs=network)
    config = read(yaml.dump(given), name="config.yml")
    assert (config.options.steps, config.settings.hidden, config.settings.activation) == (100_000, (8, 4), "relu")
    with pytest.raises(UsageError, match="command line of a Zoo run"):
        read(yaml.dump(OrderedDict(algo="a2c", env="CartPole-v1")), name="args.yml")
    with pytest.raises(UsageError, match="is for a2c, not ppo"):
        read(yaml.dump(given), name="config.yml")
    with pytest.raises(UsageError, match="holds a Python object"):
        read(yaml.dump(OrderedDict(gamma="X")).replace("X", "!!python/object/apply:os.mkdir [made]"))
    assert not Path("made").exists()


def test_a_zoo_config_in_python_is_named():
    with pytest.raises(UsageError, match=r"is Python.*Zoo config"):
        read("open('made', 'w')\nhyperparams = {'CartPole-v1': dict(n_steps=8)}", name="ppo_config.py")
    assert not Path("made").exists()
