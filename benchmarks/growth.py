"""How time and memory grow with the work."""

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


_CALL = """
import resource, time, upslope
from benchmarks.entities.tasks import Tardiness
from examples.water_heater import Tank, thermostat
quiet = {{"progress": False, "env_backend": "native"}}
def call(k):
    return {call}
began = time.perf_counter()
call({k})
seconds = time.perf_counter() - began
peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(seconds, max(peaks) / 1024)
"""
# Whole calls, at a scale of k.
CALLS = {
    "solve's steps": "upslope.solve(Tank, steps=2_000_000 * k, against=thermostat, **quiet)",
    "steps under a requirement": "upslope.train(Tank, steps=50_000 * k, require='action_travel <= 20', **quiet)",
    "entities' rows": "upslope.train(Tardiness, steps=10_000, entities=True, env_kwargs={'jobs': 20 * k}, **quiet)",
    "stress's episodes": "upslope.stress(thermostat, Tank, 50 * k)",
}


def _measure(*words):
    done = subprocess.run([sys.executable, "-c", *words], capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def growth(repeats):
    for label, case in CASES.items():
        cells = []
        for scale in (1, 10, 100):
            turns = [_measure(_RUN, json.dumps(case(scale))) for _ in range(min(repeats, 3))]
            seconds, megabytes = map(statistics.median, zip(*turns, strict=True))
            cells.append(f"{scale}x: {seconds:.3f} s, {megabytes:.0f} MB")
        print(f"{label}: {'; '.join(cells)}", flush=True)
    for label, call in CALLS.items():
        results = {k: _measure(_CALL.format(call=call, k=k)) for k in (1, 10, 1, 10)}  # the first two may compile
        print(f"{label}:", "; ".join(f"{k}x: {s:.2f} s, {mb:.0f} MB" for k, (s, mb) in results.items()), flush=True)
