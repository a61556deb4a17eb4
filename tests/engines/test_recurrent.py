"""The gradient through time against PyTorch's own GRU, and the engines against each other."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import MEMORIES, Walk, small, train

from upslope.engines import choice
from upslope.engines.player import Player
from upslope.envs.adapters.memory import seen_by
from upslope.envs.task import Task
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Batch, Members, Sequences
from upslope.kernels import keys, sequences
from upslope.objectives import A2CObjective
from upslope.policy.core import PolicyCore
from upslope.policy.policy import Policy
from upslope.settings.options import EnvOptions

STEPS, ENVS = 40, 7


def recurrent_policy(observation_space, action_space, **network):
    policy = PolicyCore(
        observation_space, action_space, {"hidden": (9,), "activation": "tanh", "critic": True} | network
    )
    policy.weights[:] = np.random.default_rng(0).normal(0, 0.2, policy.weights.size)
    return policy


def by_autograd(policy, batch, hidden_states, outcomes):
    """A2C's gradient, environment by environment, with the state zeroed wherever an episode has ended."""
    weights = {name: torch.tensor(w).double().requires_grad_() for name, w in policy.network.tensors().items()}
    obs, width = torch.tensor(batch.obs).double().view(STEPS, ENVS, -1), policy.network.recurrent
    cell, going_on = torch.nn.GRUCell(obs.shape[2], width), torch.tensor(outcomes == RUNNING)

    def tower(side, h):
        own = {
            f"{part}_{of}": weights[f"{side}.gru.{i}.{part}"].t()
            for i, of in enumerate(["ih", "hh"])
            for part in ("weight", "bias")
        }
        rows = []
        for t in range(STEPS):
            h = torch.func.functional_call(cell, own, (obs[t], h))
            rows.append(torch.cat([obs[t], h], 1))
            h = h * going_on[t, :, None]
        x = torch.cat(rows)
        for i in range(len(policy.network.hidden) + 1):
            x = (x.tanh() if i else x) @ weights[f"{side}.{i}.weight"] + weights[f"{side}.{i}.bias"]
        return x

    actor, critic = torch.tensor(hidden_states[0]).double().split(width, 1)
    logits = tower("actor", actor).masked_fill(~torch.tensor(batch.masks), -1e30)
    choices = torch.distributions.Categorical(logits=logits)
    loss = -choices.log_prob(torch.tensor(batch.actions[:, 0])) * torch.tensor(batch.advantages)
    loss = loss + 0.7 * 0.5 * (tower("critic", critic)[:, 0] - torch.tensor(batch.targets)) ** 2
    (loss - 0.03 * choices.entropy())[outcomes.ravel() != FILLER].mean().backward()
    return {name: w.grad.numpy() for name, w in weights.items() if w.numel()}


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize(("width", "hidden"), [(1, ()), (19, (9,)), (64, (64, 64))])
def test_the_gradient_through_time_agrees_with_autograd(engine, width, hidden):
    rng, size = np.random.default_rng(1), STEPS * ENVS
    policy = recurrent_policy(spaces.Box(-9, 9, (5,)), spaces.Discrete(4), recurrent=width, hidden=hidden)
    outcomes = rng.choice([RUNNING, TERMINATED, TRUNCATED], (STEPS, ENVS), p=[0.9, 0.05, 0.05])
    outcomes[:, 0], outcomes[10:12, 1] = RUNNING, (TERMINATED, FILLER)
    hidden_states = np.zeros((STEPS, ENVS, 2 * width), np.float32)  # only where a sequence starts is it read
    hidden_states[0] = rng.uniform(-1, 1, hidden_states[0].shape)
    actions = rng.integers(4, size=(size, 1))
    masks = (rng.random((size, 4)) < 0.6) | (np.arange(4) == actions)
    obs, columns = rng.normal(size=(size, 5)).astype(np.float32), rng.normal(size=(3, size)).astype(np.float32)
    batch, previous = Batch(obs, masks, actions.astype(np.float32), *columns), np.zeros(size, np.int64)
    expected = by_autograd(policy, batch, hidden_states, outcomes)

    rows = sequences.link(outcomes, np.flatnonzero(outcomes != FILLER), previous)
    sequences.shuffle(rows, 3, previous)
    learner = choice.learner(engine, policy, None, 0)
    learner.load(batch, Sequences(hidden_states.reshape(size, -1), previous))
    learner.gradient(rows[:50], A2CObjective(0.03, 0.7), 0)  # nothing may linger, and the scratch space must grow
    policy.weights[:] = learner.gradient(rows, A2CObjective(0.03, 0.7), 0)[0]
    for name, wanted in expected.items():
        assert np.linalg.norm(policy.network.tensors()[name] - wanted) <= 1e-4 * np.linalg.norm(wanted), name


