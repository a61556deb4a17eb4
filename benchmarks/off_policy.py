"""SAC's and DQN's returns and memory: `python -m benchmarks.off_policy {returns,init,memory} [ENV ...]`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

# (algorithm, steps, return). The MuJoCo figures are SimbaV2's for plain SAC on -v4, the mean of ten seeds. The others
# are single runs from RL Baselines3 Zoo's benchmark.md, with LunarLander-v2.
PUBLISHED = {
    "Pendulum-v1": ("sac", 20_000, -157),
    "HalfCheetah-v5": ("sac", 100_000, 6156),
    "Hopper-v5": ("sac", 100_000, 1103),
    "CartPole-v1": ("dqn", 50_000, 500),
    "Acrobot-v1": ("dqn", 100_000, -77),
    "MountainCar-v0": ("dqn", 120_000, -101),
    "LunarLander-v3": ("dqn", 100_000, 154),
}
QUIET = {"eval_episodes": 0, "progress": False}

# Frames of 84 x 84 in stacks of four, with a checkpoint every second. The network is tiny, to leave only the buffer.
_FILLING = """
import gymnasium, numpy as np, resource, upslope
class Static(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {{}}
    def step(self, action):
        return self.np_random.integers(256, size=(84, 84), dtype=np.uint8), 0.0, False, False, {{}}
settings = upslope.DQN(hidden=(), frame_stack=4, train_freq=256, normalize_obs=False, max_episode_steps=1000)
options = dict(engine="compiled", out={out!r}, checkpoint_seconds=1, eval_episodes=0, progress=False)
upslope.train(Static, settings, no_preset=True, steps={steps}, **options)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
"""


def measured(policy, env):
    import upslope

    return upslope.evaluate(policy, env, episodes=10 if env.endswith("v5") else 100).mean_return


def listed(values):
    return ", ".join(f"{value:.0f}" for value in values)


def returns(names, seeds):
    """Of the final policy. Presets are tuned on seeds from 100 up."""
    import upslope

    for env in names or PUBLISHED:
        (algorithm, steps, published), results, seconds = PUBLISHED[env], [], []
        upslope.train(env, algorithm, steps=20, learning_starts=0, **QUIET)  # compiles
        for seed in seeds:
            began = time.process_time()
            policy = upslope.train(env, algorithm, steps=steps, seed=seed, **QUIET).policy
            seconds.append(time.process_time() - began)
            results.append(measured(policy, env))
        mean = statistics.fmean(results)
        verdict = "yes" if mean >= published - abs(published) / 10 else "**no**"
        cells = env, algorithm.upper(), f"{steps // 1000}k", listed(results), f"{mean:.0f}", str(published), verdict
        print(f"| {' | '.join(cells)} | {statistics.median(seconds):.0f} |", flush=True)


def init(names, seeds):
    """A trained policy's return, then the worst and the last of ten as it trains for as long again."""
    import upslope

    for env in names or ("Pendulum-v1", "CartPole-v1", "Acrobot-v1"):
        algorithm, steps, _ = PUBLISHED[env]
        for seed in seeds:
            first = upslope.train(env, algorithm, steps=steps, seed=seed, **QUIET).policy
            options = {"eval_every": steps // 10, "eval_episodes": 100, "progress": False}
            run = upslope.train(env, algorithm, steps=steps, seed=seed + 1, init=first, **options)
            later = [row["eval_return"] for row in run.history if "eval_return" in row]
            print(f"| {env} | {measured(first, env):.0f} | {min(later):.0f} | {later[-1]:.0f} |", flush=True)


def memory(names, seeds):
    """Peak megabytes, beside those of the frames. The first run may compile."""
    for steps in (1000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as out:
            script = _FILLING.format(steps=steps, out=out)
            peak = float(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True).stdout)
        frames = steps * 84 * 84 / 1e6
        print(f"| {steps:,} | {frames:.0f} | {peak:.0f} | {peak - frames:.0f} |", flush=True)


if __name__ == "__main__":
    os.environ["NUMBA_NUM_THREADS"] = "1"  # so that processor time is the wall time of an idle machine
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["returns", "init", "memory"])
    parser.add_argument("names", nargs="*", metavar="ENV")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(PUBLISHED):
        parser.error(f"there is no published return for {', '.join(unknown)}")
    {"returns": returns, "init": init, "memory": memory}[flags.job](flags.names, flags.seeds)
