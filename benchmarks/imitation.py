"""Imitating each problem's expert, then PPO from there, with nothing set: `python -m benchmarks.imitation`.

Scores are those of benchmarks.quality. Each cell is that of the worst seed.
"""

import argparse

import numpy as np

import upslope
from benchmarks.problems import KEPT_OUT, TUNING
from benchmarks.problems.scoring import score
from benchmarks.quality.table import print_row


def scores(problem, seed, budgets):
    """The student's score, then what PPO adds to it within each budget."""
    quietly = {"seed": seed, "eval_episodes": 0, "progress": False}
    student = upslope.imitate(problem.expert, problem.env, **quietly).policy
    first = score(problem, student.predict)
    runs = (upslope.train(problem.env, "ppo", init=student, steps=n, **quietly) for n in budgets)
    return [first, *(score(problem, run.policy.predict) - first for run in runs)]


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.imitation", description=__doc__)
    parser.add_argument("--kept-out", action="store_true", help="the five problems kept out of tuning")
    parser.add_argument("--steps", nargs="+", type=int, default=[30_000, 300_000], help="of PPO")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11])
    args = parser.parse_args(words)

    print_row("problem", "imitation", *(f"change after {steps:,} steps" for steps in args.steps))
    print_row("---", *["---:"] * (1 + len(args.steps)))
    for name, problem in (KEPT_OUT if args.kept_out else TUNING).items():
        first, *changes = np.min([scores(problem, seed, args.steps) for seed in args.seeds], axis=0)
        print_row(name, f"{first:.3f}", *(f"{change:+.3f}" for change in changes))


if __name__ == "__main__":
    main()
