"""`upslope solve`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from upslope import cli
from upslope.cli.evaluate import as_data
from upslope.cli.new_folder import RUNS, new_folder
from upslope.cli.outcome import EXIT_CODES, Outcome, suggest
from upslope.quoting import quote_path
from upslope.solver.budget import now
from upslope.solver.problem import Problem
from upslope.solver.results import Solution
from upslope.solver.run import execute, unfinished
from upslope.storage.run_folder import JOURNAL


def run(env: str, **flags: Any) -> Outcome:
    solution = _solve(env, flags, now() - (time.monotonic() - cli.began))
    out = quote_path(str(solution.out))
    if solution.policy:
        suggest(f"report {out}", f"eval {out}", *[f"export {out} policy.onnx"] * solution.improved)
    data = solution.summary() | {"evaluation": solution.evaluation and as_data(solution.evaluation)}
    return Outcome(data, code=EXIT_CODES.get(solution.stop_reason, 0))


def _solve(env: str, flags: dict[str, Any], began: float) -> Solution:
    """With no --out, the same command must still find the race that it left unfinished."""
    problem = Problem(env, flags)
    if problem.options.out is not None:
        return execute(problem, Path(problem.options.out), True, began)
    if found := unfinished(problem, [path.parent for path in sorted(RUNS.glob(f"solve-*/{JOURNAL}"))]):
        return execute(problem, found, True, began)
    with new_folder("solve", env) as out:
        return execute(problem, out, True, began)
