"""The hand-derived loss, sampling and advantages, against PyTorch and against sums done by hand."""

import time

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from upslope.engines.compiled.learner import CompiledLearner
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Batch
from upslope.kernels import distributions, keys, returns, rollouts
from upslope.objectives import A2CObjective, PPOObjective
from upslope.policy.core import PolicyCore

ACTIONS = {
    "discrete": spaces.Discrete(4),
    "box": spaces.Box(-1, 1, (3,)),
    "mixed": spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([3, 2])]),
}
OBJECTIVES = {
    "a2c": A2CObjective(0.03, 0.7),
    "a2c summed": A2CObjective(0.03, 0.7, summed=True),
    "ppo": PPOObjective(0.01, 0.5, 0.2, True),
    "ppo bounded": PPOObjective(0.01, 0.5, 0.2, True, bound_coef=2.0, mean_coef=0.3),
}


def problem(space, hidden, activation, size, masked):
    rng = np.random.default_rng(0)
    policy = PolicyCore(spaces.Box(-9, 9, (7,)), space, {"hidden": hidden, "activation": activation, "critic": True})
    policy.weights[:] = rng.normal(0, 0.15, policy.weights.size)
    obs = rng.normal(3, 2, (size, 7)).astype(np.float32)
    policy.normalizer.see_rows(obs, np.arange(size))
    masks = rng.random((size, masked * policy.actions.n_logits)) < 0.7
    masks[:, ::3] = True
    outputs = np.empty((size, policy.actions.n_outputs), np.float32)
    actions, log_probs = np.zeros((size, policy.actions.size), np.float32), np.zeros(size, np.float32)
    policy.network.outputs(obs, outputs)
    distributions.sample(
        policy.heads, outputs, masks, keys.spawn(0, size), 0, actions, log_probs, actions.astype(float)
    )
    return policy, Batch(obs, masks, actions, log_probs, *rng.normal(size=(2, size)).astype(np.float32))


def reference(policy, batch, objective):
    """The loss as the papers write it, in float64."""
    weights = {
        name: torch.tensor(w, dtype=torch.float64, requires_grad=True) for name, w in policy.network.tensors().items()
    }
    obs, masks, actions, old, advantages, targets = (torch.tensor(x).double() for x in batch)
    obs = (obs - torch.tensor(policy.normalizer.stats[0])) / torch.tensor(policy.normalizer.stats[1]).sqrt()

    def tower(side):
        x = obs
        for i in range(len(policy.network.hidden) + 1):
            x = (getattr(torch, policy.network.activation)(x) if i else x) @ weights[f"{side}.{i}.weight"]
            x = x + weights[f"{side}.{i}.bias"]
        return x

    sizes = policy.actions.sizes.tolist()
    logits, means = tower("actor").split([sum(sizes), policy.actions.n_continuous], 1)
    logits = logits.masked_fill(masks == 0, -1e30) if masks.numel() else logits
    normal = Normal(means, weights["log_std"].exp())
    log_prob, entropy = normal.log_prob(actions[:, len(sizes) :]).sum(1), normal.entropy().sum(1)
    for i, part in enumerate(logits.split(sizes, 1) if sizes else []):
        log_prob = log_prob + Categorical(logits=part).log_prob(actions[:, i])
        entropy = entropy + Categorical(logits=part).entropy()

    if objective.normalize_advantage and len(obs) > 1:
        advantages = (advantages - advantages.mean()) / advantages.std()
    ratio, clip = (log_prob - old).exp(), getattr(objective, "clip_range", np.inf)
    gain = (
        log_prob * advantages
        if isinstance(objective, A2CObjective)
        else torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    )
    value_loss = 0.5 * (tower("critic")[:, 0] - targets) ** 2
    loss = -gain + objective.vf_coef * value_loss - objective.ent_coef * entropy
    loss = loss + objective.bound_coef * 0.5 * (means.abs() - 1).relu().square().sum(1)
    loss = loss + objective.mean_coef * 0.5 * means.square().sum(1)
    (loss.sum() if objective.summed else loss.mean()).backward()
    parts = {
        "policy_loss": -gain,
        "value_loss": value_loss,
        "entropy": entropy,
        "approx_kl": ratio - 1 - ratio.log(),
    }
    parts["clip_fraction"] = ((ratio - 1).abs() > clip).double()
    return (
        {name: w.grad.numpy() for name, w in weights.items()},
        {k: v.mean().item() for k, v in parts.items()},
        log_prob,
    )


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("hidden", "activation", "rows", "masked"),
    [
        ((), "tanh", 40, False),
        ((64, 64), "tanh", 1, False),
        ((64, 64), "tanh", 256, True),
        ((33, 5, 70), "relu", 301, True),
        ((256, 256), "relu", 130, False),  # large enough for two threads
    ],
)
def test_gradient_agrees_with_autograd(actions, objective, hidden, activation, rows, masked):
    policy, batch = problem(ACTIONS[actions], hidden, activation, 400, masked)
    batch.log_probs[:] += np.random.default_rng(2).normal(0, 0.3, 400)  # so that some ratios are clipped
    chosen = np.random.default_rng(3).permutation(400)[:rows]
    expected, losses, _ = reference(policy, Batch(*(x[chosen] for x in batch)), OBJECTIVES[objective])

    learner = CompiledLearner(policy)
    learner.load(batch)
    learner.gradient(np.arange(400), OBJECTIVES[objective], 0)  # nothing may linger from an earlier call
    grad, metrics = learner.gradient(chosen, OBJECTIVES[objective], 0)
    assert metrics == pytest.approx(losses, rel=1e-4, abs=1e-6)
    policy.weights[:] = grad
    for name, tensor in policy.network.tensors().items():
        assert np.linalg.norm(tensor - expected[name]) <= 1e-4 * np.linalg.norm(expected[name]), name


