import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from toys import train

import upslope
from upslope import UsageError
from upslope.policy import file

OBS = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


@pytest.fixture
def policy():
    return train("Pendulum-v1", upslope.PPO(n_steps=32), steps=1000, out="run").policy


def rewrite(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = json.loads(file.metadata()["upslope"])
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, {"upslope": json.dumps(metadata | changes)})


def test_the_file_alone_gives_the_same_actions(policy):
    shutil.move("run/policy.safetensors", "p.safetensors")
    shutil.rmtree("run")
    assert policy.normalizer.normalizes_obs
    for copy in (upslope.load("p.safetensors"), pickle.loads(pickle.dumps(policy))):
        assert [copy.predict(x) for x in OBS] == [policy.predict(x) for x in OBS]
        assert [copy.value(x) for x in OBS] == [policy.value(x) for x in OBS]
        assert copy.sample(OBS[0], seed=3) == policy.sample(OBS[0], seed=3) != policy.sample(OBS[0], seed=4)


def test_threads_can_share_a_policy(policy):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(policy.predict, [*OBS] * 10)) == [policy.predict(x) for x in OBS] * 10


@pytest.mark.parametrize("obs", [[1, 2], 1.0, OBS, "abc", None, [0, np.nan, 0]])
def test_a_wrong_observation_is_refused(policy, obs):
    with pytest.raises(UsageError, match=r"does not fit|observation\[1\] is nan"):
        policy.predict(obs)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: pickle.dumps({"weights": 1}),
        lambda data: data.replace(b"hidden", b"hodden"),
        lambda data: data.replace(b"[64, 64]", b"[64, 65]"),
        lambda data: data.replace(b"[64, 64]", b"[1e9,99]"),
        lambda data: data.replace(b"tanh", b"tinh"),
        lambda data: data.replace(b"Box", b"Bax"),
        lambda data: safetensors.numpy.save({"x": np.zeros(1)}),
    ],
)
def test_a_damaged_file_gets_one_message(policy, cli, damage):
    Path("p.safetensors").write_bytes(damage(Path("run/policy.safetensors").read_bytes()))
    result = cli("eval", "p.safetensors")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "p.safetensors" in result.err


def test_a_newer_format_is_refused_by_name(policy):
    rewrite("run/policy.safetensors", format=99)
    with pytest.raises(UsageError, match="format 99"):
        upslope.load("run")


@pytest.mark.parametrize(
    ("info", "flag"),
    [
        ({"env": "trap:Pendulum-v1"}, "--env"),
        ({"env": "trap.py:make"}, "--env"),
        ({"env": "Pendulum-v1", "wrapper": ["trap.wrap"]}, "--wrapper"),
        ({"env": "Pendulum-v1", "env_kwargs": {"env_id": "trap:X-v0"}}, "--env-kwargs"),
        ({"env": "Pendulum-v1", "env_kwargs": '{"env_id": "trap\\u003aX-v0"}'}, "--env-kwargs"),
    ],
)
def test_a_policy_file_cannot_name_code_to_run(policy, cli, info, flag):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    rewrite("run/policy.safetensors", info=info)
    result = cli("eval", "run/policy.safetensors")
    assert (result.code, Path("sprung").exists()) == (2, False)
    assert flag in result.err


@pytest.mark.parametrize(("given", "written"), [({}, 1), ({"format": 2}, 2)])
def test_a_file_has_the_format_that_its_writer_names(given, written):
    file.write_state(Path("s"), "checkpoint", {"n": 3}, **given)
    with file.reading(Path("s"), "checkpoint") as (_, metadata):
        assert (metadata["format"], metadata["state"]) == (written, {"n": 3})
