"""What `solve` reaches, and whether it keeps its word: `python -m benchmarks.solve PART`.

score    its score on tasks of benchmarks.quality, and its time
peers    the same for each single learner, `tune` and Stable-Baselines3, given as long
memory   on tasks that need memory, without being told
slow     its time on a simulator whose step takes 20 ms
null     how often it claims a gain where no policy can matter
rule     a badly set PID, tuned, against a fine grid search
"""

import argparse
import functools
import itertools
import logging
import multiprocessing
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np
from gymnasium import spaces

import upslope
from benchmarks import recurrent
from benchmarks.quality import runs, table
from benchmarks.quality.sb3_peer import train_sb3
from benchmarks.quality.sets import SETS, TASKS

PILOT_SECONDS, RUNS_OF_A_SEARCH = 2, 24


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def score(flags):
    table.print_head(("task", "winners", "mean", "worst", "return", "yardstick", "most seconds"), names=2)
    every = []
    for name in flags.tasks:
        task, seeds = TASKS[name], range(flags.first_seed, flags.first_seed + flags.seeds)
        solve = functools.partial(upslope.solve, task.factory, seconds=flags.seconds, progress=False)
        solutions, seconds = zip(*(timed(functools.partial(solve, seed=seed)) for seed in seeds), strict=True)
        returns = [task.mean_return(solution.policy) for solution in solutions]
        every += (scores := list(map(task.scaled, returns)))
        figures = f"{np.mean(scores):.3f}", f"{min(scores):.3f}", *map(table.figure, (np.mean(returns), task.yardstick))
        table.print_row(name, ", ".join(each.winner.recipe for each in solutions), *figures, f"{max(seconds):.1f}")
    print(f"\nMean {np.mean(every):.3f}, worst {min(every):.3f}, over {len(every)} runs")


def peer(name, learner, seconds):
    """A pilot, which is not counted, finds how many steps fit in the time, so that schedules end with the run."""
    warnings.simplefilter("ignore")
    task, quiet = TASKS[name], {"progress": False, "eval_episodes": 0}
    if learner == "sb3":
        return task.score(train_sb3(task.factory, 10**9, 0, seconds))
    algorithm = task.learner if learner == "tune" else learner
    pilot = upslope.train(task.factory, algorithm, steps=task.steps, max_seconds=PILOT_SECONDS, **quiet)
    steps, backend = int(seconds * pilot.steps / pilot.seconds), {"env_backend": pilot.env_backend}
    if learner == "tune":
        steps = 2 * steps // RUNS_OF_A_SEARCH
        return task.score(
            upslope.tune(task.factory, algorithm, steps=steps, tune_seconds=seconds, **backend, progress=False).policy
        )
    return task.score(
        upslope.train(task.factory, learner, steps=steps, max_seconds=seconds, **backend, progress=False).policy
    )


def peers(flags):
    """Single learners run two at a time, with a core each. `tune` has both."""
    table.print_head(("task", "learner", "score"), names=2)
    singles = [each for each in flags.learners if each != "tune"]
    rows = [(name, each) for name in flags.tasks for each in singles if runs.takes(each, TASKS[name])]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        scores = pool.map(peer, *zip(*rows, strict=True), itertools.repeat(flags.seconds))
        for row, result in zip(rows, scores, strict=True):
            table.print_row(*row, f"{result:.2f}")
    for name in flags.tasks * ("tune" in flags.learners):
        table.print_row(name, "tune", f"{peer(name, 'tune', flags.seconds):.2f}")


def memory(flags):
    table.print_head(("task", "winner", "return", "published"), names=2)
    for name, (make, _, published) in recurrent.TASKS.items():
        solution = upslope.solve(make, seconds=flags.seconds, seed=flags.first_seed, progress=False)
        table.print_row(name, solution.winner.recipe, table.figure(solution.evaluation.mean_return), str(published))


class Stage(gymnasium.Env):
    """A mass to be brought to a target, against an unknown load and through a lagging drive."""

    def __init__(self, wait=0.0, length=200):
        self.wait, self.length = wait, length
        self.observation_space, self.action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-10, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error, self.load = self.np_random.uniform(-1, 1, 2).tolist()
        self.speed, self.force, self.age = 0.0, 0.0, 0
        return np.array([self.error, self.speed], np.float32), {}

    def step(self, action):
        if self.wait:
            time.sleep(self.wait)
        self.force += 0.4 * (float(action[0]) - self.force)
        self.speed += 0.05 * (self.force + self.load)
        self.error, self.age = self.error - 0.05 * self.speed, self.age + 1
        cost = abs(self.error) + 0.01 * self.force**2
        return np.array([self.error, self.speed], np.float32), -cost, False, self.age == self.length, {}


