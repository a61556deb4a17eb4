"""Models with a hidden state, more arguments, or attributes that their owner changes."""

import copy
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from upslope import A2C, ES, UsageError
from upslope.agents import A2CAgent, ESAgent

X = torch.ones(1, 2)


def perturbed(model):
    agent = ESAgent(model, ES(sigma=0.5), seed=0)
    return agent, agent.add_noise()


def test_further_arguments_reach_the_member():
    agent, _ = perturbed(model := nn.GRUCell(2, 4))
    state = np.full((1, 4), 0.5)
    member = agent.predict(X, state)
    assert not torch.equal(member, agent.predict(X))
    assert torch.equal(member, agent.predict(X, hx=state))
    assert torch.equal(agent.predict(X, None), agent.predict(X))
    plain = agent.predict(X, state, is_eval=True)
    assert torch.equal(plain, model(X, torch.full((1, 4), 0.5)))
    assert not torch.equal(plain, member)


def test_a_flag_is_is_eval_only_if_the_model_cannot_take_it():
    class Flagged(nn.Linear):
        def forward(self, x, done):
            return super().forward(x) * (not done)

    agent, _ = perturbed(model := nn.Linear(2, 1))
    assert torch.equal(agent.predict(X, True), model(X))
    assert perturbed(Flagged(2, 1))[0].predict(X, True) == 0
    with pytest.raises(UsageError, match="is_eval=True"):
        perturbed(nn.GRUCell(2, 4))[0].predict(X, True)


class Rebinding(nn.GRUCell):
    memory = None

    def reset(self):
        self.memory = None

    def forward(self, x):
        self.memory = super().forward(x, self.memory)
        return self.memory


class Counting(nn.Linear):
    t = 0

    def reset(self):
        self.t = 0

    def forward(self, x):
        self.t += 1
        return super().forward(x) * self.t


class Deleting(nn.Linear):
    def reset(self):
        vars(self).pop("total", None)

    def forward(self, x):
        self.total = getattr(self, "total", 0) + super().forward(x)
        return self.total


