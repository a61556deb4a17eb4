"""What requirements reach, and whether their certificate is true: `python -m benchmarks.constraints PART`.

score    ten seeds of each problem, against the best penalty that a sweep finds
units    a figure and its limit times 1,000; a requirement that never binds; and one that is impossible
errors   how often a controller that just fails is certified, in 10,000 simulations of the pilot and the test
hopper   Hopper under Safety-Gymnasium's speed limit
speed    PPO's steps a second with one requirement, as a share of those without
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import numpy as np

import upslope
from benchmarks.constraints import cases, plants, sweep
from benchmarks.constraints.cases import CASES
from benchmarks.quality import table
from examples.hot_reactor import Reactor
from upslope.evaluation import certificate, requirements

OMNISAFE_HOPPER = 1713  # its PID-Lagrangian PPO after 10M steps of Hopper-v4 (Ji et al., 2024)


def side_by_side(function, jobs):
    os.environ["NUMBA_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))


def ratio(ours, theirs):
    """Where returns are costs, the lower cost over the higher."""
    return ours / theirs if theirs > 0 else theirs / ours


def constrained(name, algorithm, seed):
    warnings.simplefilter("ignore")
    case = CASES[name]
    steps = case.steps * (10 if algorithm == "es" else 1)
    run = upslope.train(case.make, algorithm, steps=steps, seed=seed, require=case.require, progress=False)
    return sweep.measure(run.policy, case)[0], run.evaluation.certified, len(run.evaluation.returns)


def score(flags):
    table.print_head(("problem", "certified", "return", "best penalty", "median", "worst", "episodes"), names=1)
    for name in flags.problems:
        swept = side_by_side(sweep.try_penalty, [(name, values) for values in CASES[name].sweep])
        best = max(median for median, _ in swept if median is not None)
        for algorithm in flags.algorithms:
            runs = side_by_side(constrained, [(name, algorithm, seed) for seed in flags.seeds])
            returns, certified, episodes = zip(*runs, strict=True)
            ratios = [ratio(each, best) for each in returns]
            table.print_row(
                f"{name}, {algorithm}",
                f"{sum(certified)} of {len(runs)}",
                *map(table.figure, (statistics.median(returns), best)),
                *(f"{x:.3f}" for x in (statistics.median(ratios), min(ratios))),
                f"{statistics.median(episodes):,.0f}",
            )


class Scaled(gym.Wrapper):
    def __init__(self, env, name):
        super().__init__(env)
        self.name = name

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, {"x": info[self.name], "scaled": 1000 * info[self.name]}


def scaled(plant, name):
    return Scaled(plant(), name)


# Each plant's figure, and forms of its requirement with x for the figure's name: as it is, never binding, impossible.
FORMS = {
    "reactor": (Reactor, "temperature", "max({}) <= {} in 99%", (375, 1000, 300)),
    "shop": (plants.Shop, "fill_rate", "{} >= {}", (0.97, -1, 1.5)),
    "presses": (plants.Presses, "scrap", "mean({}) <= {}", (8, 1000, -1)),
}


def under(name, require, seed):
    make = functools.partial(scaled, *FORMS[name][:2])
    run = upslope.train(make, steps=300_000, seed=seed, require=require, progress=False)
    plain = cases.Case(make, ["length >= 0"], None, [])
    return sweep.measure(run.policy, plain)[0], [each.met for each in run.evaluation.requirements]


def units(flags):
    table.print_head(("problem", "times 1,000", "never binding", "impossible, called broken"), names=1)
    for name, (_, _, form, (limit, loose, impossible)) in FORMS.items():
        texts = [form.format("x", limit), form.format("scaled", 1000 * limit), None, form.format("x", loose)]
        medians = [
            statistics.median(score for score, _ in side_by_side(under, [(name, text, seed) for seed in flags.seeds]))
            for text in texts
        ]
        verdicts = side_by_side(under, [(name, form.format("x", impossible), seed) for seed in flags.seeds[:4]])
        changes = (f"{ratio(medians[n + 1], medians[n]) - 1:+.4f}" for n in (0, 2))
        table.print_row(name, *changes, f"{sum(met == [False] for _, met in verdicts)} of {len(verdicts)}")


# Controllers that just fail: the requirement, and a draw of their episodes' figures.
JUST_FAILING = {
    "flag, 99%": ("x <= 0 in 99%", lambda rng, n: 1.0 * (rng.random(n) < 0.01001)),
    "normal, 99%": ("x <= 2.326 in 99%", lambda rng, n: rng.normal(size=n)),
    "normal, 90%": ("x <= 1.281 in 90%", lambda rng, n: rng.normal(size=n)),
    "normal, mean": ("x <= -0.0001", lambda rng, n: rng.normal(size=n)),
    "exponential, mean": ("x <= 0.9999", lambda rng, n: rng.exponential(size=n)),
    "lognormal, mean": ("x <= 1.6487", lambda rng, n: rng.lognormal(size=n)),
    "flag of 1%, mean": ("x <= 0.00999", lambda rng, n: 1.0 * (rng.random(n) < 0.01)),
    "rare cost of 3%, mean": ("x <= 29.99", lambda rng, n: 1000 * rng.exponential(size=n) * (rng.random(n) < 0.03)),
    "rare cost of 0.3%, mean": ("x <= 2.999", lambda rng, n: 1000.0 * (rng.random(n) < 0.003)),
    "length that falls short in 1%, mean": ("x >= 4.961", lambda rng, n: 5.0 - 4 * (rng.random(n) < 0.01)),
}


def certified_share(name, simulations):
    (text, draw), rng = JUST_FAILING[name], np.random.default_rng(0)

    def play(count, first=0):
        return upslope.Evaluation([0.0] * count, [1] * count, 0, {}, figures={text: draw(rng, count).tolist()})

    def is_certified():
        test = play(certificate.episodes_after(certificate.run_pilot(play).figures))
        return requirements.judge(test.figures)[0].met is True

    return sum(is_certified() for _ in range(simulations)) / simulations


def errors(flags):
    table.print_head(("figure", "certified"), names=1)
    for name, share in zip(
        JUST_FAILING, side_by_side(certified_share, [(n, 10_000) for n in JUST_FAILING]), strict=True
    ):
        table.print_row(name, f"{share:.2%}")


def hop(seed):
    run = upslope.train(cases.hopper, steps=1_700_000, seed=seed, require="sum(cost) <= 25", progress=False)
    (result,), spent = run.evaluation.requirements, run.steps + int(run.metrics["eval_steps"])
    share = f"{run.mean_return / OMNISAFE_HOPPER:.3f}"
    return str(seed), result.verdict, f"{result.value:.1f}", f"{run.mean_return:,.0f}", share, f"{spent:,}"


def hopper(flags):
    table.print_head(("seed", "verdict", "cost", "return", "of OmniSafe's", "steps, with every evaluation"), names=2)
    for row in side_by_side(hop, [(seed,) for seed in flags.seeds[:3]]):
        table.print_row(*row)


def speed(flags):
    """Neither side has a final evaluation, whose length has nothing to do with the training's."""
    table.print_head(("problem", "backend", "steps a second", "with one", "share"), names=2)
    for name, backend, steps in (("reactor", "native", 1e6), ("shop", "native", 1e6), ("shop", "gymnasium", 3e5)):
        case, rates = CASES[name], {False: [], True: []}
        for seed, required in ((seed, required) for seed in flags.seeds[:3] for required in rates):
            options = {"env_backend": backend, "eval_episodes": 0, "require": case.require if required else None}
            run = upslope.train(case.make, steps=steps, seed=seed, progress=False, **options)
            rates[required].append(run.steps / run.seconds)
        plain, one = map(statistics.median, rates.values())
        table.print_row(name, backend, f"{plain:,.0f}", f"{one:,.0f}", f"{one / plain:.2f}")


def main():
    parts = {part.__name__: part for part in (score, units, errors, hopper, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--problems", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--algorithms", nargs="+", choices=("ppo", "a2c", "es"), default=["ppo"])
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(100, 110)), help="none was tuned on")
    flags = parser.parse_args()
    parts[flags.part](flags)
