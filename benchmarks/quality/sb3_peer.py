"""Stable-Baselines3's PPO with nothing tuned, to stand beside upslope's learners."""

import math
import time

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.wrappers import DtypeObservation, FlattenObservation

from benchmarks.problems.scoring import mask_of


class MaskMethod(Wrapper):
    """Offers a mask from `info` as `action_masks()`, where sb3-contrib looks for it."""

    def reset(self, **options):
        obs, self.info = self.env.reset(**options)
        return obs, self.info

    def step(self, action):
        *outcome, self.info = self.env.step(action)
        return *outcome, self.info

    def action_masks(self):
        return mask_of(self.unwrapped, self.info)


def sb3_model(make, seed):
    """Stable-Baselines3's default PPO inside VecNormalize, or sb3-contrib's where there are masks.

    Its 2,048 steps a rollout come from eight environments. That, and the two switches for speed, halve the wait.
    """
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    env = MaskMethod(make())
    env.reset(seed=seed)
    kind = PPO if env.action_masks() is None else MaskablePPO
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    envs = VecNormalize(DummyVecEnv([lambda: MaskMethod(make())] * 8))
    adam = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    return kind(policy, envs, n_steps=256, seed=seed, device="cpu", policy_kwargs=adam)


def train_sb3(make, steps, seed, seconds=math.inf):
    """The greedy policy, as a function of the observation and the mask."""
    with make() as env:
        space = env.observation_space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    # VecNormalize takes only a Box, and the rollout buffer would round what it gives to that Box's type.
    as_it_is = all(isinstance(part, spaces.Box) and part.dtype.kind == "f" for part in parts)
    flat = make if as_it_is else lambda: DtypeObservation(FlattenObservation(make()), np.float32)
    model, began = sb3_model(flat, seed), time.perf_counter()
    model.learn(steps, lambda *_: time.perf_counter() - began < seconds)
    model.env.close()

    def act(obs, mask):
        obs = model.env.normalize_obs(obs if as_it_is else spaces.flatten(space, obs))
        masks = {} if mask is None else {"action_masks": np.asarray(mask)}
        return model.predict(obs, deterministic=True, **masks)[0][()]

    return act
