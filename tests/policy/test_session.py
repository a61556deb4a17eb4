"""Policies with memory, as a user deploys them."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from toys import KINDS, MEMORIES, NESTED, UNIT, Anything, Walk, lively, train

import upslope
from upslope import UsageError
from upslope.policy.export import ports
from upslope.spaces.tree import nest
from upslope.storage import container

IMAGE = spaces.Box(0, 255, (40, 36, 3), np.uint8)


def episode(policy, steps=6, seed=0):
    policy.observation_space.seed(seed)
    return [policy.observation_space.sample() for _ in range(steps)]


def played(session, observations):
    return np.array([session.predict(obs) for obs in observations])


@pytest.fixture(scope="module")
def policy():
    return lively(UNIT, KINDS["box"], **MEMORIES["all"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_stack_is_gymnasiums(kind):
    """A plain policy behind FrameStackObservation takes rows of the same layout."""
    env = gymnasium.wrappers.FrameStackObservation(Anything(KINDS[kind], UNIT), 3)
    bare, policy = Anything(KINDS[kind], UNIT), lively(KINDS[kind], UNIT, frame_stack=3)
    stacked, obs, last = env.reset()[0], bare.reset()[0], None
    for _ in range(3):
        row = policy._core.inputs_after(last, obs)
        np.testing.assert_allclose(row[0], spaces.flatten(policy._core.inputs.space, stacked), rtol=1e-6)
        stacked, obs, last = env.step(np.float32([0]))[0], bare.step(np.float32([0]))[0], (row, np.zeros((1, 1)))


def test_the_observed_action_is_one_hot_and_rescaled():
    actions = spaces.Tuple([spaces.Box(2, 6, (1,)), spaces.Discrete(3, start=5)])
    policy = lively(UNIT, actions, frame_stack=2, observe_action=True)
    first = policy._core.inputs_after(None, [0.25])
    assert first.tolist() == [[0.25, 0.25, 0, 0, 0, 0, 0, 0, 0, 0]]
    second = policy._core.inputs_after((first, np.array([[7.0, 5.0]])), [0.5])
    assert second.tolist() == [[0.25, 0.5, 0, 0, 0, 0, 0, 0, 1, 0.5]]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["predict", "sample", "value"])
def test_a_policy_with_memory_points_to_its_session(policy, method):
    with pytest.raises(UsageError, match=rf"policy\.session\(\), call session\.{method}"):
        getattr(policy, method)([0.0])


def test_every_policy_has_sessions():
    plain = lively(UNIT, KINDS["box"])
    np.testing.assert_array_equal(played(plain.session(), episode(plain)), list(map(plain.predict, episode(plain))))
    np.testing.assert_array_equal(plain.session().sample([0.5], seed=3), plain.sample([0.5], seed=3))


def test_a_session_remembers_until_it_is_reset(policy):
    session, observations = policy.session(), episode(policy)
    first = played(session, observations)
    assert not np.array_equal(played(session, observations), first)
    session.reset()
    np.testing.assert_array_equal(played(session, observations), first)


def test_bad_input_and_values_leave_the_memory_alone(policy):
    session, observations, actions = policy.session(), episode(policy), []
    for obs in observations:
        for bad in ({"obs": [np.nan]}, {"obs": obs, "mask": [True]}):
            with pytest.raises(UsageError):
                session.predict(**bad)
        session.value(obs)
        actions.append(session.predict(obs))
    np.testing.assert_array_equal(actions, played(policy.session(), observations))


def test_sessions_in_threads_are_independent(policy):
    episodes = [episode(policy, 300, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(played, [policy.session() for _ in episodes], episodes))
    np.testing.assert_array_equal(together, [played(policy.session(), each) for each in episodes])


def test_files_and_pickles_keep_the_memory_and_state_a_newer_format(policy, monkeypatch):
    policy.save("p.safetensors")
    for again in (upslope.load("p.safetensors"), pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal(
            played(again.session(), episode(policy)), played(policy.session(), episode(policy))
        )
    monkeypatch.setattr(container, "FORMAT", 2)
    with pytest.raises(UsageError, match="has format 6"):
        upslope.load("p.safetensors")


@pytest.mark.parametrize(
    "edit",
    [{"recurrent": None}, {"recurrent": 10**9}, {"recurrent": 4}, {"frame_stack": 10**12}, {"observe_action": False}],
)
def test_a_description_must_match_its_tensors(policy, edit, tmp_path):
    description = policy._core.describe()
    container.write(
        tmp_path / "p", "policy", policy._core.tensors(), description | {"network": description["network"] | edit}
    )
    with pytest.raises(UsageError, match="is damaged"):
        upslope.load("p")


def check_exports(policy, masked=False, count=20, steps=5):
    episodes = [episode(policy, steps, seed) for seed in range(count)]
    names = policy.export("p.onnx", masks=masked)
    graph, module = onnxruntime.InferenceSession("p.onnx"), policy.to_torch()
    sessions, torch_state = [policy.session() for _ in episodes], None
    state = np.zeros((count, graph.get_inputs()[-1].shape[1]), np.float32)
    for t in range(steps):
        feed = {
            name: np.array([leaf.pick(e[t]) for e in episodes]) for name, leaf in ports.inputs(policy._core).items()
        }
        masks = np.random.default_rng(t).random((count, policy._core.actions.n_logits)) < 0.6
        masks[:, policy._core.actions.sizes.cumsum() - 1] = True
        batch = nest(policy.observation_space, map(torch.tensor, feed.values()))
        by_torch, torch_state = module(batch, torch.tensor(masks) if masked else None, torch_state)
        *by_onnx, state, _ = graph.run(None, feed | {"state": state} | ({"action_mask": masks} if masked else {}))
        expected = [s.predict(e[t], m if masked else None) for s, e, m in zip(sessions, episodes, masks, strict=True)]
        for port, found in zip(ports.outputs(policy.action_space).values(), by_onnx, strict=True):
            wanted = np.array([port.pick(action) for action in expected])
            np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=0)
            np.testing.assert_allclose(port.pick(by_torch).detach(), wanted, atol=1e-4, rtol=0)
    return names


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_exports_agree_with_a_session_for_every_space(kind):
    check_exports(lively(KINDS[kind], KINDS[kind], **MEMORIES["all"]))


@pytest.mark.parametrize("memory", [MEMORIES["gru"], MEMORIES["stack"], {"observe_action": True}])
def test_exports_with_masks_and_a_key_named_state(memory):
    names = check_exports(lively(spaces.Dict(state=UNIT), NESTED, **memory), masked=True)
    assert (names["inputs"], names["outputs"][-2]) == (["observation.state", "action_mask", "state"], "next_state")


@pytest.mark.slow
def test_a_gru_after_the_cnn():
    policy = lively(IMAGE, KINDS["box"], recurrent=6, frame_stack=2)
    assert policy._core.tensors()["model.eyes.0.layers.0.weight"].shape[1] == 2 * 3  # frames become channels
    assert policy._core.inputs.dtype == np.uint8
    check_exports(policy.copy(), count=3, steps=3)


def test_your_own_model_takes_a_stack_but_no_gru():
    def model(observation_space, action_space):
        assert observation_space.shape == (3, 2)
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 2))

    run = partial(train, Walk, "es", steps=50, model=model)
    assert run(frame_stack=3).policy.session().predict([0, 0]) in (0, 1)
    with pytest.raises(UsageError, match="with your model, use frame_stack"):
        run(recurrent=4)
