"""However a stored file is edited, a command works or exits with 2. UPSLOPE_MUTATIONS sets the count for each test."""

import datetime
import functools
import json
import math
import operator
import os
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w
from editing import edit
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from toys import Anything, small

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = ["format1-ppo", "format1-es"]
many = settings(
    max_examples=int(os.environ.get("UPSLOPE_MUTATIONS", 40)),
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)

NUMBERS = [0, 1, -1, 2, 7, 0.5, -0.5, 1e9, 10**9, 2**53, 2**63 - 1, -(2**63), 1e308, math.inf, -math.inf, math.nan]
WORDS = ["", "x", "none", "3", "Box", "Discrete", "Dict", "MultiBinary", "relu", "cnn", "custom", "int8", "O", "a\0b"]
OTHERS = [True, False, [], {}, [0], [-1], ["x"], [[1]], [10**9], [10**5, 10**5], [1, 2, 3], {"x": 1}]
JSON = [*NUMBERS, *WORDS, *OTHERS, None, [None], 10**400, "U999999999", {"$tensor": "/algorithm/running"}]
TOML = [*NUMBERS, *WORDS, *OTHERS, datetime.date(2020, 1, 2), "linear:", "linear:1e999", "{", "x:y", "x.py:y", ".", "~"]
DELETE = "<delete>"


def nested():
    inner = spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])])
    space = spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=inner)
    return Anything(space, space)


def places(value, path=()):
    """The path to everything inside `value`, but to only the start of a long list."""
    parts = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    return [place for key, part in parts for place in [(*path, key), *places(part, (*path, key))]]


def mutate(chance, values, whole):
    """Change one or two places, and say which."""
    for _ in range(chance.choice([1, 1, 2])):
        (*path, key), new = chance.choice(places(whole)), chance.choice([*values, DELETE, DELETE, DELETE])
        print("mutated", [*path, key], f"{new!r:.50}")
        parent = functools.reduce(operator.getitem, path, whole)
        if new is DELETE:
            del parent[key]
        else:
            parent[key] = new if isinstance(new, datetime.date) else json.loads(json.dumps(new))


chances = st.randoms(use_true_random=True)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    small("CartPole-v1", "a2c", out=root / "paused", tensorboard=True, on_iteration=lambda run: run.steps > 1100)
    small("Pendulum-v1", "ppo", out=root / "finished", steps=600)
    small(nested, "a2c", out=root / "nested", steps=1)
    small("sets:Shelf", "a2c", entities=True, out=root / "entities", steps=1)
    for name in RELEASED:
        shutil.copytree(FIXTURES / name, root / name)
    return root


def fresh(runs, name):
    for folder in ("a", "b"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(runs / name, "a")


@pytest.fixture
def attempt(cli, capsys):
    def run(*command, codes=(0, 2)):
        said, result = capsys.readouterr().out, cli(*command)
        assert result.code in codes, f"{said}{command}\n{result.err}"
        assert "Traceback" not in result.err, f"{said}{command}\n{result.err}"
        return result

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paused", "nested", "entities", *RELEASED])
@many
@given(chances)
def test_a_policys_metadata(runs, attempt, name, chance):
    fresh(runs, name)
    edit("a/policy.safetensors", functools.partial(mutate, chance, JSON), reseal=True)
    env = ["--env", f"{__file__}:nested"] if name == "nested" else []
    attempt("eval", "a/policy.safetensors", "--episodes", 1, "--max-episode-steps", 5, *env)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paused", "finished", *RELEASED])
@many
@given(chances)
def test_a_checkpoints_metadata(runs, attempt, name, chance):
    fresh(runs, name)
    edit("a/checkpoint.safetensors", functools.partial(mutate, chance, JSON), reseal=True)
    more = ["--steps", 5000] if chance.random() < 0.3 else []
    if attempt("resume", "a", "--max-seconds", 1e-9, "--json", *more).code == 2:
        assert Path("a/policy.safetensors").read_bytes() == (runs / name / "policy.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("command", [["eval", "a/policy.safetensors"], ["resume", "a"]], ids=["policy", "checkpoint"])
@many
@given(chances)
def test_the_checksum_sees_every_edit(runs, attempt, command, chance):
    def change(metadata):
        before = json.dumps(metadata)
        while json.dumps(metadata) == before:
            seal = metadata.pop("metadata_crc32", None)  # a file without one is taken for the release's
            mutate(chance, JSON, metadata)
            metadata["metadata_crc32"] = seal

    fresh(runs, "paused")
    edit(f"a/{'policy' if command[0] == 'eval' else 'checkpoint'}.safetensors", change, reseal=False)
    attempt(*command, codes=[2])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paused", "format1-es"])
@many
@given(chances)
def test_a_config(runs, attempt, name, chance):
    fresh(runs, name)
    table = tomllib.loads(Path("a/config.toml").read_text())
    algorithm, env = table["algorithm"], table["env"]
    unset = ["wrapper", "model", "loss", "init", "eval_env", "env_kwargs", "eval_env_kwargs", "needed_again"]
    absent = object()
    table |= dict.fromkeys([*unset, "schedule_steps", "target_return"], absent)
    mutate(chance, TOML, table)
    Path("a/config.toml").write_text(tomli_w.dumps({key: value for key, value in table.items() if value is not absent}))
    for command in (
        ["train", algorithm, env, "--config", "a/config.toml", "--out", "b", "--max-seconds", 1e-9],
        ["eval", "a", "--episodes", 1, "--max-episode-steps", 5],
        ["resume", "a", "--max-seconds", 1e-9],
    ):
        result = attempt(*command, codes=[0, 1, 2])
        assert result.code != 1 or "diverged" in result.err  # a learning rate of 1e9 is valid, and fails as it should


@pytest.mark.parametrize("text", ["x = " + "[" * 5000, "seed = " + "9" * 5000, "needed_again = 3", "wrapper = [1]"])
def test_a_config_that_no_setting_reads(attempt, text):
    Path("run.toml").write_text(text)
    assert "run.toml" in attempt("train", "a2c", "CartPole-v1", "--config", "run.toml", codes=[2]).err
