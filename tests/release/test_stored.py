"""What a release stored opens whole. The release itself wrote the fixtures: never regenerate them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from toy_models import Shared
from toys import Gates

import upslope
from upslope.agents import ESAgent

FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpack(name):
    shutil.copytree(FIXTURES / name, "a")
    return json.loads(Path("a/expected.json").read_text())


def assert_resumes(expected, **again):
    run = upslope.resume("a", progress=False, **again)
    assert run.steps == expected["final_steps"]
    np.testing.assert_allclose(run.policy.weights, expected["final_weights"], atol=1e-4)


@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_a_paused_run(algorithm):
    expected = unpack(f"format1-{algorithm}")
    policy = upslope.load("a/policy.safetensors")
    assert [policy.predict(obs)[0] for obs in expected["obs"]] == pytest.approx(expected["actions"], abs=1e-5)
    assert_resumes(expected)


def test_a_paused_run_with_centred_values():
    expected = unpack("format2-ppo")
    assert list(map(upslope.load("a").value, expected["obs"])) == pytest.approx(expected["values"], rel=1e-5)
    assert_resumes(expected)


def test_a_paused_run_with_memory():
    expected = unpack("format3-ppo-memory")
    session = upslope.load("a").session()
    assert [session.predict(obs)[0] for obs in expected["obs"]] == pytest.approx(expected["actions"], abs=1e-5)
    assert_resumes(expected)


@pytest.mark.parametrize("algorithm", ["sac", "dqn"])
def test_a_paused_run_with_a_replay_buffer(algorithm):
    expected = unpack(f"format3-{algorithm}")
    policy = upslope.load("a")
    assert np.ravel(list(map(policy.predict, expected["obs"]))) == pytest.approx(expected["actions"], abs=1e-5)
    assert list(map(policy.value, expected["obs"])) == pytest.approx(expected["values"], rel=1e-5)
    assert_resumes(expected)


def test_a_paused_run_with_masks():
    expected = unpack("format1-a2c-masks")
    for policy in (upslope.load("a"), pickle.loads(Path("a/policy.pickle").read_bytes())):
        assert list(map(policy.predict, expected["obs"], expected["masks"])) == expected["actions"]
        assert policy.export("a.onnx")["inputs"] == ["observation", "action_mask"]
    assert_resumes(expected, env=Gates)


def test_a_paused_run_with_a_model():
    expected = unpack("format1-ppo-model")
    policy = upslope.load("a", model=Shared)
    assert [policy.predict(obs)[0] for obs in expected["obs"]] == pytest.approx(expected["actions"], abs=1e-5)
    assert_resumes(expected, model=Shared)


def test_a_saved_agent_and_its_keys():
    expected = unpack("format1-es-agent")
    agent = ESAgent(torch.nn.Linear(3, 2), upslope.ES(), seed=7)
    agent.load("a/agent.safetensors")
    for key, output in zip(expected["keys"], expected["outputs"], strict=True):
        agent.apply(key)
        assert agent.predict([1.0, 2.0, 3.0]).tolist() == pytest.approx(output, abs=1e-6)
    agent.update(expected["keys"], expected["rewards"])
    assert agent.model.weight.flatten().tolist() == pytest.approx(expected["final_weights"], abs=1e-6)
    assert agent.add_noise().to_json() == expected["next_key"]
