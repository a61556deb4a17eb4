"""PPO's automatic preset on MuJoCo: `python -m benchmarks.automatic [NAME ...]`."""

import argparse
import statistics
from functools import partial

import gymnasium

import upslope
from benchmarks.returns import spread

# Tianshou's PPO at 1M steps on the -v3 tasks: over ten seeds, the best average during training.
PUBLISHED = {"HalfCheetah-v5": 5784, "Hopper-v5": 2609, "Walker2d-v5": 3589, "Ant-v5": 3258}
QUIET = {"eval_episodes": 0, "progress": False}


def mujoco(names, seeds):
    """A factory hides the id, and with it the tuned preset."""
    for name in names or PUBLISHED:
        make = partial(gymnasium.make, name)
        policies = (upslope.train(make, "ppo", steps=1e6, seed=seed, **QUIET).policy for seed in seeds)
        returns = [upslope.evaluate(policy, make, episodes=20).mean_return for policy in policies]
        share = statistics.median(returns) / PUBLISHED[name]
        print(f"| {name} | {spread(returns)} | {PUBLISHED[name]} | {share:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    mujoco(flags.names, flags.seeds)
