"""Wall time from starting Python to a policy that scores 0.9, with nothing set: `python -m benchmarks.time_to_policy`.

Each contender is a fresh process with a budget of 300k steps. Its policy is scored whenever the steps have grown by a
fifth, and the clock stops meanwhile. One that never gets there counts its whole time, as a lower bound.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import upslope
from benchmarks.footprint import write_bytecode
from benchmarks.problems import KEPT_OUT, TUNING
from benchmarks.problems.scoring import anchors, returns

PROBLEMS = KEPT_OUT | TUNING
BUDGET, GOAL = 300_000, 0.9
CONTENDERS = {"gymnasium": "in Python", "native": "compiled", "sb3": "SB3"}


class Judge:
    """Is shown each new policy, and ends the process with a report when one is good enough or the steps are spent."""

    def __init__(self, problem, began, enough):
        self.problem, self.began, self.enough, self.due = problem, began, enough, 2048

    def __call__(self, steps, policy):
        if steps < min(self.due, BUDGET):
            return
        now = time.monotonic()
        reached = bool(returns(self.problem, policy().predict).mean() >= self.enough)
        if reached or steps >= BUDGET:
            print(json.dumps([now - self.began, steps, reached]))
            sys.exit()
        self.began, self.due = self.began + time.monotonic() - now, 1.2 * steps


def contend(who, name, seed, began, enough):
    problem = PROBLEMS[name]
    judge = Judge(problem, began, enough)
    if who == "sb3":
        from benchmarks.quality.sb3_peer import sb3_model

        model = sb3_model(problem.env, seed)
        while True:
            model.learn(1, reset_num_timesteps=False)  # one rollout and its update
            judge(model.num_timesteps, lambda: upslope.from_sb3(model))
    options = {"steps": BUDGET, "seed": seed, "env_backend": who, "eval_episodes": 0, "progress": False}
    upslope.train(problem.env, "ppo", on_iteration=lambda run: judge(run.steps, lambda: run.policy), **options)


def wait(who, name, seed, enough):
    """Seconds, steps, and whether the policy got there. The monotonic clock is shared by processes."""
    call = f"from benchmarks.time_to_policy import contend; contend{who, name, seed, time.monotonic(), enough}"
    return json.loads(subprocess.run([sys.executable, "-c", call], stdout=subprocess.PIPE, check=True).stdout)


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.time_to_policy", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help="default: the five kept out of tuning")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    flags = parser.parse_args(words)
    if unknown := set(flags.names) - set(PROBLEMS):
        parser.error(f"there is no problem {', '.join(unknown)}")

    write_bytecode()
    ratios = {"gymnasium": [], "native": []}
    print(f"| problem | seed | {' | '.join(CONTENDERS.values())} |\n{'|---' * 5}|")
    for name in flags.names or KEPT_OUT:
        baseline, expert = anchors(PROBLEMS[name])
        for who in ratios:
            wait(who, name, 0, -sys.float_info.max)  # fills the caches
        for seed in flags.seeds:
            waits = {who: wait(who, name, seed, baseline + GOAL * (expert - baseline)) for who in CONTENDERS}
            cells = (f"{'' if ok else 'over '}{time:.1f} s, {steps // 1000}k" for time, steps, ok in waits.values())
            print(f"| {name} | {seed} | {' | '.join(cells)} |", flush=True)
            for who, seen in ratios.items():
                seen.append(waits["sb3"][0] / waits[who][0] if waits[who][2] else 0.0)
    for who, seen in ratios.items():
        print(f"{CONTENDERS[who]}: a median of {statistics.median(seen):.1f}x SB3 ({min(seen):.1f} to {max(seen):.1f})")


if __name__ == "__main__":
    main()