@pytest.mark.parametrize("actions", ACTIONS)
def test_sampled_log_probabilities_agree_with_torch(actions):
    policy, batch = problem(ACTIONS[actions], (8,), "tanh", 200, True)
    np.testing.assert_allclose(batch.log_probs, reference(policy, batch, OBJECTIVES["a2c"])[2].detach(), atol=1e-5)


def test_samples_follow_the_distribution():
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,))])
    policy = PolicyCore(spaces.Box(0, 1, (1,)), space, {"hidden": (), "activation": "tanh", "critic": True})
    policy.tensors()["actor.0.bias"][:] = [*np.log([0.1, 0.3, 0.6]), 2, -1]
    policy.heads.log_std[:] = np.log([0.5, 2])
    choices, continuous = map(np.array, zip(*(policy.sample([0], seed=seed) for seed in range(8000)), strict=True))
    np.testing.assert_allclose(np.bincount(choices) / 8000, [0.1, 0.3, 0.6], atol=0.02)
    np.testing.assert_allclose([continuous.mean(0), continuous.std(0)], [[2, -1], [0.5, 2]], atol=0.07)
    assert np.abs(np.corrcoef([choices, *continuous.T]) - np.eye(3)).max() < 0.04


def test_advantages_by_hand():
    outcomes = np.array([[RUNNING], [TRUNCATED], [RUNNING], [TERMINATED], [RUNNING]], np.int8)
    values = np.array([1, 2, 3, 4, 5, 6], np.float32).reshape(6, 1, 1)
    advantages, targets = np.zeros((2, 5), np.float32)
    returns.gae(
        np.full((5, 1), 2.0),
        outcomes,
        values,
        np.full((5, 1, 1), 10, np.float32),
        0.0,
        2.0,
        0.5,
        0.5,
        advantages,
        targets,
    )
    # With rewards of 2 / 2, the deltas are 1 + 1 - 1, 1 + 5 - 2, 1 + 2 - 3, 1 - 4 and 1 + 3 - 5.
    assert advantages.tolist() == [1 + 4 / 4, 4, 0 - 3 / 4, -3, -1]
    assert targets.tolist() == [3, 6, 2.25, 1, 4]


def test_a_filler_row_is_not_counted():
    outcomes = np.array([[RUNNING], [TERMINATED], [FILLER], [RUNNING]], np.int8)
    running, finished, rows = np.zeros((1, 3)), np.zeros((2, 4)), np.zeros(4, np.int64)
    counts = rollouts.tally(
        *[np.array([[2.0], [3], [99], [1]])] * 2, outcomes, np.zeros(1, bool), 0.5, running, finished, rows
    )
    assert counts == (3, 1, 2**2 + 4**2 + 1**2)
    assert (rows[:3].tolist(), finished[:, 0].tolist(), running.tolist()) == ([0, 1, 3], [5, 2], [[1, 1, 1]])


def test_a_partner_thread_changes_no_bit(monkeypatch):
    """Minibatches of changing size come in a burst, with pauses in which the partner leaves."""
    policy, batch = problem(ACTIONS["mixed"], (64, 64), "tanh", 400, True)
    minibatches = [np.random.default_rng(i).permutation(400)[: 50 + i] for i in range(300)]

    def gradients(threads):
        monkeypatch.setattr("upslope.jit.threads.count", lambda: threads)
        learner, results = CompiledLearner(policy), []
        learner.load(batch)
        for i, rows in enumerate(minibatches):
            grad, metrics = learner.gradient(rows, OBJECTIVES["ppo"], i)
            results.append((grad.tobytes(), metrics))
            if i % 50 == 0:
                time.sleep(0.005)
        assert (learner._partner._job is not None) == (threads > 1)
        return results

    assert gradients(2) == gradients(1)
