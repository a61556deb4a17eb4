"""What the presets reach at the published step budgets: `python -m benchmarks.returns [ENV [ALGORITHM]]`."""

import argparse
import os
import statistics
import time

# (return, steps) for A2C, PPO and ARS, from RL Baselines3 Zoo's benchmark.md: one run each, on MuJoCo's -v3 and
# LunarLander-v2. It has no ARS run on LunarLander.
PUBLISHED = {
    "CartPole-v1": ((500, 5e5), (500, 1e5), (500, 5e4)),
    "Acrobot-v1": ((-83, 5e5), (-74, 1e6), (-83, 5e5)),
    "MountainCar-v0": ((-111, 1e6), (-110, 1e6), (-122, 5e5)),
    "MountainCarContinuous-v0": ((91, 1e5), (88, 2e4), (97, 5e5)),
    "Pendulum-v1": ((-163, 1e6), (-172, 1e5), (-213, 2e6)),
    "LunarLander-v3": ((156, 2e5), (242, 1e6), (None, 1e6)),
    "Hopper-v5": ((733, 1e6), (2410, 1e6), (3344, 7e6)),
    "HalfCheetah-v5": ((3041, 1e6), (5819, 1e6), (4815, 12e6)),
    "Swimmer-v5": ((201, 1e6), (282, 1e6), (355, 2e6)),
    "Walker2d-v5": ((582, 1e6), (3479, 1e6), (2994, 3e6)),  # published at 75M; the preset is far shorter
}
ALGORITHMS = ("a2c", "ppo", "es")
CLASSIC = list(PUBLISHED)[:5]


def spread(values):
    return f"{statistics.median(values):.0f} ({min(values):.0f} to {max(values):.0f})"


def cell(env, algorithm, seeds):
    """A row of the table in docs/benchmarks.md. Presets are tuned on seeds from 100 up, never on these."""
    import upslope

    published, steps = PUBLISHED[env][ALGORITHMS.index(algorithm)]
    options = {"eval_episodes": 0, "progress": False}
    upslope.train(env, algorithm, steps=1, **options)  # compiles
    returns, seconds = [], []
    for seed in range(seeds or (5 if env in CLASSIC else 3)):
        began = time.process_time()
        policy = upslope.train(env, algorithm, steps=steps, seed=seed, **options).policy
        seconds.append(time.process_time() - began)
        returns.append(upslope.evaluate(policy, env, episodes=20 if env.endswith("v5") else 100).mean_return)
    verdict = published and ("yes" if statistics.median(returns) >= published - abs(published) / 10 else "**no**")
    columns = env, algorithm.upper(), f"{steps / 1e6:g}M", spread(returns), published, verdict
    return f"| {' | '.join(str(x or '') for x in columns)} | {statistics.median(seconds):.1f} |"


if __name__ == "__main__":
    os.environ["NUMBA_NUM_THREADS"] = "1"  # so that processor time is the wall time of an idle machine
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", choices=PUBLISHED)
    parser.add_argument("algorithm", nargs="?", choices=ALGORITHMS)
    parser.add_argument("--seeds", type=int, help="how many, from 0 up (default: 5 on the classic tasks, else 3)")
    flags = parser.parse_args()
    for env in [flags.env] if flags.env else PUBLISHED:
        for algorithm in [flags.algorithm] if flags.algorithm else ALGORITHMS:
            print(cell(env, algorithm, flags.seeds), flush=True)
