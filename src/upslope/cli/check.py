"""`upslope check`."""

from __future__ import annotations

import statistics
import textwrap
from typing import Any

from upslope.cli.outcome import Outcome
from upslope.cli.quoting import quote, quote_json
from upslope.envs.checks.env_checker import Report, check
from upslope.formatting import format_number
from upslope.jit import threads
from upslope.settings.fields import integer, optional, read_as
from upslope.settings.options import EnvOptions

_SLOW_STEP_SECONDS = 1e-3  # past which the environment is nearly all of a run's time
_WIDTH = 100


def run(env: str, max_episode_steps: str | None = None, **flags: Any) -> Outcome:
    options, limit = EnvOptions(**flags), read_as("max_episode_steps", optional(integer(1)), max_episode_steps)
    found = check(env, options, limit)
    shown = env, found, train_command(env, options, limit, found)
    return Outcome(as_data(*shown), as_text(*shown), 1 if found.findings else 0)


def train_command(env: str, options: EnvOptions, limit: int | None, report: Report) -> str:
    words = ["upslope train ppo", quote(env)]
    words += ["--env-kwargs", quote_json(options.env_kwargs)] if options.env_kwargs else []
    words += ["--wrapper", *map(quote, options.wrapper)] if options.wrapper else []
    words += [f"--max-episode-steps {limit}"] if limit else []
    if report.backend == "gymnasium" and not report.fixed_count:
        if report.separate is False:
            words.append("--n-envs 4 --workers 4")
        elif (report.step_seconds or 0) > _SLOW_STEP_SECONDS and threads.count() > 1:
            words.append(f"--workers {min(threads.count(), 8)}")
    return " ".join(words)


def as_data(env: str, report: Report, command: str) -> dict[str, Any]:
    shown = ("observation_space", "action_space", "repeats", "alike", "separate", "steps", "step_seconds", "time_limit")
    return {
        "env": env,
        "findings": [{"kind": finding.kind, "message": finding.message} for finding in report.findings],
        **{name: getattr(report, name) for name in shown},
        "compilable": report.compilable,
        "episodes": len(report.returns),
        "episode_length": statistics.fmean(report.lengths) if report.lengths else None,
        "random_return": statistics.fmean(report.returns) if report.returns else None,
        "command": command,
    }


def as_text(env: str, report: Report, command: str) -> str:
    def verdict(*kinds: str, good: str) -> str:
        faulty = any(finding.kind in kinds for finding in report.findings)
        return "see below" if faulty else good if report.steps else "not tested"

    def answer(value: bool | None, quality: str) -> str:
        return f"not tested for being {quality}" if value is None else quality if value else f"not {quality}"

    rows = {
        "observes": textwrap.shorten(str(report.observation_space), _WIDTH),
        "acts in": textwrap.shorten(str(report.action_space), _WIDTH),
        "values": verdict("observation", "precision", "step", "info", "mask", "error", good="fit their spaces"),
        "wrappers": verdict("normalization", good="none keeps running statistics"),
        "a seed": {True: "repeats", False: "does not repeat", None: "not tested"}[report.repeats],
        "copies": f"{answer(report.alike, 'alike')}; {answer(report.separate, 'separate')}",
        **_measures(report),
    }
    lines = [env, *(f"  {name:9}{text}" for name, text in rows.items()), ""]
    count = len(report.findings)
    lines.append(f"{count} finding{'s' * (count != 1)}:" if count else "No findings.")
    lines += [f"  - {finding.message}" for finding in report.findings]
    if report.compilable:
        lines += ["", "Its class looks as if it would compile, which is far faster: add --env-backend native."]
    return "\n".join([*lines, "", "Then train:" if count else "Train:", f"  {command}"])


def _measures(report: Report) -> dict[str, str]:
    if report.step_seconds is None:
        return {}
    compiled = ", as Python; it trains compiled" if report.backend == "native" else ""
    rows = {"a step": f"{format_number(1000 * report.step_seconds)} ms{compiled}"}
    limit = f"the time limit is {report.time_limit:,}" if report.time_limit else "no time limit is stated"
    if not report.lengths:
        advice = "" if report.time_limit else ", so consider --max-episode-steps"
        return rows | {"episodes": f"none ended in {report.steps:,} steps; {limit}{advice}"}
    lengths, returns = report.lengths, report.returns
    length = format_number(statistics.fmean(lengths))
    mean, low, high = map(format_number, (statistics.fmean(returns), min(returns), max(returns)))
    return rows | {
        "episodes": f"length {length}, from {min(lengths):,} to {max(lengths):,}; {limit}",
        "random": f"return {mean}, from {low} to {high}, over {len(returns):,} episode{'s' * (len(returns) != 1)}",
    }
