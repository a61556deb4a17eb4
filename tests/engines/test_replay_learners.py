"""The hand-derived gradients of SAC and DQN against autograd, and autograd's losses against PyTorch's own parts."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

from upslope.engines.compiled import replay_learners as compiled
from upslope.engines.torch import replay_learners as reference
from upslope.engines.torch.losses.sac import squashed
from upslope.interfaces import Q_VALUES, SQUASHED
from upslope.kernels.replay import Transitions
from upslope.policy.core import PolicyCore

# The last is shared between two halves, each of more than one chunk.
SHAPES = [((), "relu", 1), ((7,), "tanh", 5), ((9, 20, 6), "relu", 33), ((40, 33), "tanh", 301)]


def learners(head, hidden, activation, rows):
    """Both engines' over one policy and one batch, with targets unlike the live weights."""
    rng, space = np.random.default_rng(rows), spaces.Box(-1, 1, (3,)) if head == SQUASHED else spaces.Discrete(4)
    network = {"hidden": hidden, "activation": activation, "critic": False, "head": head}
    policy = PolicyCore(spaces.Box(-9, 9, (5,)), space, network)

    def random(*shape):
        return rng.normal(size=shape).astype(np.float32)

    policy.normalizer.see_rows(2 + 3 * random(50, 5), np.arange(50))
    live = policy.critics.weights if policy.critics else policy.weights
    policy.weights[:], live[:], target = (0.3 * random(len(x)) for x in (policy.weights, live, live))
    masks = rng.random((rows, policy.actions.n_logits)) < 0.5
    masks[:, -1:] |= ~masks.any(1, keepdims=True)
    actions = np.tanh(random(rows, 3)) if policy.critics else rng.integers(4, size=(rows, 1)).astype(np.float32)
    discounts = rng.choice(np.float32([0, 0.81, 0.9]), rows)
    batch = Transitions(random(rows, 5), actions, random(rows), discounts, random(rows, 5), masks)
    both = [engine.LEARNERS[head](policy) for engine in (compiled, reference)]
    for learner in both:
        learner.restore({"target": target})
        learner.load(batch)
    return policy, both, random(rows, 3)


def assert_agree(ours, theirs):
    assert np.abs(theirs[0]).max() > 1e-3
    np.testing.assert_allclose(ours[0], theirs[0], atol=2e-5 * np.abs(theirs[0]).max(), rtol=1e-4)
    assert ours[1] == pytest.approx(theirs[1], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(("hidden", "activation", "rows"), SHAPES)
def test_dqn(hidden, activation, rows):
    _, both, _ = learners(Q_VALUES, hidden, activation, rows)
    assert_agree(*(learner.gradient(0) for learner in both))


@pytest.mark.parametrize(("hidden", "activation", "rows"), SHAPES)
@pytest.mark.parametrize("loss", ["critic_gradient", "actor_gradient"])
def test_sac(hidden, activation, rows, loss):
    _, both, noise = learners(SQUASHED, hidden, activation, rows)
    assert_agree(*(getattr(learner, loss)(noise, 0.3, 0) for learner in both))


def test_sac_where_tanh_saturates_and_the_deviation_is_clamped():
    policy, both, noise = learners(SQUASHED, (7,), "tanh", 20)
    policy.tensors()["actor.1.bias"][:] = 60, -60, 0, 0, 9, -40
    ours, theirs = (learner.actor_gradient(noise, 0.3, 0) for learner in both)
    assert_agree(ours, theirs)
    assert ours[1]["entropy"] < -200


@pytest.mark.parametrize("head", [Q_VALUES, SQUASHED])
def test_the_target_follows(head):
    policy, both, _ = learners(head, (7,), "relu", 5)
    live = policy.critics.weights if policy.critics else policy.weights
    for learner in both:
        expected = 0.75 * learner.state()["target"] + 0.25 * live
        learner.follow(0.25)
        np.testing.assert_allclose(learner.state()["target"], expected, atol=1e-6)


def test_the_squashed_density_is_pytorchs():
    outputs, noise = torch.randn(50, 6, generator=torch.manual_seed(0)).double() / 2, torch.randn(50, 3).double()
    actions, log_probs = squashed(outputs, noise)
    normal = distributions.Normal(outputs[:, :3], outputs[:, 3:].exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform()).log_prob(actions).sum(1)
    torch.testing.assert_close(log_probs, expected)
