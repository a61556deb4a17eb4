"""`upslope solve`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from upslope import cli
from upslope.cli.evaluate import as_data
from upslope.cli.new_folder import RUNS, new_folder
from upslope.cli.outcome import Outcome, code_for, suggest, ways_to_look
from upslope.quoting import quote_path
from upslope.solver.budget import now
from upslope.solver.problem import Problem
from upslope.solver.results import Solution
from upslope.solver.run import execute, unfinished
from upslope.storage.run_folder import JOURNAL


def run(env: str, **flags: Any) -> Outcome:
    began, problem = now() - (time.monotonic() - cli.began), Problem(env, flags)
    solution, require = _solve(env, problem, began), problem.options.require
    out = quote_path(str(solution.out))
    if solution.policy:
        suggest(
            f"report {out}",
            ways_to_look(out, require, solution.evaluation),
            f"stress {out}" + (f" --against {quote_path(rule.name)}" if (rule := problem.rule) else ""),
            *[f"export {out} policy.onnx"] * solution.improved,
        )
    data = solution.summary() | {"evaluation": solution.evaluation and as_data(solution.evaluation)}
    return Outcome(data, code=code_for(solution.stop_reason, solution.evaluation, bool(require)))


def _solve(env: str, problem: Problem, began: float) -> Solution:
    """With no --out, the same command must still find the race that it left unfinished."""
    if problem.options.out is not None:
        return execute(problem, Path(problem.options.out), True, began)
    if found := unfinished(problem, [path.parent for path in sorted(RUNS.glob(f"solve-*/{JOURNAL}"))]):
        return execute(problem, found, True, began)
    with new_folder("solve", env) as out:
        return execute(problem, out, True, began)
