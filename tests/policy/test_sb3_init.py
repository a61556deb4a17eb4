"""Training on from a Stable-Baselines3 model leaves its preprocessing as it was."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from toys import Anything, train

import upslope

SEEN = spaces.Dict(far=spaces.Box(-30, 90, (3,)), raw=spaces.Box(5, 40, (2,)), kind=spaces.Discrete(3))
ENV = partial(Anything, SEEN, spaces.Box(-50, 50, (2,)))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "es"])
@pytest.mark.parametrize("normalize", [{"norm_obs_keys": ["far"]}, {"norm_obs_keys": ["far", "raw"], "clip_obs": 0.8}])
def test_with_a_rate_of_zero_the_actions_stay(algorithm, normalize):
    env = VecNormalize(DummyVecEnv([ENV]), **normalize)
    model = PPO("MultiInputPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    torch.nn.init.normal_(model.policy.action_net.weight)
    options = {"steps": 600, "learning_rate": 0, "out": "a", "on_iteration": lambda run: True}
    train(ENV, algorithm, init=upslope.from_sb3(model), **options)
    policy = upslope.resume("a", env=ENV, progress=False).policy
    for obs in (SEEN.sample() for _ in range(50)):
        wanted = model.predict(env.normalize_obs(obs), deterministic=True)[0]
        np.testing.assert_allclose(policy.predict(obs), wanted, atol=1e-3)
