"""The agents as Python objects, around models that change under them."""

import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from upslope import A2C, ES, UsageError
from upslope.agents import A2CAgent, ESAgent

X = np.linspace(-1, 1, 8).reshape(4, 2)


class Net(nn.Module):
    def __init__(self, outputs=2, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.body, self.heads = nn.Linear(2, 3), nn.Linear(3, outputs + 1)

    def forward(self, obs):
        self.features = self.body(obs).tanh()
        out = self.heads(self.features)
        return out[:, :-1], out[:, -1]


def es(model):
    return ESAgent(model, ES(sigma=0.1, learning_rate="linear:0.1"), seed=3, steps=10)


def a2c(model, optimizer="rmsprop"):
    return A2CAgent(model, A2C(optimizer=optimizer, learning_rate=0.01))


def improve(agent):
    if isinstance(agent, A2CAgent):
        agent.learn(X, [0, 1, 1, 0], [1.0, -1, 2, 0.5], [0.0, 1, 2, 3])
    else:
        played = [(agent.add_noise(), agent.predict(X)[1].sum().item()) for _ in range(6)]
        agent.update(*zip(*played, strict=True))
    return copy.deepcopy(agent.model.state_dict())


def assign(agent, other):
    agent.model.load_state_dict(other.state_dict(), assign=True)


def swap_layers(agent, other):
    agent.model.body, agent.model.heads = other.body, other.heads


def swap_model(agent, other):
    agent.model = other


@pytest.mark.parametrize("make", [es, a2c])
@pytest.mark.parametrize("replace", [assign, swap_layers, swap_model])
def test_tensors_that_replace_the_models_own_learn_as_if_copied_in(make, replace):
    agent, expected = make(Net()), make(Net())
    improve(agent), improve(expected)
    replace(agent, Net(seed=1))
    expected.model.load_state_dict(Net(seed=1).state_dict())
    if make is es:
        torch.testing.assert_close(agent.predict(X, is_eval=True), Net(seed=1)(torch.tensor(X).float()))
    torch.testing.assert_close(improve(agent), improve(expected), rtol=0, atol=0)


@pytest.mark.parametrize("make", [es, a2c])
def test_a_tensor_that_the_agent_cannot_train_is_named(make):
    agent = make(Net())
    agent.model.body = nn.Sequential(nn.Linear(2, 3))
    with pytest.warns(UserWarning, match=r"body.0.weight, body.0.bias will not learn: make a new agent"):
        improve(agent)


def test_es_follows_a_model_to_another_type_and_keeps_one_that_is_frozen_later():
    agent, expected = es(Net()), es(Net())
    improve(agent), improve(expected)
    agent.model.double().requires_grad_(False)
    torch.testing.assert_close(improve(agent), improve(expected), check_dtype=False, rtol=1e-5, atol=1e-6)
    assert agent.predict(X)[0].dtype == torch.float64


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_es_trains_a_scripted_model_as_the_plain_one():
    plain, scripted = es(Net()), es(Net())
    scripted.model.body = torch.jit.script(scripted.model.body)
    scripted.predict(X, is_eval=True)
    torch.testing.assert_close(improve(scripted), improve(plain))
    torch.testing.assert_close(scripted.predict(X, is_eval=True), plain.predict(X, is_eval=True))


@pytest.mark.parametrize("make", [es, a2c, lambda model: a2c(model, "adam")])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(make, duplicate):
    agent = make(Net())
    before = improve(agent)
    agent.model(torch.ones(1, 2))
    other = duplicate(agent)
    torch.testing.assert_close(other.predict(X), agent.predict(X))
    after = improve(other)
    assert not torch.equal(after["body.weight"], before["body.weight"])
    torch.testing.assert_close(agent.model.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(improve(agent), after, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("make", [es, a2c])
def test_half_precision_follows_float32(make, dtype):
    half, full = make(Net().to(dtype)), make(Net().to(dtype).float())
    torch.testing.assert_close(
        improve(half), improve(full), check_dtype=False, rtol=0, atol=0.11 if make is es else 0.01
    )
    if make is a2c:
        np.testing.assert_allclose(half.value(X), full.value(X), atol=0.03)
        assert half.predict(X).shape == half.sample(X)[0].shape == (4,)


def test_bfloat16_does_not_round_the_actions():
    model = Net(300).bfloat16()
    before = model.heads.bias.detach().clone()
    A2CAgent(model, A2C(optimizer="sgd", learning_rate=1.0, vf_coef=0)).learn(X, [257] * 4, np.ones(4), np.zeros(4))
    assert (model.heads.bias - before).argmax() == 257
    agent = A2CAgent(Net(1).bfloat16(), action_space=spaces.Box(1000, 1001, (1,)))
    assert len(np.unique(agent.predict(X))) == 4


@pytest.mark.parametrize("make", [es, a2c])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Tanh(), "no trainable parameters"),
        (Net().requires_grad_(False), "no trainable parameters"),
        (nn.LazyLinear(2), "call it once first"),
        (Net, "must be a torch.nn.Module"),
    ],
)
def test_a_model_that_cannot_learn_is_refused(make, model, message):
    with pytest.raises(UsageError, match=message):
        make(model)


def test_a_state_that_does_not_fit_changes_nothing():
    agent = A2CAgent(Net(2), A2C(optimizer="adam"), action_space=spaces.Box(0, 1, (2,)))
    before = agent.state_dict()
    others = {
        "heads.bias": A2CAgent(Net(3, 1), A2C(optimizer="adam"), action_space=spaces.Box(0, 1, (3,))).state_dict(),
        "log_std": before | {"log_std": torch.ones(1)},
        "another optimizer": A2CAgent(
            Net(2, 1), A2C(optimizer="sgd"), action_space=spaces.Box(0, 1, (2,))
        ).state_dict(),
    }
    for message, state in others.items():
        with pytest.raises(RuntimeError, match=message):
            agent.load_state_dict(state)
    torch.testing.assert_close(agent.model.state_dict(), before["model"])