@pytest.mark.parametrize("engine", ["compiled", "torch"])
def test_every_minibatch_reruns_what_was_played(engine):
    """With a rate of zero the ratio must stay 1, wherever a minibatch cuts an episode."""
    start = recurrent_policy(Walk.observation_space, Walk.action_space, **MEMORIES["all"])
    start.weights[:] *= 4
    options = {"n_steps": 9, "batch_size": 10, "n_epochs": 2, "center_values": False, "clip_range": 1e-5}
    run = train(Walk, "ppo", init=Policy(start), learning_rate=0, steps=300, engine=engine, **options)
    assert [row["clip_fraction"] for row in run.history] == [0] * 5


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_both_engines_train_alike(algorithm):
    compiled, by_torch = (
        small(Walk, algorithm, steps=400, engine=engine, **MEMORIES["all"]) for engine in ("compiled", "torch")
    )
    np.testing.assert_allclose(compiled.policy.weights, by_torch.policy.weights, atol=2e-4)


@pytest.mark.parametrize("memory", MEMORIES)
def test_the_fused_player_gives_the_plain_ones_bits(memory):
    task = Task("CartPole-v1", EnvOptions(), None, "native")
    policy = recurrent_policy(task.observation_space, task.action_space, **MEMORIES[memory])
    members = Members(keys.spawn(1, 40), np.full(40, 0.5), keys.spawn(2, 80).reshape(40, 2))
    fused = choice.player(policy, task.open(1), task.limit, observing=True).score(members)[0]
    plain = Player(policy, task.open(3), None, observing=True).score(members)[0]
    assert len(set(plain.returns.ravel())) > 5
    np.testing.assert_array_equal(fused.returns, plain.returns)
    np.testing.assert_allclose(fused.moments, plain.moments, rtol=1e-9, atol=1e-9)


def test_a_session_repeats_what_the_collector_saw():
    """Its value of a truncated episode's last observation too, which must not disturb the next episode."""
    policy = recurrent_policy(Walk.observation_space, Walk.action_space, **MEMORIES["all"])
    policy.tensors()["actor.1.weight"][:] *= 1e4  # so that sampling is greedy
    envs = seen_by(policy, Task(Walk, EnvOptions(), None, "gymnasium").open(1))
    envs.reset([key := 11])
    collector = choice.collector(policy, envs, 50, keys.spawn(0, 1))
    rollout, env, session = collector.collect(0)[0], Walk(), policy.session()
    obs = env.reset(seed=keys.reset_seed(key))[0]
    assert {TERMINATED, TRUNCATED} <= set(rollout.outcomes.ravel())
    for t in range(50):
        assert session.value(obs) == rollout.values[t].item()
        obs, _, terminated, truncated, _ = env.step(session.predict(obs))
        if truncated and not terminated:
            assert session.value(obs) == rollout.final_values[t].item()
        if terminated or truncated:
            obs = env.reset(seed=keys.reset_seed(key := keys.fold(key, keys.NEXT)))[0]
            session.reset()
    assert session.value(obs) == rollout.values[-1].item()
