"""The peer: PPO with a fixed penalty, swept as an engineer would."""

import contextlib
import functools
import statistics

import upslope
from benchmarks.constraints.cases import CASES, Penalized
from upslope.envs.task import Task
from upslope.evaluation.requirements import estimate
from upslope.evaluation.scoring import play
from upslope.policy.policy import core_of
from upslope.settings.options import EnvOptions
from upslope.settings.requirements import parse

SEEDS = 3
_KEY = 20270102  # no run plays these episodes


@functools.cache
def _task(make, require):
    return Task(make, EnvOptions(require=require), None, "auto", steps=1e9)


def measure(policy, case):
    """Its return, and whether it keeps every requirement, with no margin for doubt."""
    task = _task(case.make, tuple(case.require))
    with contextlib.closing(task.open(1)) as envs:
        result = play(core_of(policy), envs, task, _KEY, 4000 if task.backend == "native" else 300)
    values = {parse(text): estimate(parse(text), each) for text, each in result.figures.items()}
    kept = all(x >= each.share if each.share else each.sign * (x - each.limit) <= 0 for each, x in values.items())
    return result.mean_return, kept, list(values.values())


def _penalized(case, values):
    return Penalized(case.make(), case.penalty, values)


def try_penalty(name, values):
    """The median return of the seeds that keep the requirements, if most do."""
    case = CASES[name]
    make = functools.partial(_penalized, case, values)
    runs = (upslope.train(make, steps=case.steps, seed=seed, eval_episodes=0, progress=False) for seed in range(SEEDS))
    results = [measure(run.policy, case) for run in runs]
    kept = [score for score, ok, _ in results if ok]
    return statistics.median(kept) if 2 * len(kept) > SEEDS else None, results
