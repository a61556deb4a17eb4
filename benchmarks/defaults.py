"""The defaults beside Stable-Baselines3's, on tasks with no preset: `python -m benchmarks.defaults`."""

import runpy
from functools import partial

import gymnasium
import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces, wrappers
from stable_baselines3.common.env_util import make_vec_env

import upslope
from benchmarks.returns import spread

STEPS, SEEDS, EPISODES = 60_000, range(3), 50


def in_odd_units():
    """CartPole with observations in thousandths and offset, and a reward of 1,000 a step."""
    space = spaces.Box(-np.inf, np.inf, (4,))
    env = wrappers.TransformObservation(gymnasium.make("CartPole-v1"), lambda obs: 1000 * obs + 5000, space)
    return wrappers.TransformReward(env, lambda reward: 1000 * reward)


# Each task's factory, and what its returns are multiplied by for the table.
TASKS = {
    "InvertedPendulum-v5": (partial(gymnasium.make, "InvertedPendulum-v5"), 1),
    "Reacher-v5": (partial(gymnasium.make, "Reacher-v5"), 1),
    "FrozenLake-v1, in %": (partial(gymnasium.make, "FrozenLake-v1"), 100),
    "the inventory example": (runpy.run_path("examples/inventory.py")["Inventory"], 1),
    "CartPole in odd units, in thousands": (in_odd_units, 0.001),
}


def ours(algorithm, make, seed):
    return upslope.train(make, algorithm, steps=STEPS, seed=seed, eval_episodes=0, progress=False).policy.predict


def sb3(algorithm, make, seed):
    """PPO's default rollout is of one environment; A2C gets eight, as upslope's has."""
    envs = make_vec_env(make, 8 if algorithm == "a2c" else 1, seed)
    model = getattr(stable_baselines3, algorithm.upper())("MlpPolicy", envs, seed=seed).learn(STEPS)
    return lambda obs: model.predict(obs, deterministic=True)[0][()]


def mean_return(act, make):
    env, total = make(), 0.0
    for episode in range(EPISODES):
        obs, ended = env.reset(seed=10_000 + episode)[0], []
        while not any(ended):
            obs, reward, *ended, _ = env.step(act(obs))
            total += reward
    return total / EPISODES


if __name__ == "__main__":
    torch.set_num_threads(1)
    for label, (make, unit) in TASKS.items():
        columns = [
            spread([unit * mean_return(trainer(algorithm, make, seed), make) for seed in SEEDS])
            for trainer, algorithm in ((ours, "ppo"), (sb3, "ppo"), (ours, "a2c"), (sb3, "a2c"), (ours, "es"))
        ]
        print(f"| {label} | {' | '.join(columns)} |", flush=True)
