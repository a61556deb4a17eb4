"""What people bring: `python -m benchmarks.migration {zoo,spread}`."""

import argparse
import importlib.util
import time
from pathlib import Path

import numpy as np

import upslope
from benchmarks.returns import PUBLISHED, spread

QUIET = {"eval_episodes": 0, "progress": False}
STEPS = 300_000  # of single agents, for both


def zoo(seeds):
    """The rl-zoo3 package's own entries for PPO."""
    config = Path(importlib.util.find_spec("rl_zoo3").origin).with_name("hyperparams") / "ppo.yml"
    for env in ("CartPole-v1", "Acrobot-v1"):
        policies = (upslope.train(env, "ppo", config=config, seed=seed, **QUIET).policy for seed in seeds)
        returns = [upslope.evaluate(policy).mean_return for policy in policies]
        print(f"| {env} | {spread(returns)} | {PUBLISHED[env][1][0]} |", flush=True)


def simple_spread():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


def ours(seed):
    upslope.train(simple_spread, "ppo", steps=1, **QUIET)  # compiles
    began = time.process_time()
    return upslope.train(simple_spread, "ppo", steps=STEPS, seed=seed, **QUIET).policy, time.process_time() - began


def sb3(seed):
    """PettingZoo's tutorial: SuperSuit's eight copies, and PPO with a rate of 1e-3 and minibatches of 256."""
    import supersuit
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    torch.manual_seed(seed)  # SuperSuit's VecEnv takes no seed
    env = supersuit.concat_vec_envs_v1(
        supersuit.pettingzoo_env_to_vec_env_v1(simple_spread()), 8, 0, "stable_baselines3"
    )
    began = time.process_time()
    model = PPO("MlpPolicy", env, n_steps=256, learning_rate=1e-3, batch_size=256).learn(STEPS)
    return upslope.from_sb3(model), time.process_time() - began


def bare_loop():
    """Processor seconds for as many steps of random play, from a tenth of them."""
    env, actions = simple_spread(), np.random.default_rng(0).integers(5, size=(STEPS // 30, 3))
    env.reset(seed=0)
    began = time.process_time()
    for row in actions:
        env.step(dict(zip(env.agents, row, strict=True)))
        if not env.agents:
            env.reset()
    return 10 * (time.process_time() - began)


def compare(seeds):
    for seed in seeds:
        before, (policy, seconds), after, (theirs, their_seconds) = bare_loop(), ours(seed), bare_loop(), sb3(seed)
        result = upslope.evaluate(policy, simple_spread, 200, against={"SB3": theirs, "random": "random"})
        print(f"seed {seed}: {result.mean_return:.1f} in {seconds:.0f} s; SB3 {their_seconds:.0f} s,", end=" ")
        print(f"a bare loop {(before + after) / 2:.0f} s")
        for name, other in result.against.items():
            print(f"  {name} {other.mean_return:.1f}; ours less that: {result.minus(other)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["zoo", "spread"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    {"zoo": zoo, "spread": compare}[flags.job](flags.seeds)
