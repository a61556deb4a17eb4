"""What `upslope tune` gains, and what it costs: `python -m benchmarks.tuning {worst,gain,null,speed}`."""

import argparse
import functools
import json
import logging
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import optuna

import upslope
from benchmarks.problems import KEPT_OUT, TUNING
from benchmarks.problems.scoring import FIRST_SEED, anchors
from benchmarks.quality.table import print_row
from upslope.engines import choice
from upslope.envs.task import Task
from upslope.evaluation.scoring import play
from upslope.interfaces import Members
from upslope.search import trial
from upslope.search.journal import Journal
from upslope.search.plan import Plan
from upslope.settings.options import EnvOptions
from upslope.training.request import read_request
from upslope.training.resolve import resolve
from upslope.training.tasks import Tasks
from upslope.workers import job_pool
from upslope.workers.server import WorkerServer

PROBLEMS = TUNING | KEPT_OUT
RUN = {"steps": 30_000, "env_backend": "native"}
UNSEEN = 10  # seeds that score each winner


class Here:
    """A worker in this process, to spare each search the start of one. The outcome is the same."""

    def __init__(self, replacement):
        trial._compiled.clear()

    def call(self, request, timeout):
        return WorkerServer().handle(request)

    def close(self):
        trial._open.close()


def tune(env, **options):
    with mock.patch.object(job_pool, "ProcessConnection", Here):
        return upslope.tune(env, "ppo", workers=1, progress=False, **options)


@functools.cache
def compiled(name):
    return Task(PROBLEMS[name].env, EnvOptions(), backend="native")


def train(name, algorithm, seed):
    """As `upslope.train` would, without compiling the class again."""
    trial._compiled[:] = [Tasks(compiled(name), compiled(name))]
    config = resolve(read_request(PROBLEMS[name].env, algorithm, RUN | {"seed": seed}), compiled(name).spec)
    return trial.run_trial(trial.Job(config, [], compiled=True, check_compiled=False, preset=True)).policy


def score(name, policy):
    """The problem's score, on its fixed episodes, played by the compiled class."""
    count, task = PROBLEMS[name].episodes, compiled(name)
    members = Members(np.zeros(count, np.int64), np.zeros(count), FIRST_SEED + np.arange(count)[:, None])
    baseline, expert = anchors(PROBLEMS[name])
    returns = choice.player(policy, task.open(1), task.limit).score(members)[0].returns
    return (returns.mean() - baseline) / (expert - baseline)


def scores(name, algorithm, seeds):
    return np.array([score(name, train(name, algorithm, seed)) for seed in seeds])


def worst(flags):
    """The preset on every problem, over seeds that `gain` does not use."""
    for name in flags.names or PROBLEMS:
        print_row(name, f"{scores(name, 'ppo', range(flags.repeats or 8)).mean():.2f}")


def plan_for(name):
    return Plan(PROBLEMS[name].env, "ppo", {"steps": RUN["steps"]})


def zoo(name, trials, seed):
    """RL Baselines3 Zoo's method in upslope's ranges: TPE, one run a trial, five episodes, and the best trial wins."""
    plan, task, found = plan_for(name), compiled(name), {}

    def objective(draft):
        values = {setting: each.at(draft.suggest_float(setting, 0, 1)) for setting, each in plan.ranges.items()}
        settings, own = plan.config(1, values).settings, 10**6 * (seed + 1) + draft.number
        found[draft.number] = settings, (policy := train(name, settings, own))
        return play(policy, task.open(1), task.limit, own, 5).mean_return if policy else -math.inf

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True))
    study.optimize(objective, n_trials=trials)
    return found[study.best_trial.number]


def gain(flags):
    """A line of JSON for each search, then the table. The Zoo's method gets as many runs as the whole search took."""
    rows = []
    for repeat in range(flags.repeats or 4):
        for name in flags.names or ["ferry", "hedging", "liquidation", "drone"]:
            study = tune(PROBLEMS[name].env, trials=24, seed=repeat, **RUN)
            theirs, their_policy = zoo(name, study.runs, repeat)
            seeds = range(100 + UNSEEN * repeat, 100 + UNSEEN * (repeat + 1))
            preset = scores(name, "ppo", seeds).mean()
            row = {"name": name, "runs": study.runs, "improved": study.improved, "preset": preset}
            challenger = study.trials[study.verdict.trial]
            row |= {"challenger": scores(name, plan_for(name).config(1, challenger.values).settings, seeds).mean()}
            row |= {"tune": row["challenger"] if study.improved else preset}
            row |= {"zoo": scores(name, theirs, seeds).mean()}
            rows.append(row | {"tune_policy": score(name, study.policy), "zoo_policy": score(name, their_policy)})
            print(json.dumps(rows[-1]), flush=True)
    tabulate(rows)


def tabulate(rows):
    columns = ["improved", "preset", "challenger", "tune", "zoo", "tune_policy", "zoo_policy"]
    print_row("problem", *columns, "gap closed", "by the policy")
    for name in [*dict.fromkeys(row["name"] for row in rows), "all"]:
        mean = {key: np.mean([row[key] for row in rows if name in (row["name"], "all")]) for key in columns}
        closed = [(mean[key] - mean["preset"]) / (1 - mean["preset"]) for key in ("tune", "tune_policy")]
        print_row(name, *(f"{value:.2f}" for value in mean.values()), *(f"{share:.0%}" for share in closed))
    for ours, theirs in (("tune", "zoo"), ("tune_policy", "zoo_policy")):
        gaps = [row[ours] - row[theirs] for row in rows]
        print(
            f"{ours} less {theirs}: {np.mean(gaps):+.3f}, standard error {np.std(gaps, ddof=1) / len(gaps) ** 0.5:.3f}"
        )


class Roulette(gymnasium.Env):
    """Every action is worth the same, yet no two get the same luck, so pairing the episodes cancels nothing."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        luck = math.sin(1e6 * float(action[0]) + self.np_random.uniform(0, math.tau))
        return np.zeros(1, np.float32), math.exp(2 * luck), True, False, {}


def null(flags):
    count = flags.repeats or 200
    claims = sum(tune(Roulette, steps=64, n_steps=8, trials=8, seed=seed).improved for seed in range(count))
    print(f"{claims} of {count} searches claimed a gain")


def speed(flags):
    """Whole processes. Choose --steps so that a run takes a second."""
    env, walls = "benchmarks.problems.heat_pump:House", {}
    for cores in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            words = f"-m upslope tune ppo {env} --env-backend native --steps {flags.steps} --workers {cores}".split()
            began = time.perf_counter()
            subprocess.run([sys.executable, *words, "--out", out], check=True, capture_output=True)
            walls[cores] = time.perf_counter() - began
            runs = [result.seconds for result in Journal(Path(out)).results.values()]
        outside = 1 - sum(runs) / cores / walls[cores]
        print(f"{cores} cores: {walls[cores]:.1f} s, {len(runs)} runs of {np.mean(runs):.2f} s, {outside:.1%} outside")
    print(f"two cores are {walls[1] / walls[2]:.2f} times as fast")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (worst, gain, null, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("names", nargs="*", help="problems, for worst and gain")
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--steps", type=int, default=150_000, help="of a trial, for speed")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    logging.getLogger("upslope").setLevel(logging.ERROR)
    flags = parser.parse_args()
    jobs[flags.job](flags)
