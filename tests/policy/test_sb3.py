"""Stable-Baselines3's own models, converted and held to its `predict`."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from toys import Anything, Gates, train

import upslope
from upslope import UsageError

BOX = spaces.Box(-30, 90, (3,))
ACTIONS = {
    "discrete": spaces.Discrete(4),
    "box": spaces.Box(np.float32([[0, -2], [-1, 5]]), np.float32([[5, 0.5], [1, 5]])),
    "multi-discrete": spaces.MultiDiscrete([3, 2]),
    "multi-binary": spaces.MultiBinary(3),
}
DICT = spaces.Dict(b=BOX, a=spaces.Discrete(3), c=spaces.MultiDiscrete([2, 3]), d=spaces.Box(0, 1, (2, 2)))


def lively(kind, seen, done, normalize=None, **options):
    env = DummyVecEnv([partial(Anything, seen, done)])
    policy = "MultiInputPolicy" if isinstance(seen, spaces.Dict) else "MlpPolicy"
    model = kind(policy, env if normalize is None else VecNormalize(env, **normalize), n_steps=64, seed=0, **options)
    model.learn(64)
    with torch.no_grad():
        model.policy.action_net.weight.normal_(0, 0.3)
    return model


def check_agreement(model, policy, mask=None):
    space, normalizing = model.observation_space, model.get_vec_normalize_env()
    space.seed(0)
    each = [space.sample() for _ in range(1000)]
    batch = {key: np.array([obs[key] for obs in each]) for key in space} if space == DICT else np.array(each)
    batch = normalizing.normalize_obs(batch) if normalizing else batch
    expected = model.predict(batch, deterministic=True)[0]
    np.testing.assert_allclose([policy.predict(obs, mask) for obs in each], expected, atol=1e-4)
    assert len(np.unique(expected, axis=0)) > 1
    values = model.policy.predict_values(model.policy.obs_to_tensor(batch)[0]).detach().numpy().ravel()
    values = normalizing.unnormalize_reward(values) if normalizing else values
    np.testing.assert_allclose([policy.value(obs) for obs in each], values, atol=1e-4)


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(
    ("kind", "seen", "normalize"), [(PPO, BOX, {"clip_obs": 1.2}), (A2C, spaces.Discrete(9), None)]
)
def test_each_kind_of_action_space(kind, seen, normalize, actions):
    model = lively(kind, seen, ACTIONS[actions], normalize)
    check_agreement(model, upslope.from_sb3(model))


@pytest.mark.slow
@pytest.mark.parametrize("net_arch", [{"pi": [7], "vf": [90, 5]}, {"pi": [8, 8], "vf": []}, []])
def test_a_dict_and_towers_of_any_shape_are_saved_exported_and_trained_on(net_arch):
    network = {"net_arch": net_arch, "activation_fn": torch.nn.ReLU}
    model = lively(PPO, DICT, ACTIONS["box"], {"norm_obs_keys": ["b"]}, policy_kwargs=network)
    upslope.from_sb3(model).save("p.safetensors")
    check_agreement(model, policy := upslope.load("p.safetensors"))
    policy.export("p.onnx"), policy.export("p.c")  # each checks itself against predict
    env = partial(Anything, DICT, ACTIONS["box"])
    for engine in ("compiled", "torch"):
        run = train(env, upslope.PPO(n_steps=4, learning_rate=0), init=policy, steps=1, engine=engine)
        np.testing.assert_array_equal(run.policy.weights, policy.weights)


def test_the_noise_keeps_its_size():
    model = lively(PPO, BOX, spaces.Box(-50, 50, (1,)), policy_kwargs={"log_std_init": 0.5})
    policy = upslope.from_sb3(model)
    draws = [policy.sample([0, 0, 0], seed=seed) for seed in range(2000)]
    assert np.std(draws) == pytest.approx(model.policy.log_std.exp().item(), rel=0.05)


def test_state_dependent_noise_is_named_and_the_greedy_action_kept(caplog):
    model = lively(PPO, BOX, spaces.Box(-2, 2, (2,)), use_sde=True)
    check_agreement(model, upslope.from_sb3(model))
    assert "use_sde is not carried over" in caplog.text


def test_a_masked_model_plays_with_masks():
    policy = upslope.from_sb3(MaskablePPO("MlpPolicy", Gates()))
    assert upslope.evaluate(policy, Gates, 3).lengths == [9] * 3  # which asserts that no shut gate is taken
    assert policy.export("p.onnx")["inputs"] == ["observation", "action_mask"]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda env: DQN("MlpPolicy", env, buffer_size=9), "a DQN"),
        (lambda env: RecurrentPPO("MlpLstmPolicy", env), "LSTM"),
        (lambda env: PPO("MlpPolicy", env, policy_kwargs={"activation_fn": torch.nn.ELU}), "activation_fn ELU"),
        (lambda env: PPO("MlpPolicy", VecFrameStack(env, 2)), "VecFrameStack"),
        (lambda env: PPO("CnnPolicy", Anything(spaces.Box(0, 255, (40, 40, 3), np.uint8), BOX)), "NatureCNN"),
        (lambda env: PPO("MlpPolicy", Anything(spaces.Box(0, 255, (4, 4, 3), np.uint8), BOX)), "images"),
        (lambda env: PPO("MlpPolicy", Anything(BOX, spaces.Discrete(2, start=1))), "start"),
        (lambda env: env, "not a DummyVecEnv"),
    ],
)
def test_what_cannot_be_carried_over_is_named(make, named):
    with pytest.raises(UsageError, match=named):
        upslope.from_sb3(make(make_vec_env("CartPole-v1")))


def test_a_zip_gets_the_lines_to_type(cli):
    model = lively(PPO, BOX, ACTIONS["discrete"])
    model.save("it's.zip")
    told = cli("eval", "it's.zip", "--env", "CartPole-v1")
    assert told.code == 2
    exec("\n".join(line.strip() for line in told.err.splitlines()[-2:]))
    check_agreement(model, upslope.load("policy.safetensors"))


def test_a_model_loaded_without_its_statistics_is_refused():
    lively(PPO, BOX, BOX, normalize={}).save("a.zip")
    with pytest.raises(UsageError, match="trained inside a VecNormalize"):
        upslope.from_sb3(PPO.load("a.zip"))


def test_a_policy_that_its_user_changed_is_refused_unless_it_acts_the_same():
    class Squashing(PPO.policy_aliases["MlpPolicy"]):
        def _get_action_dist_from_latent(self, latent):
            return self.action_dist.proba_distribution(self.action_net(latent).tanh(), self.log_std)

    with pytest.raises(UsageError, match=r"your own Squashing\._get_action_dist_from_latent"):
        upslope.from_sb3(PPO(Squashing, Anything(BOX, BOX)))
    model = lively(PPO, BOX, ACTIONS["discrete"], policy_kwargs={"activation_fn": partial(torch.nn.ReLU, False)})
    check_agreement(model, upslope.from_sb3(model))
    model.policy.mlp_extractor.value_net.insert(1, torch.nn.LayerNorm(64))
    with pytest.raises(UsageError, match="your own layers, Linear, LayerNorm, ReLU"):
        upslope.from_sb3(model)
    model.policy.action_net = torch.nn.Sequential(model.policy.action_net, torch.nn.Tanh())
    with pytest.raises(UsageError, match=r"your own layers, .*ReLU, Sequential"):
        upslope.from_sb3(model)


def test_a_masked_model_with_binary_actions():
    model = MaskablePPO("MlpPolicy", Anything(BOX, ACTIONS["multi-binary"]), seed=0)
    check_agreement(model, upslope.from_sb3(model), [True] * 6)


def test_a_subclass_of_a_masked_model_is_exported_with_masks():
    class Mine(MaskablePPO):
        pass

    assert upslope.from_sb3(Mine("MlpPolicy", Gates())).export("p.onnx")["inputs"] == ["observation", "action_mask"]
