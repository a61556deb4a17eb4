"""`upslope eval`."""

from __future__ import annotations

import dataclasses
from typing import Any

from upslope.cli.outcome import Outcome
from upslope.console import log_to_stderr
from upslope.evaluation import stats, tables
from upslope.evaluation.evaluate import evaluate
from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Comparison, Evaluation
from upslope.formatting import aligned


def run(policy: str, **flags: Any) -> Outcome:
    with log_to_stderr():
        result = evaluate(policy, **flags)
    lines = [as_text(result), *map(explained, result.requirements)]
    lines += [f"Filmed the first episode in {flags['video']}"] if "video" in flags else []
    lines += [f"Recorded in {flags['record']}"] if "record" in flags else []
    return Outcome(as_data(result), "\n".join(lines), int(result.certified is False))


def as_data(result: Evaluation) -> dict[str, Any]:
    names = ("mean_return", "interval", "std_return", "success_rate")
    data = {name: getattr(result, name) for name in (*names, *(each.name for each in dataclasses.fields(Evaluation)))}
    data["requirements"] = [each._asdict() for each in result.requirements]
    if isinstance(result, Comparison):
        data["against"] = [
            {"name": name, **as_data(other), "difference": result.minus(other)._asdict()}
            for name, other in result.against.items()
        ]
    return data


def as_text(result: Evaluation) -> str:
    if not isinstance(result, Comparison):
        lines = [f"Mean return {stats.of_episodes(result.returns)}"]
        lines += [] if result.success_rate is None else [f"Success rate {result.success_rate:.1%}"]
        return "\n".join(lines + [f"  {row}" for row in aligned(tables.side_by_side({"": result}))[3:]])
    table = aligned(tables.side_by_side({result.name: result, **result.against}))
    return "\n".join([*table, "", *tables.verdicts(result)])
