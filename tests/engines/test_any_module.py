"""Modules that train in a plain PyTorch loop train here too."""

import collections
import copy
import threading
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from toys import Sign, one, train

import upslope
from upslope import A2C, PPO
from upslope.losses import a2c_loss
from upslope.policy.core import PolicyCore


class Plain(nn.Module):
    def __init__(self, *spaces):
        super().__init__()
        self.layer, self.heads = nn.Linear(1, 8), nn.Linear(8, 3)
        self.prepare()

    def prepare(self):
        pass

    def hidden(self, obs):
        return self.layer(obs)

    def forward(self, obs):
        return self.heads(self.hidden(obs).tanh()).split([2, 1], 1)


Kept = collections.namedtuple("Kept", "features")


class KeepsFeatures(Plain):
    def hidden(self, obs):
        self.features = self.layer(obs)
        return self.features


class KeepsThingsWhileLearning(Plain):
    def prepare(self):
        self.recent, self.named = collections.deque(maxlen=2), {}

    def hidden(self, obs):
        x = self.layer(obs)
        if self.training:
            self.recent.append([Kept(x[:, :2])])
            self.named["spread"], self.top = torch.distributions.Normal(x, 1), x.max(1)
        return x


class NormalizesWeights(Plain):
    def prepare(self):
        with warnings.catch_warnings(action="ignore"):
            nn.utils.weight_norm(self.layer)
        nn.utils.parametrizations.spectral_norm(self.heads)


class ConstrainsWeights(Plain):
    def hidden(self, obs):
        for layer in (self.layer, self.heads):
            layer.weight.data, layer.bias.data = layer.weight.data.clamp(-5, 5), layer.bias.data.clamp(-5, 5)
        return self.layer(obs)


class SparseGradients(Plain):
    def prepare(self):
        self.layer = nn.Embedding(2, 8, sparse=True)

    def hidden(self, obs):
        return self.layer((obs[:, 0] > 0).long())


class OwnModes(Plain):
    def train(self, mode=True):
        super().train(mode)


class OddState(Plain):
    def prepare(self):
        self.index = nn.Parameter(torch.arange(8), requires_grad=False)
        self.register_buffer("gain", torch.ones(8, dtype=torch.bfloat16))
        self.register_buffer("links", torch.eye(8).to_sparse())
        self.register_buffer("count", torch.zeros(()))

    def hidden(self, obs):
        if self.training:
            self.count = self.count + 1
        return (self.links @ self.layer(obs).T).T[:, self.index] * self.gain

    def get_extra_state(self):
        return {"version": 2}

    def set_extra_state(self, state):
        pass


class Scripted(Plain):
    def prepare(self):
        with warnings.catch_warnings(action="ignore"):
            self.layer = torch.jit.script(self.layer)


class Closes(Plain):
    def prepare(self):
        self.hidden = lambda obs: self.layer(obs)
        self.forward = lambda obs, own=self: Plain.forward(own, obs)


class HoldsWhatHasNoCopy(Plain):
    def prepare(self):
        self.lock, self.functions = threading.Lock(), nn.functional

    def hidden(self, obs):
        with self.lock:
            return self.functions.elu(self.layer(obs))


MODULES = [KeepsFeatures, KeepsThingsWhileLearning, NormalizesWeights, ConstrainsWeights, SparseGradients, OwnModes]
MODULES += [OddState, Closes, HoldsWhatHasNoCopy] + [Scripted] * hasattr(
    torch.jit, "script"
)  # later PyTorch has no TorchScript


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "es"])
@pytest.mark.parametrize("kind", MODULES)
def test_it_learns_and_loads_and_resumes(kind, algorithm):
    options = {"learning_rate": 0.05, "eval_every": 400, "eval_episodes": 20}
    run = train(Sign, algorithm, model=kind, steps=1200, out="a", **options)
    assert run.mean_return == 1
    for policy in (run.best_policy, upslope.load("a", model=kind)):
        assert [policy.predict(one(-1)), policy.predict(one(1))] == [0, 1]
    assert run.policy.to_torch()(torch.tensor([[-1.0], [1.0]])).tolist() == [0, 1]
    assert upslope.resume("a", env=Sign, model=kind, steps=1300, progress=False).steps >= 1300


@pytest.mark.parametrize("kind", MODULES)
def test_a_twin_has_weights_of_its_own(kind):
    network = PolicyCore(Sign.observation_space, Sign.action_space, {"type": "custom", "critic": True}, kind).network
    obs = np.ones((1, 1), np.float32)
    before, twin = network.forward(obs)[0].detach(), network.twin()
    torch.testing.assert_close(twin.forward(obs)[0], before)
    twin.weights[: twin.actor_size] += 0.1
    assert not torch.allclose(twin.forward(obs)[0], before)
    torch.testing.assert_close(network.forward(obs)[0], before)


@pytest.mark.parametrize("kind", MODULES)
def test_a_policy_and_its_copy_part_ways_and_an_instance_can_start_from_a_file(kind):
    policy = train(Sign, "a2c", model=kind(), steps=40, out="a").policy
    other, value = policy.copy(), policy.value(one(1))
    policy.weights[:] += 0.1
    assert other.value(one(1)) == value != policy.value(one(1))
    assert train(Sign, "a2c", model=kind(), init="a", steps=40).steps >= 40


@pytest.mark.slow
def test_workers_get_a_module_that_keeps_its_features():
    class Travels(nn.Linear):
        def forward(self, obs):
            self.features = super().forward(obs)
            return self.features.split([2, 1], 1)

    here, there = (train(Sign, "a2c", model=lambda *_: Travels(1, 3), steps=200, workers=n) for n in (None, 1))
    assert np.array_equal(here.policy.weights, there.policy.weights)


def test_what_a_file_cannot_hold_is_named_once(caplog):
    class Versioned(Plain):
        def prepare(self):
            self.inner = OddState()

    train(Sign, "a2c", model=Versioned, steps=100, out="a")
    assert caplog.text.count("leaves out the model's inner.links, inner._extra_state") == 1


class Normalizes(Plain):
    def prepare(self):
        self.norm = nn.BatchNorm1d(1, momentum=None)

    def hidden(self, obs):
        return self.layer(self.norm(obs))


def test_statistics_move_once_for_each_step_and_not_for_a_measurement():
    seen = []

    def watched(model, batch):
        if not seen or not torch.equal(seen[-1], batch.obs):
            seen.append(batch.obs.clone())
        return a2c_loss(model, batch)

    run = train(Sign, A2C(n_envs=8, n_steps=5), model=Normalizes, loss=watched, steps=40 * 33)
    assert run.policy.model.norm.num_batches_tracked == len(seen) == 33
    torch.testing.assert_close(run.policy.model.norm.running_mean, torch.cat(seen).mean(0))


def test_a_minibatch_that_target_kl_rejects_moves_no_statistics():
    def far(model, batch):
        return model(batch.obs)[1].sum(), {"approx_kl": 9.0}

    run = train(Sign, PPO(n_steps=8, target_kl=0.01), model=Normalizes, loss=far, steps=200)
    assert run.policy.model.norm.num_batches_tracked == 0


def test_a_replaced_buffer_counts_steps_and_the_model_can_be_copied_afterwards():
    assert train(Sign, A2C(n_envs=8, n_steps=5), model=OddState, steps=200).policy.model.count == 5
    model = KeepsThingsWhileLearning()
    train(Sign, "a2c", model=model, steps=100, out="a")
    assert copy.deepcopy(model).top.values.shape == model.top.values.shape
