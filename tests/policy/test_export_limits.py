"""Exports on input that has no action, on actions that strain float32, and on names that are taken."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from upslope import Policy, RunError, UsageError
from upslope.policy.core import PolicyCore
from upslope.policy.export import verification

BOX = spaces.Box(-3, 3, (3,))
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def policy_for(seen, done, model=None, **network):
    core = PolicyCore(seen, done, {"hidden": [64, 64], "activation": "relu", "critic": True} | network, model)
    rng = np.random.default_rng(0)
    core.weights[:] = rng.normal(0, 0.12, core.weights.size)
    core.normalizer.see_rows(rng.normal(0, 1, (50, core.inputs.size)).astype("f"), np.arange(50))
    return Policy(core)


class Net(torch.nn.Linear):
    def forward(self, obs):
        return super().forward(obs["x"]).split([6, 1], 1)


SEEN = spaces.Dict(valid=spaces.Discrete(3), x=spaces.Box(-3, 3, (2,), np.float64))
DONE = spaces.Tuple([spaces.MultiDiscrete([3, 2], start=[0, 5]), spaces.Box(0, 10, (1,), np.int32)])


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"recurrent": 4, "frame_stack": 2, "observe_action": True},
        pytest.param({"type": "custom"}, marks=pytest.mark.slow),
    ],
    ids=["mlp", "memory", "torch's exporter"],
)
def test_a_row_without_an_action_is_flagged_and_never_gets_a_masked_one(network):
    policy = policy_for(SEEN, DONE, Net(2, 7) if "type" in network else None, **network)
    x, kind = np.ones((8, 2)), np.array([0, 0, 0, 0, 0, 3, 0, 0])
    x[1:5, 0] = np.nan, np.inf, -np.inf, 1e300
    masks = np.tile([False, True, True, False, True], (8, 1))
    masks[6, :3] = masks[7, 3:] = False
    feed = {"observation.valid": kind, "x": x, "action_mask": masks}
    names = policy.export("p.onnx", masks=True)
    graph = onnxruntime.InferenceSession("p.onnx")
    if remembers := "recurrent" in network:
        feed["state"] = np.zeros((8, graph.get_inputs()[-1].shape[1]), "f")
        feed["state"][:, :4] = 0.5
    assert names["outputs"] == [port.name for port in graph.get_outputs()]
    assert names["outputs"] == ["action.0", "action.1", *["next_state"] * remembers, "valid"]
    tensors = [torch.tensor(value) for value in feed.values()]
    arguments = {"valid": tensors[0], "x": tensors[1]}, *tensors[2:]
    action, *rest = policy.to_torch()(*arguments, return_valid=True)
    for choices, amount, *state, valid in (graph.run(None, feed), [t.detach().numpy() for t in (*action, *rest)]):
        assert valid.tolist() == [True] + [False] * 7
        assert set(choices[:, 0]) - {-1} <= {1, 2}
        assert (choices[:, 0] == -1).tolist() == [False] * 6 + [True, False]
        assert choices[:, 1].tolist() == [6] * 7 + [4]
        assert np.all((amount >= 0) & (amount <= 10))
        if remembers:
            assert (state[0] == feed["state"]).all(1).tolist() == (~valid).tolist()
    with pytest.raises(UsageError, match="no action for row 1"):
        policy.to_torch()(*arguments)


def test_outputs_that_overflow_are_not_valid():
    policy = Policy(PolicyCore(BOX, BOX, {"hidden": [], "activation": "relu", "critic": True}))
    policy.weights[:] = 10
    policy.export("p.onnx")
    obs = np.float32([[0, 0, 0], [3e38, 0, 0]])
    action, valid = onnxruntime.InferenceSession("p.onnx").run(None, {"observation": obs})
    assert valid.tolist() == policy.to_torch()(torch.tensor(obs), return_valid=True)[1].tolist() == [True, False]
    assert np.isfinite(action).all()


def test_a_masked_policy_needs_its_mask_unless_it_is_exported_without():
    policy = policy_for(BOX, spaces.Discrete(3))
    policy._core.masked = True
    with pytest.raises(UsageError, match="needs mask="):
        policy.to_torch()(torch.zeros(1, 3))
    assert policy.export("p.onnx", masks=False)["inputs"] == ["observation"]


def by_onnx(policy, rows):
    policy.export("p.onnx")
    return onnxruntime.InferenceSession("p.onnx").run(["action"], {"observation": rows})[0]


def by_c(policy, rows):
    assert policy.export("p.c")["compiler"]
    subprocess.run(["gcc", "-shared", "-fPIC", "p.c", "-o", "p.so"], check=True)
    library, actions = ctypes.CDLL(str(Path("p.so").absolute())), np.zeros((len(rows), 2), "f")
    assert not any(library.p_act(obs.ctypes, action.ctypes) for obs, action in zip(rows, actions, strict=True))
    return actions.astype(float)


ROWS = np.random.default_rng(1).normal(size=(200, 3)).astype("f")


@pytest.mark.slow
@pytest.mark.parametrize("play", [by_onnx, pytest.param(by_c, marks=needs_gcc)])
@pytest.mark.parametrize(
    ("low", "high", "dtype", "most_off"),
    [
        (0, 10**6, np.int64, 1),
        (-(10**9), 10**9, np.int32, 2000),
        (2**23, 2**23 + 21, np.int64, 0),
        (-9, 2, np.int8, 0),
        (1000, 1001, np.float64, 1e-4),
        (1e9, 1e9 + 1024, np.float32, 64),
    ],
)
def test_wide_and_distant_actions(play, low, high, dtype, most_off):
    policy = policy_for(BOX, spaces.Box(low, high, (2,), dtype))
    wanted = np.array([policy.predict(obs) for obs in ROWS], float)
    assert len(np.unique(wanted)) > 3
    assert np.abs(play(policy, ROWS) - wanted).max() <= most_off


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(1e9, 1e9 + 10, np.float64), (-1e6 - 1, -1e6, np.float64), (1e9, np.inf, np.float64), (10**9, 10**9 + 10, int)],
)
def test_a_range_that_float32_cannot_hold_is_refused_in_c_and_right_in_onnx(low, high, dtype):
    policy = policy_for(BOX, spaces.Box(low, high, (2,), dtype))
    with pytest.raises(UsageError, match=r"too coarse .* Export to \.onnx"):
        policy.export("p.c")
    assert not list(Path().iterdir())
    np.testing.assert_allclose(by_onnx(policy, ROWS), [policy.predict(obs) for obs in ROWS], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "error"), [(1e9, 1e9 + 10, np.float64, 0.01), (0, 10**6, int, 12), (0, 1000, int, 1)]
)
def test_the_check_allows_rounding_and_no_more(low, high, dtype, error):
    policy = policy_for(BOX, spaces.Box(low, high, (2,), dtype))
    tried = verification.examples(policy._core, False, 64)
    actions = np.array([policy.predict(obs) for obs in tried.observations])
    verification.check(policy._core, tried, [actions], "it")
    with pytest.raises(RunError, match="disagrees"):
        verification.check(policy._core, tried, [actions + error], "it")


@pytest.mark.parametrize(("name", "taken"), [("p.safetensors",) * 2, ("p.onnx",) * 2, ("p.c",) * 2, ("p.c", "p.h")])
def test_only_upslopes_own_file_is_replaced(name, taken):
    policy, path = policy_for(BOX, BOX, hidden=[]), Path(taken)
    write = policy.save if name.endswith("safetensors") else policy.export
    path.write_text("my own work")
    with pytest.raises(UsageError, match="choose another name"):
        write(name)
    assert [each.read_text() for each in Path().iterdir()] == ["my own work"]
    path.unlink()
    write(name)
    before = Path(name).read_bytes()
    policy.weights[:] *= 0.5
    write(name)
    assert Path(name).read_bytes() != before


@pytest.mark.parametrize("edited", ["p.c", "p.h"])
def test_c_that_was_edited_is_kept(edited):
    policy, path = policy_for(BOX, BOX, hidden=[]), Path(edited)
    policy.export("p.c")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as Git may, on Windows
    policy.export("p.c")
    path.write_bytes(path.read_bytes().replace(b"float", b"double", 1))
    files = {each: each.read_bytes() for each in Path().iterdir()}
    policy.weights[:] *= 0.5
    with pytest.raises(UsageError, match=f"{edited} has been changed"):
        policy.export("p.c")
    assert {each: each.read_bytes() for each in Path().iterdir()} == files


def test_a_graph_that_was_edited_is_kept():
    import onnx

    policy = policy_for(BOX, BOX, hidden=[])
    policy.export("p.onnx")
    model = onnx.load("p.onnx")
    model.graph.name = "mine"
    onnx.save(model, "p.onnx")
    with pytest.raises(UsageError, match="has been changed"):
        policy.export("p.onnx")
