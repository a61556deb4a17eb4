"""What a command gives back, and what it suggests next."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from upslope.quoting import quote, quote_json, quote_path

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


def env_flags(env_kwargs: Any, wrappers: Sequence[str] | None, limit: int | None) -> str:
    """What a suggested command needs to make the same environment."""
    flags = f" --env-kwargs {quote_json(env_kwargs)}" if env_kwargs else ""
    flags += f" --wrapper {' '.join(map(quote, wrappers))}" if wrappers else ""
    return flags + (f" --max-episode-steps {limit}" if limit else "")


def conclude(run: Run) -> Outcome:
    out = quote_path(str(run.out))
    commands = [f"eval {out}", f"report {out}"]
    # A diagnosis is a reason to look before shipping, but for one that says the best policy took the last one's place.
    if len(run.diagnosis) <= (run.policy is not run.last_policy):
        commands.append(f"export {out} policy.onnx")
    if run.stop_reason in ("interrupted", "terminated", "max_seconds"):
        commands.append(f"resume {out}")
    suggest(*commands)
    from upslope.cli.evaluate import as_data  # which imports this module

    against = as_data(run.evaluation).get("against") if run.evaluation else None
    return Outcome(run.summary() | ({"against": against} if against else {}), code=exit_code(run))
