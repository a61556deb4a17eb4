"""Classes compiled as they are, against the same classes in Python: `python -m benchmarks.compiled [NAME ...]`.

A rate is the steps trained over the wall-clock time of the whole `train` call. For the compiled form that takes in
translating, loading from the cache and every comparison. Both end with ten episodes of evaluation in Python.
"""

import argparse
import contextlib
import logging
import statistics
import time
from pathlib import Path
from unittest import mock

import gymnasium

import upslope
from benchmarks.problems import TUNING
from upslope.compiler import codegen
from upslope.envs.task import Task
from upslope.settings.options import EnvOptions

EXAMPLES = Path(__file__).parents[1] / "examples"
ENVS = {name: problem.env for name, problem in TUNING.items()} | {
    "Inventory": f"{EXAMPLES}/inventory.py:Inventory",
    "Battery": f"{EXAMPLES}/battery.py:Battery",
    "Reactor": f"{EXAMPLES}/hot_reactor.py:Reactor",
    "CartPole": lambda: gymnasium.make("CartPole-v1"),  # a factory gets no built-in twin
}
SETTINGS = {
    "ES": upslope.ES(population=128, hidden=(32,)),
    "PPO": upslope.PPO(n_envs=128, n_steps=32, batch_size=1024, n_epochs=2, hidden=(32, 32)),
}


def rate(env, settings, backend, seconds):
    began = time.perf_counter()
    options = {"max_seconds": seconds, "eval_every": 10**12, "eval_episodes": 10, "progress": False}
    run = upslope.train(env, settings, no_preset=True, steps=10**12, env_backend=backend, **options)
    return run.steps / (time.perf_counter() - began)


def compile_seconds(env, cached):
    """From the class to environments that are ready, with the comparison in random play."""
    with contextlib.nullcontext() if cached else mock.patch.object(codegen, "_load", return_value=None):
        began = time.perf_counter()
        Task(env, EnvOptions(), backend="native").open(1)
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description="Run from the repository's root, while nothing else runs.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(ENVS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=4, help="of compiled training; Python gets a third of it")
    flags = parser.parse_args()
    logging.getLogger("upslope").setLevel(logging.ERROR)
    for settings in SETTINGS.values():  # the engine's own kernels compile once, whatever the environment
        for backend in ("native", "gymnasium"):
            rate(ENVS["CartPole"], settings, backend, 0.01)

    print("| class | compile | from the cache | ES: Python, compiled | ratio | PPO: Python, compiled | ratio |")
    print("|---" * 7 + "|")
    ratios = {name: [] for name in SETTINGS}
    for name in flags.names or ENVS:
        cells = [name, *(f"{compile_seconds(ENVS[name], cached):.2f} s" for cached in (False, True))]
        for algorithm, settings in SETTINGS.items():
            python = rate(ENVS[name], settings, "gymnasium", flags.seconds / 3)
            compiled = rate(ENVS[name], settings, "native", flags.seconds)
            ratios[algorithm].append(compiled / python)
            cells += [f"{python / 1e3:,.1f}k, {compiled / 1e3:,.0f}k", f"{compiled / python:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print("| median | | | | {:.1f} | | {:.1f} |".format(*map(statistics.median, ratios.values())))


if __name__ == "__main__":
    main()