class Appending(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.seen = []

    def reset(self):
        self.seen.clear()

    def forward(self, x):
        self.seen.append(x)
        return super().forward(sum(self.seen))


def episode(act):
    return torch.cat([act(X) for _ in range(3)])


@pytest.mark.parametrize("kind", [Rebinding, Counting, Deleting, Appending])
@pytest.mark.parametrize("is_eval", [False, True])
def test_a_reset_of_the_model_starts_its_copies_afresh(kind, is_eval):
    layer = kind(2, 4)
    layer.reset()
    expected = episode(copy.deepcopy(layer))
    agent, _ = perturbed(nn.Sequential(layer))
    first = episode(lambda x: agent.predict(x, is_eval=is_eval))
    assert not torch.equal(first[0], first[1])
    assert torch.equal(first, expected) == is_eval
    for _ in range(2):
        layer.reset()
        assert torch.equal(episode(lambda x: agent.predict(x, is_eval=is_eval)), first)


@pytest.mark.parametrize("kind", [Rebinding, Counting, Deleting, Appending])
def test_clones_keep_their_own_state_and_each_member_starts_afresh(kind):
    agent, key = perturbed(kind(2, 4))
    a, b = agent.clone(), agent.clone()
    a.apply(key)
    alone = episode(a.predict)
    a.apply(key), b.apply(key)
    assert torch.equal(episode(lambda x: (b.predict(-x), a.predict(x))[1]), alone)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copied_agent_goes_on_in_mid_episode(duplicate):
    agent, _ = perturbed(Rebinding(2, 4))
    first = agent.predict(X)
    other = duplicate(agent)
    assert torch.equal(other.predict(X), agent.predict(X))
    other.model.reset()
    assert torch.equal(other.predict(X), first)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.gain, self.options, self.dropout = nn.Linear(2, 2), 1, {"gain": 1}, nn.Dropout()
        self.head = lambda x: self.layer(x)

    def forward(self, x):
        return self.dropout(self.head(x)) * self.gain * self.options["gain"]


@pytest.mark.parametrize(
    "double",
    [
        lambda model: setattr(model, "gain", 2),
        lambda model: model.options.update(gain=2),
        lambda model: setattr(model, "head", lambda x: 2 * model.layer(x)),
        lambda model: model.layer.register_forward_hook(lambda _, __, y: 2 * y),
    ],
    ids=["attribute", "in place", "function of a layer", "hook"],
)
def test_a_change_to_the_model_reaches_the_same_member(double):
    agent, _ = perturbed(Scaled())
    member, plain = agent.predict(X), agent.predict(X, is_eval=True)
    double(agent.model)
    assert torch.equal(agent.predict(X), 2 * member)
    assert torch.equal(agent.predict(X, is_eval=True), 2 * plain)


def test_an_object_that_holds_layers_is_followed_from_the_next_member():
    class Held(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(2, 2)
            self.holder = SimpleNamespace(layer=self.layer, gain=1)

        def forward(self, x):
            return self.holder.layer(x) * self.holder.gain

    agent, key = perturbed(Held())
    member, plain = agent.predict(X), agent.predict(X, is_eval=True)
    agent.model.holder.gain = 2
    agent.apply(key)
    assert not torch.equal(member, plain)
    assert torch.equal(agent.predict(X), 2 * member)
    assert torch.equal(agent.predict(X, is_eval=True), 2 * plain)


def test_save_replaces_only_a_saved_agent():
    agent, _ = perturbed(nn.Linear(2, 1))
    Path("mine").write_text("notes")
    with pytest.raises(UsageError, match="choose another name"):
        agent.save("mine")
    assert Path("mine").read_text() == "notes"
    agent.save("agent")
    before = Path("agent").read_bytes()
    agent.add_noise()
    agent.save("agent")
    assert Path("agent").read_bytes() != before


class Heads(nn.Linear):
    def forward(self, obs):
        obs = obs if isinstance(obs, dict) else {"x": obs}
        logits, value = super().forward(obs["x"].tanh()).split([2, 1], 1)
        return logits + obs.get("mask", 0), value


@pytest.mark.parametrize("method", ["predict", "sample", "value"])
@pytest.mark.parametrize("space", [None, spaces.Box(-1, 1, (2,))])
def test_a2c_refuses_what_is_not_finite(method, space):
    act = getattr(A2CAgent(model := Heads(2, 3), action_space=space), method)
    for bad in (np.nan, np.inf, -np.inf):
        with pytest.raises(UsageError, match=rf"obs\['x'\]\[1, 0\] is {bad}"):
            act({"x": np.array([[0, 0], [bad, 0]])})
    model.bias.data[0] = np.nan
    with pytest.raises(UsageError, match=r"output .* is not finite"):
        act(X)


def test_a2c_takes_an_additive_mask_unless_it_allows_nothing():
    agent = A2CAgent(Heads(2, 3))
    assert agent.predict({"x": np.ones((2, 2)), "mask": np.array([[0, -np.inf], [-np.inf, 0]])}).tolist() == [0, 1]
    with pytest.raises(UsageError, match="not finite"):
        agent.predict({"x": X, "mask": np.full((1, 2), -np.inf)})


@pytest.mark.parametrize(("saved", "own"), [("rmsprop", "rmsprop-tf"), ("rmsprop-tf", "rmsprop"), ("adam", "rmsprop")])
def test_a2c_refuses_the_state_of_another_rule(saved, own):
    other, agent = (A2CAgent(Heads(2, 3), A2C(optimizer=name)) for name in (saved, own))
    other.learn(X, [0], [1.0], [1.0])
    with pytest.raises(RuntimeError, match=f"another optimizer than {own}"):
        agent.load_state_dict(other.state_dict())
    assert not torch.equal(agent.model.weight, other.model.weight)
