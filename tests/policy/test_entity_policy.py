"""A policy over a set of rows, as users hold and ship it."""

import pickle
import shutil
import subprocess

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sets import SHAPES, observations, random_policy, shapes

import upslope
from upslope.errors import UsageError
from upslope.policy.policy import Policy

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")


def members(core, count=60):
    return [spaces.unflatten(core.observation_space, row) for row in observations(core, count)]


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("hidden", "activation"), [((20, 9, 5), "relu"), ((6,), "tanh")])
def test_onnx_and_torch_give_the_actions_of_predict(name, hidden, activation):
    core = random_policy(name, hidden=hidden, activation=activation)
    policy, each = Policy(core), members(core)
    expected = [spaces.flatten(core.action_space, policy.predict(obs)) for obs in each]
    names = policy.export("p.onnx")["inputs"]
    batches = [np.array([leaf.pick(obs) for obs in each], leaf.space.dtype) for leaf in core.observations.leaves]
    *played, valid = onnxruntime.InferenceSession("p.onnx").run(None, dict(zip(names, batches, strict=True)))
    tensors = list(map(torch.tensor, batches))
    keys = getattr(core.observation_space, "spaces", None)
    by_torch = policy.to_torch().requires_grad_(False)(
        dict(zip(keys, tensors, strict=True)) if isinstance(keys, dict) else tensors if keys else tensors[0]
    )
    for parts in played, by_torch if isinstance(by_torch, tuple) else [by_torch]:
        actions = zip(*map(np.asarray, parts), strict=True) if len(parts) > 1 else np.asarray(parts[0])
        np.testing.assert_allclose([spaces.flatten(core.action_space, x) for x in actions], expected, atol=1e-5)
    assert valid.all()


@needs_cc
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("hidden", "activation"), [((20, 9, 5), "relu"), ((6,), "tanh")])
def test_c_passes_its_own_check_and_builds_without_warnings(name, hidden, activation):
    assert Policy(random_policy(name, hidden=hidden, activation=activation)).export("p.c")["compiler"]
    flags = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Wconversion -Wfloat-equal -Werror -c p.c"
    built = subprocess.run(["cc", *flags.split()], capture_output=True, text=True)
    assert not built.returncode, built.stderr


@needs_cc
def test_the_stack_of_the_c_grows_only_by_a_logit_for_each_row():
    policy = Policy(random_policy("pointer"))
    assert policy.resized(111).export("b.c")["stack"] - policy.export("a.c")["stack"] == 4 * 100


@pytest.mark.parametrize("name", SHAPES)
def test_it_acts_on_another_number_of_rows(name):
    policy, large = Policy(random_policy(name)), random_policy(name, rows=40)
    for tensor, ours in zip(large.tensors().values(), policy._core.tensors().values(), strict=True):
        if tensor is not large.actions.mapping:
            tensor[...] = ours
    resized = policy.resized(40)
    assert (resized.observation_space, resized.action_space) == shapes(name, 40)
    for obs in members(large, 20):
        np.testing.assert_equal([policy.predict(obs), resized.predict(obs)], [large.predict(obs)] * 2)
        assert policy.value(obs) == large.value(obs)
    np.testing.assert_equal(policy.predict_batch(members(large)), large.predict_batch(members(large), None))


def test_other_sizes_follow_a_change_of_the_weights():
    policy, obs = Policy(random_policy("pointer")), np.ones((30, 3))
    assert policy.value(obs)
    policy.weights[:] = 0
    assert not policy.value(obs)


@pytest.mark.parametrize("name", SHAPES)
def test_it_is_saved_whole(name):
    core = random_policy(name)
    (policy := Policy(core)).save("p.safetensors")
    for again in upslope.load("p.safetensors"), pickle.loads(pickle.dumps(policy)):
        np.testing.assert_equal(again._core.tensors(), core.tensors())
        assert list(map(again.value, members(core, 5))) == list(map(policy.value, members(core, 5)))


def test_it_never_points_at_padding_while_there_is_a_row():
    policy, obs = Policy(random_policy("pointer")), np.zeros((11, 3))
    assert policy.predict(obs) == 0
    obs[7, 1] = -1
    assert {policy.predict(obs), *(policy.sample(obs, seed=seed) for seed in range(50))} == {7}
    assert policy.predict(obs, np.arange(11) == 3) == 3


def test_what_does_not_fit_is_refused():
    policy = Policy(random_policy("pointer"))
    with pytest.raises(UsageError, match="does not fit"):
        policy.predict(np.ones((20, 4)))
    with pytest.raises(UsageError, match=r"shape \(3, 11\)"):
        policy.predict(np.ones((3, 11)))
    with pytest.raises(UsageError, match="needs 20 flags"):
        policy.predict(np.ones((20, 3)), [True] * 11)
    with pytest.raises(UsageError, match="from 1 to 333,333 rows"):
        policy.resized(10**9)
