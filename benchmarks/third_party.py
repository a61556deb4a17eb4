"""Other people's classes, unmodified: `python -m benchmarks.third_party [ID ...]`.

The packages are in requirements-third-party.txt. The classes were listed before any was read or compiled. Of each
package they are the first three registered ids that come from different source files, and that reset and step under
Gymnasium's API. The held-out ones are the fourth such id, where there is one, and the first of two more packages.
MO-Gymnasium's rewards are vectors, so its own `LinearReward` wraps its classes.

A rate is the steps trained over the wall-clock time of the whole `train` call, with translating and every comparison.
"""

import argparse
import functools
import importlib
import logging
import statistics
import time
import warnings
from pathlib import Path

import gymnasium

import upslope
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
SETTINGS = {
    "ES": upslope.ES(population=64, hidden=(32,)),
    "PPO": upslope.PPO(n_envs=128, n_steps=32, batch_size=1024, n_epochs=2, hidden=(32, 32)),
}
STEPS = 10**10  # more than any run here has time for


def make(package, name):
    importlib.import_module(package)
    if package != "mo_gymnasium":
        return gymnasium.make(name)
    env = gymnasium.make(name, disable_env_checker=True)
    return importlib.import_module("mo_gymnasium.wrappers").LinearReward(env)


def refusal(env):
    """Why a class does not compile and agree with Python in random play. None if it does."""
    try:
        Task(env, EnvOptions(), backend="native").close()
    except (UsageError, RunError) as error:
        if not hasattr(error, "place"):
            return " ".join(str(error).split())
        return f"{error.reason} ({Path(error.place.file).name}, line {error.place.line})"
    return None


def train(env, settings, backend, seconds):
    """The run, and its rate."""
    began = time.perf_counter()
    options = {"max_seconds": seconds, "eval_every": STEPS, "eval_episodes": 2, "progress": False}
    run = upslope.train(env, settings, no_preset=True, steps=STEPS, env_backend=backend, **options)
    return run, run.steps / (time.perf_counter() - began)


def measure(env, seconds):
    """The cells of a row, and each algorithm's ratio."""
    cells, ratios = [], []
    for settings, share in zip(SETTINGS.values(), (1, 0.5), strict=True):
        python = train(env, settings, "gymnasium", seconds * share / 4)[1]
        compiled = train(env, settings, "native", seconds * share)[1]
        ratios.append(compiled / python)
        cells += [f"{python / 1e3:,.1f}k, {compiled / 1e3:,.0f}k", f"{compiled / python:.1f}"]
    chosen = train(env, SETTINGS["PPO"], "auto", 0.001)[0].env_backend
    return [*cells, "compiled" if chosen == "native" else "Python"], ratios


def main():
    parser = argparse.ArgumentParser(description="Run from the repository's root, while nothing else runs.")
    parser.add_argument("names", nargs="*", help="ids or packages (default: all)")
    parser.add_argument("--held-out", action="store_true", help="the classes that the compiler was not improved on")
    parser.add_argument("--compile-only", action="store_true", help="time nothing")
    parser.add_argument("--seconds", type=float, default=5, help="of compiled ES; PPO gets half, and Python a quarter")
    flags = parser.parse_args()
    logging.getLogger("upslope").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    listed = [(one, name) for one, names in (HELD_OUT if flags.held_out else CLASSES).items() for name in names.split()]
    if unknown := set(flags.names).difference(*listed):
        parser.error(f"there is no class {', '.join(unknown)}")
    listed = [entry for entry in listed if not flags.names or set(entry) & set(flags.names)]

    titles = ["class", "compiles"]
    if not flags.compile_only:
        titles += ["ES: Python, compiled", "ratio", "PPO: Python, compiled", "ratio", "auto"]
        measure(lambda: gymnasium.make("CartPole-v1"), 0.01)  # the engine's own kernels compile once
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    count, ratios = 0, []
    for package, name in listed:
        env, cells = functools.partial(make, package, name), []
        reason = refusal(env)
        if not (reason or flags.compile_only):
            try:
                cells, own = measure(env, flags.seconds)
                ratios.append(own)
            except (UsageError, RunError) as error:
                reason = f"in training, {' '.join(str(error).split())}"
        count += not reason
        print(f"| {' | '.join([name, f'no: {reason}' if reason else 'yes', *cells])} |", flush=True)
    print(f"\n{count} of {len(listed)} compile and agree with Python.")
    for algorithm, own in zip(SETTINGS, zip(*ratios, strict=True), strict=False):
        print(f"{algorithm}: of those, the median ratio is {statistics.median(own):.1f} and the least {min(own):.1f}.")


if __name__ == "__main__":
    main()
