"""For tests of a search."""

import json
from pathlib import Path

import upslope
from upslope.search import trial
from upslope.solver import jobs
from upslope.workers import job_pool
from upslope.workers.server import WorkerServer

# A preset that learns nothing, and a range in which most rates solve `toys.Aim`.
POOR = {"steps": 400, "no_preset": True, "learning_rate": 1e-7, "hidden": [8], "eval_episodes": 2}
POOR |= {"search": {"learning_rate": "3e-3:3e-2"}}


def flags(options):
    words = []
    for name, value in options.items():
        parts = (
            [f"{k}={v}" for k, v in value.items()] if name == "search" else value if type(value) is list else [value]
        )
        words += ["--" + name.replace("_", "-"), *(str(part) for part in parts if part is not True)]
    return words


def tune(env, algorithm="a2c", **options):
    return upslope.tune(env, algorithm, **{"progress": False, "workers": 1, "trials": 3, **options})


def solve(env, **options):
    return upslope.solve(env, **{"progress": False, "workers": 1, "env_backend": "gymnasium", **options})


def journal(folder):
    """Its runs, read without Optuna."""
    lines = Path(folder, "search.jsonl").read_text().split("\n")[:-1]
    return [entry["user_attrs"]["run"] for entry in map(json.loads, lines) if "user_attrs" in entry]


def in_this_process(monkeypatch):
    """A worker without the second that a process takes to start."""

    class Connection:
        def __init__(self, replacement):
            trial._compiled.clear()
            jobs._kept.clear()

        def call(self, request, timeout):
            return WorkerServer().handle(request)

        def close(self):
            trial._open.close()
            jobs._open.close()

    monkeypatch.setattr(job_pool, "ProcessConnection", Connection)
