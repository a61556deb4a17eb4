from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from toys import KINDS, NESTED, lively, train

import upslope
from upslope import RunError
from upslope.policy.export import graph, ports
from upslope.spaces.tree import nest


def check_agreement(policy, masks=None, count=1000):
    space = policy.observation_space
    space.seed(1)
    observations = [space.sample() for _ in range(count)]
    feed = {
        name: np.array([leaf.pick(obs) for obs in observations]) for name, leaf in ports.inputs(policy._core).items()
    }
    batch = nest(space, (torch.tensor(x) for x in feed.values()))
    by_torch = policy.to_torch()(batch, None if masks is None else torch.tensor(masks))
    policy.export("p.onnx", masks=masks is not None)
    session = onnxruntime.InferenceSession("p.onnx")
    *by_onnx, valid = session.run(None, feed | ({} if masks is None else {"action_mask": masks}))
    assert valid.all()
    expected = [policy.predict(obs, None if masks is None else masks[i]) for i, obs in enumerate(observations)]
    for port, found in zip(ports.outputs(policy.action_space).values(), by_onnx, strict=True):
        wanted = np.array([port.pick(action) for action in expected])
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=0)
        np.testing.assert_allclose(port.pick(by_torch).detach(), wanted, atol=1e-4, rtol=0)
    assert any(len(np.unique(found, axis=0)) > 1 for found in by_onnx)
    return session


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_onnx_and_torch_agree_with_predict(kind, activation):
    check_agreement(lively(KINDS[kind], KINDS[kind], activation=activation))


def test_masks_and_names():
    masks = np.random.default_rng(0).random((1000, 8)) < 0.6
    masks[:, [3, 4, 7]] = True
    session = check_agreement(lively(NESTED, NESTED, hidden=()), masks)
    assert [x.name for x in session.get_inputs()] == [
        "goal",
        "observation.action.0",
        "observation.action.1",
        "action_mask",
    ]
    assert [x.name for x in session.get_outputs()] == ["action.goal", "action.action.0", "action.action.1", "valid"]


@pytest.mark.slow
def test_a_cnn_goes_through_torchs_exporter():
    space = spaces.Dict(gear=spaces.Discrete(3), view=spaces.Box(0, 255, (36, 36, 3), np.uint8))
    check_agreement(lively(space, spaces.Box(-1e3, np.inf, (2,), np.float64)))


def prepared(prepare):
    class Net(torch.nn.Linear):
        def forward(self, obs):
            return super().forward(prepare(obs)).split([5, 1], 1)

    return lively(spaces.Box(-1, 1, (2,)), KINDS["discrete"], model=lambda *_: Net(2, 6))


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < "2.7", reason="the earlier exporter records len(x) as a constant")
def test_a_model_may_ask_for_the_length_of_its_batch():
    check_agreement(prepared(lambda x: x.view(len(x), -1)))


@pytest.mark.slow
def test_a_model_that_branches_on_values_is_refused(tmp_path):
    with pytest.raises((upslope.UsageError, RunError), match=r"PyTorch cannot export this model|graph disagrees"):
        prepared(lambda x: x if x.sum() > 0 else -x).export("policy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_custom_model_goes_through_torchs_exporter():
    class Net(torch.nn.Linear):
        def forward(self, obs):
            return super().forward(obs["goal"] * obs["action"][0][:, None]).split([5, 1], 1)

    policy = lively(NESTED, KINDS["discrete"], model=lambda *_: Net(2, 6), normalize_obs=True)
    check_agreement(policy, np.arange(5) != np.arange(1000)[:, None] % 5)


@pytest.mark.slow
def test_the_command_knows_of_masks(cli):
    cli("train", "es", "Taxi-v4", "--steps", 1, "--out", "a", "--eval-episodes", 0, "--workers", 1)
    assert cli("export", "a", "p.onnx", "--json").json["inputs"] == ["observation", "action_mask"]
    assert cli("export", "a", "a/policy.safetensors").code == cli("export", "a", "nowhere/p.onnx").code == 2


def test_a_graph_that_disagrees_is_not_written(monkeypatch):
    policy, build = lively(KINDS["box"], KINDS["box"]), graph.build
    other = policy.copy()._core
    other.normalizer.norm[0] += 0.01
    monkeypatch.setattr(graph, "build", lambda _, masked: build(other, masked))
    with pytest.raises(RunError, match="disagrees"):
        policy.export("p.onnx")
    assert not Path("p.onnx").exists()


@pytest.mark.slow
def test_a_perceptron_exports_without_torch(python):
    train("Pendulum-v1", "a2c", steps=40, out="a")
    python("import sys; sys.modules['torch'] = None; import upslope; upslope.load('a').export('p.onnx')")
    action, _ = onnxruntime.InferenceSession("p.onnx").run(None, {"observation": np.ones((1, 3), np.float32)})
    assert action[0] == pytest.approx(upslope.load("a").predict([1, 1, 1]), abs=1e-5)
