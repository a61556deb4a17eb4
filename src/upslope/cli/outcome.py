"""What a command gives back, and what it suggests next."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from upslope.quoting import quote, quote_json, quote_path

if TYPE_CHECKING:
    from upslope.evaluation.scoring import Evaluation
    from upslope.training.run import Run


EXIT_CODES = {"diverged": 1, "interrupted": 130, "terminated": 143}
_WORTH_SUGGESTING = 1_000_000  # episodes


class Outcome(NamedTuple):
    data: dict[str, Any]  # printed with --json
    text: str = ""  # printed without
    code: int = 0


def exit_code(run: Run) -> int:
    return code_for(run.stop_reason, run.evaluation, bool(run.require) and run.evaluates)


def code_for(stop_reason: str | None, evaluation: Evaluation | None, required: bool) -> int:
    """1 too if there are requirements, and they are not all shown to be met."""
    return EXIT_CODES.get(stop_reason or "", int(required and not (evaluation and evaluation.certified)))


def require_flags(texts: Sequence[str] | None) -> str:
    return f" --require {' '.join(map(quote, texts))}" if texts else ""


def ways_to_look(out: str, texts: Sequence[str] | None, evaluation: Evaluation | None) -> str:
    """The `eval` command for a folder's policy. Where its requirements are not met, it settles or shows them."""
    results = evaluation.requirements if evaluation else []
    command = f"eval {out}{require_flags(texts)}"
    if evaluation and evaluation.broken:
        return f"{command} --record worst.html"
    needed = max((each.needed or 0 for each in results), default=0)
    return command + f" --episodes {needed}" * (0 < needed <= _WORTH_SUGGESTING)


def suggest(*commands: str) -> None:
    print("Next:", *(f"  upslope {command}" for command in commands), sep="\n", file=sys.stderr)


def env_flags(env_kwargs: Any, wrappers: Sequence[str] | None, limit: int | None) -> str:
    """What a suggested command needs to make the same environment."""
    flags = f" --env-kwargs {quote_json(env_kwargs)}" if env_kwargs else ""
    flags += f" --wrapper {' '.join(map(quote, wrappers))}" if wrappers else ""
    return flags + (f" --max-episode-steps {limit}" if limit else "")


def conclude(run: Run) -> Outcome:
    out = quote_path(str(run.out))
    commands = [ways_to_look(out, run.require, run.evaluation), f"report {out}"]
    # A diagnosis is a reason to look before shipping, but for one that says the best policy took the last one's place.
    if len(run.diagnosis) <= (run.policy is not run.last_policy and not run.require) and exit_code(run) != 1:
        commands += [f"stress {out}", f"export {out} policy.onnx"]
    if run.stop_reason in ("interrupted", "terminated", "max_seconds"):
        commands.append(f"resume {out}")
    suggest(*commands)
    from upslope.cli.evaluate import as_data  # which imports this module

    against = as_data(run.evaluation).get("against") if run.evaluation else None
    return Outcome(run.summary() | ({"against": against} if against else {}), code=exit_code(run))
