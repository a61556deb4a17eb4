"""A positioning stage whose load and delay are uncertain: `python examples/stage.py`.

This trains on the nominal stage and then on a range of them, and puts both policies through a stress test beside a PD
rule. docs/robustness.md has the same steps as commands.
"""

import gymnasium as gym
import numpy as np

import upslope


class Stage(gym.Env):
    """A carriage on a rail, to be brought to zero and held there."""

    def __init__(self, mass=1.0):
        self.mass, self.friction = mass, 0.5
        self.action_space = gym.spaces.Box(-10.0, 10.0, (1,))  # the force, in N
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed, self.t = self.np_random.uniform(-1, 1), 0.0, 0
        return np.array([self.position, self.speed], dtype=np.float32), {}

    def step(self, action):
        force = float(action[0])
        self.speed += 0.05 * (force - self.friction * self.speed) / self.mass
        self.position += 0.05 * self.speed
        self.t += 1
        cost = abs(self.position) + 0.001 * force**2
        obs = np.array([self.position, self.speed], dtype=np.float32)
        return obs, -cost, False, self.t >= 60, {"speed": abs(self.speed)}


def pd(obs, kp=14.0, kd=6.0):
    return [min(max(-kp * obs[0] - kd * obs[1], -10.0), 10.0)]


if __name__ == "__main__":
    for conditions in ({}, {"vary": {"mass": (0.5, 3)}, "delay": (0, 2)}):
        run = upslope.train(Stage, "ppo", steps=500_000, **conditions)
        print(upslope.stress(run.policy, Stage, vary={"mass": (0.3, 4)}, delay=(0, 3), against=pd, episodes=30))
