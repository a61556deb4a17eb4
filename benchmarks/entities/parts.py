"""What a network over rows achieves, and how fast: `python -m benchmarks.entities PART`.

knapsack   or-gymnasium's, as a share of the way from the best constant action to the optimum
tardiness  trained on 20 jobs, against the apparent-tardiness-cost rule on 20 and on 100
jobshop    trained on random shops, against dispatching rules on Taillard's ta01 to ta10
speed      PPO's steps a second, against the same network through `model`, and with padding

The first and the third need the environment of `make quality`.
"""

import argparse
import functools
import statistics

import upslope
from benchmarks.constraints.parts import side_by_side
from benchmarks.entities import tasks
from benchmarks.quality.sets import TASKS
from examples.job_shop import JobShop

SEEDS = range(5)
LOOK_AHEADS = (0.5, 1, 1.5, 2, 3, 4, 6, 8)


def trained(env, steps, seed, **options):
    return upslope.train(env, "ppo", steps=steps, seed=seed, progress=False, **{"entities": True} | options)


def knapsack_score(entities, seed):
    task = TASKS["knapsack"]._replace(factory=tasks.transposed_knapsack)
    run = trained(task.factory, 100_000, seed, entities=entities)
    return task.score(run.policy), run.seconds


def knapsack():
    for entities in "state", None:
        scores, seconds = zip(*side_by_side(knapsack_score, [(entities, seed) for seed in SEEDS]), strict=True)
        print(f"entities={entities}:", *(f"{x:.3f}" for x in scores), f"in {statistics.median(seconds):.0f} s each")


def tardiness_of(controller, jobs, seed=1, episodes=500):
    return upslope.evaluate(controller, functools.partial(tasks.Tardiness, jobs), episodes, seed)


def tardiness_run(seed):
    policy = trained(tasks.Tardiness, 1_000_000, seed).policy
    return {jobs: tardiness_of(policy, jobs) for jobs in (20, 100)}


def tardiness():
    runs = side_by_side(tardiness_run, [(seed,) for seed in SEEDS])
    rules = {k: functools.partial(tasks.apparent_tardiness_cost, look_ahead=k) for k in LOOK_AHEADS}
    for jobs in 20, 100:
        tuned = max(rules, key=lambda k: tardiness_of(rules[k], jobs, 2, 100).mean_return)
        for k in dict.fromkeys([2, tuned]):
            rule = tardiness_of(rules[k], jobs)
            gaps = [[-x / rule.mean_return for x in run[jobs].minus(rule).interval] for run in runs]
            shown = (f"{(low + high) / 2:+.1%} ({low:+.1%} to {high:+.1%})" for low, high in gaps)
            print(f"{jobs} jobs, look-ahead {k}: the rule costs {-rule.mean_return:,.0f}. Savings:", *shown)


def taillard_gap(controller):
    shops = (functools.partial(tasks.Taillard, number) for number in range(1, 11))
    spans = [upslope.evaluate(controller, shop, 1).info["makespan"] for shop in shops]
    return statistics.fmean(span / least - 1 for span, least in zip(spans, tasks.TAILLARD_OPTIMA, strict=True))


def jobshop_run(seed):
    run = trained(JobShop, 2_000_000, seed)
    return taillard_gap(run.policy), run.seconds


def jobshop():
    for name, rule in tasks.DISPATCHING_RULES.items():
        print(f"{name}: {taillard_gap(rule):.1%}")
    gaps, seconds = zip(*side_by_side(jobshop_run, [(seed,) for seed in SEEDS]), strict=True)
    print("ppo:", *(f"{gap:.1%}" for gap in gaps), f"in {statistics.median(seconds):.0f} s each")


def speed():
    from benchmarks.entities.peer import DeepSet

    for backend in "native", "gymnasium":
        common = {"env_backend": backend, "eval_episodes": 0}
        settings = trained(tasks.Tardiness, 100_000, 0, **common).settings
        shared = {name: getattr(settings, name) for name in ("n_envs", "n_steps", "n_epochs", "batch_size")}
        contenders = {
            "entities": {},
            "model": {"entities": None, "model": DeepSet, **shared},
            "entities, padded to 100": {"env_kwargs": {"places": 100}},
        }
        rates = {name: [] for name in contenders}
        for seed in range(3):
            for name, options in contenders.items():
                run = trained(tasks.Tardiness, 100_000, seed, **common | options)
                rates[name].append(run.metrics["steps_per_second"])
        medians = {name: statistics.median(each) for name, each in rates.items()}
        for name, rate in medians.items():
            print(f"{backend}, {name}: {rate:,.0f} steps/s, {rate / medians['model']:.1f}x")


def main():
    parts = {part.__name__: part for part in (knapsack, tardiness, jobshop, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
