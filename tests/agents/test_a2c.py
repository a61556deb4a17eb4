import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from upslope import A2C, UsageError
from upslope.agents import A2CAgent


class Table(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.outputs, self.value = nn.Parameter(torch.zeros(outputs)), nn.Parameter(torch.ones(1))

    def forward(self, obs):
        return self.outputs.expand(len(obs), -1), self.value.expand(len(obs))


OBS = np.zeros((2, 1))


@pytest.mark.parametrize(("reduction", "count"), [("mean", 1), ("sum", 2)])
def test_one_step_by_hand(reduction, count):
    settings = A2C(
        optimizer="sgd",
        learning_rate="linear:1",
        ent_coef="piecewise:0=9,2=0.1",
        vf_coef=0.5,
        max_grad_norm=None,
        reduction=reduction,
    )
    model = Table()
    result = A2CAgent(model, settings, steps=10).learn(OBS, [0, 1], [3.0, 1.0], [3.0, 1.0])
    ln2 = math.log(2)
    assert result._asdict() == pytest.approx(
        {
            "total_loss": count * (2 * ln2 + 0.5 - 0.1 * ln2),
            "pi_loss": count * 2 * ln2,
            "vf_loss": count,
            "entropy": count * ln2,
            "lr": 0.8,
            "ent_coef": 0.1,
        }
    )
    assert model.outputs.tolist() == pytest.approx([0.4 * count, -0.4 * count])
    assert model.value.item() == pytest.approx(1 + 0.4 * count)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "outputs", "best"),
    [
        (None, 3, 2),
        (spaces.Discrete(3, start=-1), 3, -1),
        (spaces.MultiDiscrete([2, 3]), 5, [1, 0]),
        (spaces.Box(0, 10, (2,)), 2, [3, 6]),
    ],
)
def test_it_learns_from_its_own_samples(space, outputs, best):
    agent = A2CAgent(Table(outputs), A2C(learning_rate="linear:0.03"), steps=64 * 300, action_space=space)
    obs = np.zeros((64, 1))
    for _ in range(300):
        actions, values = agent.sample(obs)
        rewards = -np.abs(actions - best).reshape(64, -1).sum(1)
        agent.learn(obs, actions, rewards - values, rewards)
    np.testing.assert_allclose(agent.predict(obs)[0], best, atol=0.1)
    assert agent.value(obs)[0] == pytest.approx(rewards.mean(), abs=0.15)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop-tf"])
def test_state_dict_round_trips(optimizer):
    def agent():
        settings = A2C(optimizer=optimizer, learning_rate="linear:0.1")
        return A2CAgent(Table(1), settings, steps=20, action_space=spaces.Box(-1, 1))

    first, second, batch = agent(), agent(), (OBS, [[0.5], [-2.0]], [1.0, 2.0], [0.0, 0.0])
    first.learn(*batch)
    torch.save(first.state_dict(), "agent.pt")
    second.load_state_dict(torch.load("agent.pt"))
    assert [second.learn(*batch) for _ in range(3)] == [first.learn(*batch) for _ in range(3)]


@pytest.mark.parametrize(
    "batch",
    [
        ([0, 1], [[1.0], [1.0]], [0.0, 0.0]),
        ([0, 1], [1.0, 1.0], [[0.0], [0.0]]),
        ([[0], [1]], [1.0, 1.0], [0.0, 0.0]),
        ([0, 1], [1.0], [0.0, 0.0]),
        ([0, 2], [1.0, 1.0], [0.0, 0.0]),
    ],
)
def test_a_bad_batch_changes_nothing(batch):
    agent = A2CAgent(Table())
    with pytest.raises(UsageError, match=r"shape \(2,\)|not in Discrete"):
        agent.learn(OBS, *batch)
    assert (agent.step, agent.model.outputs.tolist()) == (0, [0, 0])
