"""`upslope eval`."""

from __future__ import annotations

import dataclasses
import statistics
from typing import Any

from upslope.cli.outcome import Outcome
from upslope.console import log_to_stderr
from upslope.evaluation import stats
from upslope.evaluation.evaluate import evaluate
from upslope.evaluation.requirements import explained, shown
from upslope.evaluation.scoring import Comparison, Evaluation
from upslope.formatting import aligned, format_number
from upslope.settings.requirements import parse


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
        return "\n".join(lines + [f"  {row}" for row in _table({"": result})[3:]])
    verdicts = [stats.of_pairs(result.name, name, result.minus(other)) for name, other in result.against.items()]
    return "\n".join([*_table({result.name: result, **result.against}), "", *verdicts])


def _table(results: dict[str, Evaluation]) -> list[str]:
    each = results.values()
    rows = {
        "": list(results),
        "mean return": [format_number(result.mean_return) for result in each],
        "95% interval": [" to ".join(map(format_number, result.interval or ())) or "-" for result in each],
        "worst episode": [format_number(min(result.returns)) for result in each],
        "mean length": [format_number(statistics.fmean(result.lengths)) for result in each],
    }
    if any(result.action_travel is not None for result in each):
        rows["action travel"] = ["-" if one.action_travel is None else format_number(one.action_travel) for one in each]
    for tested in zip(*(result.requirements for result in each), strict=True) if len(results) > 1 else ():
        requirement = parse(tested[0].text)
        rows[requirement.text] = [f"{one.verdict} ({shown(requirement, one.value)})" for one in tested]
    for name in dict.fromkeys(name for result in each for name in result.info):
        label = f"info/{name if name.isprintable() else ascii(name)}"
        rows[label] = [format_number(result.info[name]) if name in result.info else "-" for result in each]
    return aligned([[label, *cells] for label, cells in rows.items()])
