"""What training with variation and delay gains, and costs: `python -m benchmarks.robustness PART`.

corners  five seeds, at each end of the parameter with each end of the delay, against a rule tuned on the same ranges
speed    PPO's steps a second on a compiled class with variation, noise and delay, as a share of those with none
"""

import argparse
import itertools
import statistics

import upslope
from benchmarks.constraints.parts import side_by_side
from benchmarks.quality import table
from benchmarks.robustness.plants import PLANTS

EPISODES = 100


def conditions(plant):
    return {"vary": {plant.parameter: plant.ends}, "delay": plant.delay}


def in_corners(plant, controller, rule):
    """Its mean return in each, and whether it is shown to be ahead of the rule there."""
    results = []
    for value, delay in itertools.product(plant.ends, plant.delay):
        corner = {"vary": {plant.parameter: value}, "delay": delay}
        result = upslope.evaluate(controller, plant.make, EPISODES, 1, against={"rule": rule}, **corner)
        lead = result.minus(result.against["rule"])
        results.append((result.mean_return, (lead.interval or [0])[0] > 0))
    return results


def trained(name, robust, seed, rule):
    plant = PLANTS[name]
    options = conditions(plant) if robust else {}
    run = upslope.train(plant.make, steps=plant.steps, seed=seed, eval_episodes=0, progress=False, **options)
    return in_corners(plant, run.policy, rule)


def corners(flags):
    head = "plant", "corner", "tuned rule", "trained on the ranges", "worst seed", "ahead", "nominal policy", "ahead"
    table.print_head(head, names=2)
    for name in flags.plants:
        plant = PLANTS[name]
        rule = upslope.tune(plant.make, plant.rule, search=plant.search, progress=False, **conditions(plant)).policy
        runs = side_by_side(trained, [(name, robust, seed, rule) for robust in (True, False) for seed in flags.seeds])
        robust, nominal = (
            list(zip(*side, strict=True)) for side in (runs[: len(flags.seeds)], runs[len(flags.seeds) :])
        )
        cases = itertools.product(plant.ends, plant.delay)
        for (value, delay), (theirs, _), *sides in zip(
            cases, in_corners(plant, rule, rule), robust, nominal, strict=True
        ):
            (ours, ahead), (plain, plain_ahead) = (zip(*side, strict=True) for side in sides)
            table.print_row(
                name,
                f"{value:g}, delay {delay}",
                *map(table.figure, (theirs, statistics.median(ours), min(ours))),
                f"{sum(ahead)} of {len(ahead)}",
                table.figure(statistics.median(plain)),
                f"{sum(plain_ahead)} of {len(plain_ahead)}",
            )


def speed(flags):
    table.print_head(("plant", "steps a second", "with all three", "and the preset's memory"), names=1)
    for name in ("stage", "heater"):
        plant, no_memory = PLANTS[name], {"frame_stack": 1, "observe_action": False}
        disturbed = conditions(plant) | {"sensor_noise": 0.01}
        kinds, rates = ({}, disturbed | no_memory, disturbed), ([], [], [])
        for seed, (options, kept) in itertools.product(flags.seeds, zip(kinds, rates, strict=True)):
            run = upslope.train(
                plant.make, steps=1e6, seed=seed, env_backend="native", eval_episodes=0, progress=False, **options
            )
            kept.append(run.steps / run.seconds)
        plain, *others = map(statistics.median, rates)
        table.print_row(name, f"{plain:,.0f}", *(f"{rate / plain:.2f}" for rate in others))


def main():
    parts = {part.__name__: part for part in (corners, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(100, 105)), help="none was tuned on")
    flags = parser.parse_args()
    parts[flags.part](flags)
