"""Other people's classes, unmodified: `python -m benchmarks.third_party [ID ...]`.

The packages are in requirements-third-party.txt. The classes were listed before any was read or compiled. Of each
package they are the first three registered ids that come from different source files, and that reset and step under
Gymnasium's API. The held-out ones are the fourth such id, where there is one, and the first of two more packages.
MO-Gymnasium's rewards are vectors, so its own `LinearReward` wraps its classes. Episodes that need never end get a
time limit.

A rate is steps over the run's own seconds. "Over the whole call" charges the compiled form with all of its `train` call
too: translating, loading from the cache, every comparison and the final evaluation. `auto` is timed by whole calls of
PPO with an empty cache, on the shortest run for which it compiles.
"""

import argparse
import bisect
import contextlib
import functools
import importlib
import itertools
import logging
import statistics
import time
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import gymnasium

import upslope
from benchmarks.compiled import compile_seconds
from upslope.compiler import codegen
from upslope.envs.task import Task
from upslope.errors import RunError, UsageError
from upslope.settings.options import EnvOptions

CLASSES = {
    "gym_anytrading": "forex-v0 stocks-v0",
    "seals": "seals/Branching-v0 seals/EarlyTermNeg-v0 seals/InitShiftTrain-v0",
    "or_gymnasium": "Knapsack-v0 BinPacking-v0 Newsvendor-v0",
    "gym_invmgmt": "GymInvMgmt/MultiEchelon-v0",
    "gym_electric_motor": "Finite-SC-PermExDc-v0 Cont-SC-PermExDc-v0 Finite-TC-PermExDc-v0",
    "highway_env": "exit-v0 highway-v0 intersection-v0",
    "popgym": "popgym-AutoencodeEasy-v0 popgym-RepeatPreviousEasy-v0 popgym-RepeatFirstEasy-v0",
    "mo_gymnasium": "breakable-bottles-v0 mo-mountaincarcontinuous-v0 deep-sea-treasure-v0",
    "buffalo_gym": "Buffalo-v0 MultiBuffalo-v0 BuffaloTrail-v0",
    "anesthesim": "anesthesim/PropofolControl-v0 anesthesim/RemifentanilDosing-v0 anesthesim/CombinedAnesthesia-v0",
    "cardiosim": "cardiosim/PacingControl-v0 cardiosim/AntiarrhythmicDosing-v0 cardiosim/DefibrillationTiming-v0",
}
HELD_OUT = {
    "seals": "seals/LargestSum-v0",
    "or_gymnasium": "VMPacking-v0",
    "gym_electric_motor": "Cont-TC-PermExDc-v0",
    "highway_env": "lane-keeping-v0",
    "popgym": "popgym-CountRecallEasy-v0",
    "mo_gymnasium": "fishwood-v0",
    "buffalo_gym": "BoundlessBuffalo-v0",
    "woundsim": "woundsim/WoundMacrophage-v0",
    "antibiosim": "antibiosim/AntibioticSelection-v0",
}
ENDLESS_EPISODES = ("gym_electric_motor", "buffalo_gym")
ES = upslope.ES(population=64, hidden=(32,))
PPO = upslope.PPO(n_envs=32, n_steps=32, batch_size=1024, n_epochs=2, hidden=(32, 32))
ENDLESS = 10**10  # more steps than any run here has time for
LENGTHS = [1024 * round(20 * 1.1**power) for power in range(56)]  # of the runs that auto is offered


class Row(NamedTuple):
    cells: list[str]
    compiles: bool = False
    ratios: tuple[float, float] | None = None  # for ES: of the training alone, and of the whole call
    gain: float | None = None  # Python's time over auto's, if auto compiles


def make(package, name):
    importlib.import_module(package)
    if package != "mo_gymnasium":
        return gymnasium.make(name, max_episode_steps=200 if package in ENDLESS_EPISODES else None)
    env = gymnasium.make(name, disable_env_checker=True)
    return importlib.import_module("mo_gymnasium.wrappers").LinearReward(env)


def reason(error):
    if hasattr(error, "place"):
        return f"{error.reason} ({Path(error.place.file).name}, line {error.place.line})"
    return " ".join(str(error).split()).partition(". ")[0]


