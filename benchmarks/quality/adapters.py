"""The least that makes other packages' environments follow Gymnasium's API."""

import gymnasium
import numpy as np
from gymnasium import spaces


class MaskFromObservation(gymnasium.Wrapper):
    """Offers obs["action_mask"], which is RLlib's convention, as info["action_mask"]."""

    def reset(self, *, seed=None, options=None):
        obs, _ = self.env.reset(seed=seed, options=options)
        return obs, self._info(obs)

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return obs, reward, terminated, truncated, self._info(obs)

    def _info(self, obs):
        mask = obs["action_mask"] > 0
        mask[0] |= not mask.any()  # a knapsack in which nothing fits needs one more step, of any kind, to end
        return {"action_mask": mask}


class OldReset(gymnasium.Wrapper):
    """For a reset that takes no seed and gives no info."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(), {}


class FromDmEnv(gymnasium.Env):
    """For bsuite, which Shimmy 2.1 no longer wraps."""

    def __init__(self, env):
        self.inner = env
        self.observation_space = spaces.Box(0, 1, env.observation_spec().shape, np.float32)
        self.action_space = spaces.Discrete(env.action_spec().num_values)

    def reset(self, *, seed=None, options=None):
        return self.inner.reset().observation, {}

    def step(self, action):
        step = self.inner.step(int(action))
        return step.observation, float(step.reward), step.last(), False, {}
