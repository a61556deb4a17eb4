"""The network over sets of rows: its kernels against autograd, and what order and padding must not change."""

import numpy as np
import pytest
import torch
from sets import SHAPES, observations, random_policy

from upslope.algorithms.input_rescaling import preserve_outputs
from upslope.engines import choice
from upslope.interfaces import Batch
from upslope.kernels import distributions, keys
from upslope.objectives import A2CObjective, PPOObjective

OBJECTIVES = A2CObjective(0.03, 0.7, summed=True), PPOObjective(0.01, 0.5, 0.2, True, bound_coef=2.0, mean_coef=0.3)


def forward(policy, obs):
    outputs, values = np.empty((len(obs), policy.actions.n_outputs), np.float32), np.empty((len(obs), 1), np.float32)
    policy.network.outputs(obs, outputs)
    policy.network.values(obs, values)
    return outputs, values


def batch_of(policy, obs, masked):
    rng, size = np.random.default_rng(0), len(obs)
    masks = rng.random((size, masked * policy.actions.n_logits)) < 0.7
    masks[:, ::2] = True
    actions, log_probs = np.zeros((size, policy.actions.size), np.float32), np.zeros(size, np.float32)
    outputs, _ = forward(policy, obs)
    distributions.sample(
        policy.heads, outputs, masks, keys.spawn(0, size), 0, actions, log_probs, actions.astype(float)
    )
    log_probs += rng.normal(0, 0.15, size).astype(np.float32)
    return Batch(obs, masks, actions, log_probs, *rng.normal(size=(2, size)).astype(np.float32))


def gradient(engine, policy, batch, objective):
    learner = choice.learner(engine, policy, None, 0)
    learner.load(batch)
    for _ in range(2):  # the second finds what the first left behind, and may have a second thread
        grad, losses = learner.gradient(np.arange(len(batch.obs))[::-1].copy(), objective, 0)
    return grad.copy(), losses


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(
    ("hidden", "activation", "rows", "size", "masked"),
    [((32, 32), "relu", 11, 300, True), ((7,), "tanh", 12, 33, False), ((70, 5, 18), "tanh", 300, 5, True)],
)
def test_gradient_agrees_with_autograd(name, hidden, activation, rows, size, masked):
    policy = random_policy(name, rows, hidden, activation)
    obs = observations(policy, size)
    own = obs[-1, policy.entities.span].reshape(rows, 3)
    own[1:4] = own[0]  # rows that tie for the maximum
    for objective in OBJECTIVES:
        batch = batch_of(policy, obs, masked)
        (ours, losses), (theirs, expected) = (
            gradient(each, policy, batch, objective) for each in ("compiled", "torch")
        )
        assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()
        assert np.count_nonzero(theirs) > theirs.size / 2
        assert {name: losses[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_outputs_are_those_of_the_equations():
    policy = random_policy("wait", hidden=(6, 5), activation="tanh")
    seen = observations(policy, 50, 1)
    every = seen[:, 2:35].reshape(-1, 3)
    every, counts = every[every.any(1)], seen[:, 2:35].reshape(50, 11, 3).any(2).sum(1)
    contexts = np.column_stack([seen[:, :2], seen[:, 35:], np.log1p(counts)])
    tensors = policy.tensors()

    def layer(name, x):
        return x @ tensors[f"actor.{name}.weight"] + tensors[f"actor.{name}.bias"]

    rows, context = seen[25, 2:35].reshape(11, 3), (contexts[25] - contexts.mean(0)) / [*contexts.std(0)[:-1], 1]
    present = rows.any(1)
    e = np.tanh(layer("embed.0", (rows[present] - every.mean(0)) / every.std(0)) + layer("embed.1", context))
    summary = np.concatenate([context, e.mean(0), e.max(0)])
    logits = layer("scorer.1", np.tanh(layer("scorer.0", e) + layer("mix.0", summary)))[:, 0]
    outputs = forward(policy, seen[25:26])[0][0]
    assert 0 < present.sum() < 11
    np.testing.assert_allclose(outputs[:11][present], logits, atol=1e-5)
    np.testing.assert_allclose(outputs[11:], layer("1", np.tanh(layer("0", summary))), atol=1e-5)
    assert not torch.tensor(outputs).softmax(0)[:11][~present].any()


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "depot"])
def test_permuting_the_rows_permutes_the_logits(name):
    policy = random_policy(name)
    obs, order, layout = observations(policy, 40), np.random.default_rng(0).permutation(11), policy.entities.layout
    shuffled, (expected, values) = obs.copy(), forward(policy, obs)
    shuffled[:, policy.entities.span] = obs[:, policy.entities.span].reshape(40, 11, 3)[:, order].reshape(40, -1)
    if name == "own mask":
        shuffled[:, :11] = obs[:, order]
    if layout.pointed:
        expected[:, layout.first : layout.first + 11] = expected[:, layout.first + order]
    np.testing.assert_allclose(np.hstack(forward(policy, shuffled)), np.hstack([expected, values]), atol=1e-5)


@pytest.mark.parametrize("name", ["pointer", "wait", "pooled"])
def test_padding_changes_no_bit_of_the_outputs_or_the_gradient(name):
    small = random_policy(name)
    large, obs, span = small.resized(400), observations(small, 90), small.entities.span
    padded = np.hstack([obs[:, : span.stop], np.zeros((90, 389 * 3), np.float32), obs[:, span.stop :]])
    (outputs, values), (more, more_values) = forward(small, obs), forward(large, padded)
    np.testing.assert_array_equal(np.delete(more, slice(11, 400), 1) if name != "pooled" else more, outputs)
    np.testing.assert_array_equal(more_values, values)

    has_rows = obs[:, span].any(1)
    batch = batch_of(small, obs[has_rows], False)
    actions = np.where(batch.actions >= 11, batch.actions + 389, batch.actions)
    grads = [
        gradient("compiled", policy, each, OBJECTIVES[0])[0]
        for policy, each in ((small, batch), (large, batch._replace(obs=padded[has_rows], actions=actions)))
    ]
    np.testing.assert_array_equal(*(np.delete(grad, small.network.log_std_span) for grad in grads))


@pytest.mark.parametrize("name", SHAPES)
def test_outputs_can_be_held_steady_as_the_statistics_narrow(name):
    policy = random_policy(name)
    policy.normalizer.norm[2] = np.inf  # a number that is clipped cannot be held
    obs, before = observations(policy, 20), policy.normalizer.norm.copy()
    expected = forward(policy, obs)
    policy.normalizer.norm[0] += 0.1
    policy.normalizer.norm[1] *= 1.2
    preserve_outputs(policy, before)
    np.testing.assert_allclose(np.hstack(forward(policy, obs)), np.hstack(expected), atol=1e-4)


@pytest.mark.parametrize("hidden", [(8,), (8, 4)])
def test_one_choice_can_be_scaled_alone(hidden):
    policy = random_policy("nested", hidden=hidden)
    obs = observations(policy, 2)[1:]
    for span in slice(0, 2), slice(2, 14), slice(14, 17):
        expected, _ = forward(policy, obs)
        expected[:, span] *= 4
        policy.network.scale_outputs("actor", 4, span)
        np.testing.assert_array_equal(forward(policy, obs)[0], expected)