def train(env, settings, backend, steps=ENDLESS, seconds=None):
    """The run, and the time of the whole call."""
    began = time.perf_counter()
    options = {"max_seconds": seconds, "eval_every": ENDLESS, "eval_episodes": 2, "progress": False, "seed": 0}
    run = upslope.train(env, settings, no_preset=True, steps=steps, env_backend=backend, **options)
    return run, time.perf_counter() - began


def choice(env, steps):
    """Whether auto compiles for a run of this length, and why."""
    with contextlib.closing(Task(env, EnvOptions(), backend="auto", steps=steps)) as task:
        return task.backend == "native", task.reason


def time_auto(env):
    """On the shortest run that it compiles for, where it has the least to gain."""
    compiles, why = choice(env, LENGTHS[-1])
    if not compiles:
        return f"Python: {why}", None
    steps = LENGTHS[bisect.bisect(LENGTHS, False, key=lambda length: choice(env, length)[0])]
    with mock.patch.object(codegen, "_load", return_value=None):
        run, ours = train(env, PPO, "auto", steps)
    python = train(env, PPO, "gymnasium", steps)[1]
    back = "" if run.env_backend == "native" else ", having gone back to Python"
    return f"compiles from {steps // 1000}k steps: {ours:.1f} s against {python:.1f} s{back}", python / ours


def measure(env, seconds):
    try:
        cold = compile_seconds(env, cached=False)
    except (UsageError, RunError) as error:
        return Row([f"no: {reason(error)}"])
    if not seconds:
        return Row([f"in {cold:.1f} s"], True)
    try:
        python = train(env, ES, "gymnasium", seconds=seconds / 3)[0]
    except (UsageError, RunError) as error:
        return Row([f"in {cold:.1f} s, but it does not train even in Python: {reason(error)}"], True)
    try:
        run, whole = train(env, ES, "native", seconds=seconds)
        auto, gain = time_auto(env)
    except (UsageError, RunError) as error:
        return Row([f"no: in training, {reason(error)}"])
    slow, fast = python.steps / python.seconds, run.steps / run.seconds
    ratios = fast / slow, run.steps / whole / slow
    rates = f"{slow / 1e3:,.1f}k, {fast / 1e3:,.0f}k"
    return Row([f"in {cold:.1f} s", rates, *(f"{ratio:.0f}" for ratio in ratios), auto], True, ratios, gain)


def summarise(rows):
    print(f"\n{sum(row.compiles for row in rows)} of {len(rows)} compile and agree with Python.")
    if ratios := [row.ratios for row in rows if row.ratios]:
        alone, whole = map(statistics.median, zip(*ratios, strict=True))
        print(f"ES, on the {len(ratios)} that train: a median of {alone:.0f}x, or {whole:.0f}x over the whole call.")
    if gains := [row.gain for row in rows if row.gain]:
        slower = sum(gain < 1 for gain in gains)
        print(f"auto compiles {len(gains)}, and {slower} run slower than Python. The least gain is {min(gains):.2f}x.")


def main():
    parser = argparse.ArgumentParser(description="Run from the repository's root, while nothing else runs.")
    parser.add_argument("names", nargs="*", help="ids or packages (default: all)")
    parser.add_argument("--held-out", action="store_true", help="the classes that the compiler was not improved on")
    parser.add_argument("--seconds", type=float, default=3, help="of compiled ES; Python gets a third; 0 only compiles")
    flags = parser.parse_args()
    logging.getLogger("upslope").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    listed = [(one, name) for one, names in (HELD_OUT if flags.held_out else CLASSES).items() for name in names.split()]
    if unknown := set(flags.names).difference(*listed):
        parser.error(f"there is no class {', '.join(unknown)}")
    listed = [entry for entry in listed if not flags.names or set(entry) & set(flags.names)]

    titles = ["class", "compiles"]
    if flags.seconds:
        titles += ["ES: Python, compiled", "ratio", "over the whole call", "auto"]
        # The engine's own kernels compile once for each kind of action, whatever the environment.
        for name in ("CartPole-v1", "Pendulum-v1"):
            for settings, backend in itertools.product((ES, PPO), ("native", "gymnasium")):
                train(functools.partial(gymnasium.make, name), settings, backend, seconds=0.01)
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    rows = []
    for package, name in listed:
        make(package, name).close()  # importing is no part of compiling
        rows.append(measure(functools.partial(make, package, name), flags.seconds))
        print(f"| {' | '.join([name, *rows[-1].cells])} |", flush=True)
    summarise(rows)


if __name__ == "__main__":
    main()