class PID:
    def __init__(self, kp=1.0, ki=0.0, kd=0.3):
        self.kp, self.ki, self.kd = kp, ki, kd

    def reset(self):
        self.total = 0.0

    def predict(self, obs):
        error, speed = obs.tolist()
        self.total += 0.05 * error
        return [min(max(self.kp * error + self.ki * self.total - self.kd * speed, -10), 10)]


def slow(flags):
    table.print_head(("episode", "budget", "seconds", "runs", "fresh episodes"), names=0)
    for length, seconds in ((20, 10), (20, 30), (200, 30)):
        make = functools.partial(Stage, 0.02, length)
        solution, took = timed(functools.partial(upslope.solve, make, seconds=seconds, against=PID, progress=False))
        episodes = len(solution.evaluation.returns) if solution.evaluation else 0
        table.print_row(str(length), str(seconds), f"{took:.1f}", str(len(solution.candidates)), str(episodes))


class Lottery(gymnasium.Env):
    """Each action draws its prize from the same distribution, by its own draws, so pairing cannot cancel the luck."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(2, np.float32), {}

    def step(self, action):
        self.age += 1
        return (
            self.np_random.random(2, np.float32),
            self.np_random.exponential(size=(2, 2))[tuple(action)],
            self.age == 5,
            False,
            {},
        )


def claims(seed):
    """Whether the summary says that the winner beats the rule, and whether the solution counts as improved."""
    options = {"steps": 20_000, "workers": 1, "env_backend": "gymnasium", "progress": False}
    solution = upslope.solve(Lottery, against=lambda obs: obs > 0.5, seed=seed, **options)
    gap = solution.evaluation.minus(solution.evaluation.against["<lambda>"])
    return gap.interval is not None and gap.interval[0] > 0, solution.improved


def null(flags):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        ahead, improved = map(sum, zip(*pool.map(claims, range(200)), strict=True))
    print(f"Of 200 races, {ahead} put the winner ahead of the rule, and {improved} ahead of every baseline too")


def grid_costs(kp, ki, kd, starts):
    """Stage and PID again, for a whole grid and many episodes at once."""
    kp, ki, kd = (np.ravel(gain)[:, None] for gain in (kp, ki, kd))
    error, load = starts.T
    speed = force = total = cost = 0.0
    for _ in range(200):
        total = total + 0.05 * error
        force = force + 0.4 * (np.clip(kp * error + ki * total - kd * speed, -10, 10) - force)
        speed = speed + 0.05 * (force + load)
        error = error - 0.05 * speed
        cost = cost + np.abs(error) + 0.01 * force**2
    return cost.mean(1)


def rule(flags):
    """Both are scored on the episodes that the grid was searched on, which favours the grid."""
    starts = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    ranges = {"kp": (4, 25), "ki": (0, 20), "kd": (1, 15)}
    table.print_head(("parameters", "as given", "grid", "mean excess", "worst excess", "most seconds"), names=1)
    for names, points in ((("kp", "kd"), 100), (("kp", "ki", "kd"), 30)):
        given, search = vars(PID()), {name: ranges[name] for name in names}
        axes = [np.linspace(*search[name], points) if name in search else [value] for name, value in given.items()]
        best = grid_costs(*np.meshgrid(*axes), starts).min()
        tune = functools.partial(upslope.tune, Stage, PID, search=search, progress=False)
        studies, seconds = zip(*(timed(functools.partial(tune, seed=seed)) for seed in range(flags.seeds)), strict=True)
        excess = [grid_costs(**given | study.settings, starts=starts)[0] / best - 1 for study in studies]
        costs = map(table.figure, (grid_costs(**given, starts=starts)[0], best))
        table.print_row(
            " ".join(names), *costs, f"{statistics.fmean(excess):.1%}", f"{max(excess):.1%}", f"{max(seconds):.1f}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (score, peers, memory, slow, null, rule)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"or sets: {', '.join(SETS)} (default: kept-out)")
    parser.add_argument("--seconds", type=float, default=30)
    learners = [*runs.LEARNERS, "tune"]
    parser.add_argument("--learners", nargs="+", choices=learners, default=learners, help="the peers")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    flags = parser.parse_args()
    flags.tasks = [name for word in flags.tasks or ["kept-out"] for name in SETS.get(word, [word])]
    warnings.simplefilter("ignore")  # some packages warn at every reset
    logging.getLogger("upslope").setLevel(logging.ERROR)
    parts[flags.part](flags)
