import gc
import os
import pickle
import shutil
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from editing import edit
from gymnasium import spaces
from toys import UNIT, Anything, train

import upslope
from upslope import UsageError
from upslope.storage import container

OBS = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


@pytest.fixture
def policy():
    return train("Pendulum-v1", upslope.PPO(n_steps=32), steps=1000, out="run").policy


def rewrite(path, **changes):
    edit(path, lambda metadata: metadata.update(changes), reseal=True)


def test_the_file_alone_gives_the_same_actions(policy):
    shutil.move("run/policy.safetensors", "p.safetensors")
    shutil.rmtree("run")
    assert policy._core.normalizer.normalizes_obs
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
        lambda data: data.replace(b"tanh", b"relu"),
        lambda data: data.replace(b"Pendulum-v1", b"Pendulum-v2"),
        lambda data: data.replace(b'"F32"', b'"I32"', 1),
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
    edit("run/policy.safetensors", lambda metadata: metadata["origin"].update(info), reseal=True)
    result = cli("eval", "run/policy.safetensors")
    assert (result.code, Path("sprung").exists()) == (2, False)
    assert flag in result.err


def test_a_file_is_written_in_the_current_format():
    # With an array, as every real file has: safetensors 0.4 cannot read one that has none.
    container.write_state(Path("s"), "checkpoint", {"n": 3, "weights": np.ones(1)})
    with container.reading(Path("s"), "checkpoint") as (_, metadata):
        assert (metadata["format"], metadata["state"]["n"]) == (6, 3)


SPACES = [
    spaces.Discrete(3, dtype=np.int32),
    spaces.Discrete(3, start=2, dtype=np.uint8),
    spaces.MultiBinary([3]),
    spaces.MultiBinary(3),
    spaces.MultiDiscrete([[2, 3]], np.int16, start=[[-1, 4]]),
    spaces.Box(-3, 7, (), np.int16),
    spaces.Dict([((1, "a"), UNIT), (np.int64(0), spaces.Tuple([spaces.Discrete(2, dtype=np.int8)]))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_spaces_come_back_as_they_were_saved(space):
    train(partial(Anything, space, space), "a2c", steps=1).policy.save("p")
    loaded = upslope.load("p")
    assert loaded.observation_space == loaded.action_space == space


def test_a_policy_fits_the_same_choices_in_another_dtype():
    """Release 0.1.0 saved no dtype for them."""
    policy = train(partial(Anything, UNIT, spaces.Discrete(3)), "a2c", steps=1).policy
    assert upslope.evaluate(policy, partial(Anything, UNIT, spaces.Discrete(3, dtype=np.int32)), 1).lengths == [3]
    with pytest.raises(UsageError, match="acts in"):
        upslope.evaluate(policy, partial(Anything, UNIT, spaces.Discrete(4)), 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda about: about["observation_space"].update(shape=[10**7], low=0, high=1),
        lambda about: about["action_space"].update(shape=[10**6]),
        lambda about: about["network"].update(hidden=[10**4, 10**4]),
        lambda about: about["network"].update(critic=False),
    ],
)
def test_sizes_are_held_to_the_tensors_before_anything_is_built(policy, monkeypatch, change):
    edit("run/policy.safetensors", change, reseal=True)
    monkeypatch.setattr(upslope.Policy, "__init__", lambda *_: pytest.fail("a policy was built"))
    with pytest.raises(UsageError, match="damaged"):
        upslope.load("run")


def test_a_fault_in_a_users_model_is_not_called_damage():
    pytest.importorskip("torch")
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format1-ppo-model", "a")
    with pytest.raises(KeyError, match="width"):
        upslope.load("a", model=lambda *_: {}["width"])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["data", "policy.pth", "_stable_baselines3_version"], "is a Stable-Baselines3 model"),
        (["archive/data.pkl", "archive/version"], "is a PyTorch file"),
        (["run/policy.safetensors"], "unpack it first"),
    ],
)
def test_another_programs_file_is_named(cli, members, message):
    with zipfile.ZipFile("model.zip", "w") as archive:
        for name in members:
            archive.writestr(name, "")
    for command in (["eval", "model.zip"], ["train", "ppo", "CartPole-v1", "--init", "model.zip"]):
        result = cli(*command)
        assert (result.code, message in result.err, "damaged" in result.err) == (2, True, False)


def test_saving_waits_for_a_reader_to_let_go(policy, monkeypatch):
    """As on Windows, where an open file cannot be replaced."""
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, os.replace

    def reluctantly(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", reluctantly)
    policy.save("p")
    assert np.array_equal(upslope.load("p").weights, policy.weights)


def test_a_states_arrays_are_let_go_without_the_collector():
    """Training makes so little garbage that a replay buffer's blocks would pile up between collections."""
    path, state = Path("state.safetensors"), {"blocks": [np.arange(3)]}
    gc.disable()
    try:
        container.write_state(path, "block", state)
        written = weakref.ref(state.pop("blocks")[0])
        with container.reading_state(path, "block") as state:
            assert state["blocks"][0].tolist() == [0, 1, 2]
        read = weakref.ref(state.pop("blocks")[0])
        assert (written(), read()) == (None, None)
    finally:
        gc.enable()
