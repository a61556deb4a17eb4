"""Each learner, with nothing set, on small business and control problems: `python -m benchmarks.suite`.

A score is 0 for the best policy that ignores what it sees, and 1 for an expert. A cell is the mean of the seeds, with
the lowest in brackets. The last row counts a problem's negative score as 0. SAC and DQN skip the problems whose actions
they do not take.
"""

import argparse
import itertools
from functools import partial

import numpy as np
from gymnasium import Wrapper, spaces, wrappers

import upslope
from benchmarks.problems import KEPT_OUT, TUNING
from benchmarks.problems.scoring import mask_of, score

LEARNERS = ["ppo", "a2c", "es"]
NARROW = {"sac": spaces.Box, "dqn": spaces.Discrete}  # learners that take one kind of action


def shifted(make, shift):
    return wrappers.TransformReward(make(), lambda reward: reward + shift)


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


def sb3(make, steps, seed):
    model = sb3_model(make, seed).learn(steps)

    def act(obs, mask):
        masks = {} if mask is None else {"action_masks": np.asarray(mask)}
        return model.predict(model.env.normalize_obs(obs), deterministic=True, **masks)[0][()]

    return act


def trained(learner, make, steps, seed, no_preset):
    if learner == "sb3":
        return sb3(make, steps, seed)
    run = upslope.train(make, learner, steps=steps, seed=seed, no_preset=no_preset, eval_episodes=0, progress=False)
    return run.policy.predict


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("--kept-out", action="store_true", help="the five problems kept out of tuning")
    parser.add_argument("--learners", nargs="+", choices=[*LEARNERS, *NARROW, "sb3"], default=LEARNERS)
    parser.add_argument("--steps", nargs="+", type=int, default=[30_000, 300_000])
    parser.add_argument("--seeds", type=int, default=10, help="how many, from 0 up")
    shift = "add R to every training reward, and run only the problems that never terminate"
    parser.add_argument("--shift", type=float, metavar="R", help=shift)
    parser.add_argument("--no-preset", action="store_true", help="start from the plain defaults")
    args = parser.parse_args(words)
    if min(args.seeds, *args.steps) < 1:
        parser.error("--seeds and --steps must be at least 1")

    columns, rows = list(itertools.product(args.learners, args.steps)), []
    print_row("problem", *(f"{learner}, {steps:,} steps" for learner, steps in columns))
    print_row("---", *["---:"] * len(columns))
    for name, problem in (KEPT_OUT if args.kept_out else TUNING).items():
        if args.shift is not None and problem.terminates:
            continue  # there a constant changes which policy is best
        make = partial(shifted, problem.env, args.shift) if args.shift else problem.env
        scores = [
            [score(problem, trained(learner, make, steps, seed, args.no_preset)) for seed in range(args.seeds)]
            if isinstance(problem.env().action_space, NARROW.get(learner, spaces.Space))
            else [np.nan] * args.seeds
            for learner, steps in columns
        ]
        rows.append(np.mean(scores, axis=1))
        print_row(name, *("" if np.isnan(each[0]) else f"{np.mean(each):.2f} ({min(each):.2f})" for each in scores))
    print_row("mean", *(f"{mean:.2f}" for mean in np.nanmean(np.maximum(rows, 0), axis=0)))


if __name__ == "__main__":
    main()
