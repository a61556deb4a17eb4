"""How time and memory grow with the environments, the population and the steps."""

import json
import statistics
import subprocess
import sys

_RUN = """
import json, resource, sys, upslope
algorithm, options = json.loads(sys.argv[1])
run = upslope.train("Pendulum-v1", algorithm, no_preset=True, progress=False, eval_episodes=0, **options)
print(run.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
# What grows, and the run at a scale of k. The first two keep the number of iterations.
CASES = {
    "environments": lambda k: ("ppo", {"n_envs": 16 * k, "batch_size": 256, "steps": 3 * 256 * 16 * k}),
    "population": lambda k: ("es", {"population": 512 * k, "steps": 10 * 200 * 512 * k}),
    "steps": lambda k: ("a2c", {"steps": 30_000 * k}),
}


def _measure(case):
    done = subprocess.run([sys.executable, "-c", _RUN, json.dumps(case)], capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def growth(repeats):
    for label, case in CASES.items():
        cells = []
        for scale in (1, 10, 100):
            turns = [_measure(case(scale)) for _ in range(min(repeats, 3))]
            seconds, megabytes = map(statistics.median, zip(*turns, strict=True))
            cells.append(f"{scale}x: {seconds:.3f} s, {megabytes:.0f} MB")
        print(f"{label}: {'; '.join(cells)}", flush=True)
