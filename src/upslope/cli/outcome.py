"""What a command gives back, and what it suggests next."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from upslope.quoting import quote_path

if TYPE_CHECKING:
    from upslope.training.run import Run


EXIT_CODES = {"diverged": 1, "interrupted": 130, "terminated": 143}


class Outcome(NamedTuple):
    data: dict[str, Any]  # printed with --json
    text: str = ""  # printed without
    code: int = 0


def exit_code(run: Run) -> int:
    return EXIT_CODES.get(run.stop_reason or "", 0)


def suggest(*commands: str) -> None:
    print("Next:", *(f"  upslope {command}" for command in commands), sep="\n", file=sys.stderr)


def conclude(run: Run) -> Outcome:
    out = quote_path(str(run.out))
    commands = [f"eval {out}", f"report {out}"]
    # A diagnosis is a reason to look before shipping, but for one that says the best policy took the last one's place.
    if len(run.diagnosis) <= (run.policy is not run.last_policy):
        commands.append(f"export {out} policy.onnx")
    if run.stop_reason in ("interrupted", "terminated", "max_seconds"):
        commands.append(f"resume {out}")
    suggest(*commands)
    from upslope.cli.evaluate import as_data  # which loads Numba

    compared = as_data(run.evaluation) if run.evaluation else {}
    return Outcome(
        run.summary() | {name: compared[name] for name in compared.keys() & {"against"}}, code=exit_code(run)
    )
