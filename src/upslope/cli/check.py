"""`upslope check`."""

from __future__ import annotations

import statistics
import textwrap
from typing import Any, NamedTuple

from upslope.cli.outcome import Outcome
from upslope.envs.checks.env_checker import Report, check
from upslope.formatting import format_number
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED
from upslope.jit import threads
from upslope.quoting import quote, quote_json
from upslope.settings.fields import integer, optional, read_as
from upslope.settings.options import EnvOptions
from upslope.spaces.entities import key_of
from upslope.spaces.tree import LONGEST_SEQUENCE, Leaf

_SLOW_STEP_SECONDS = 1e-3  # past which the environment is nearly all of a run's time
_TRAINERS = {PLAIN: "ppo", SQUASHED: "sac", Q_VALUES: "dqn"}  # for such steps: see docs/algorithms.md
_BUDGETS, _HOUR = (10_000, 20_000, 50_000, 100_000, 200_000, 500_000, 1_000_000), 3600
_LEARNING_SECONDS, _REPLAY_ENVS, _REPLAY_BYTES = 1.5e-3, 4, 2_000_000_000  # of SAC and DQN
_WIDTH = 100

_ENDING_PAYS = (
    "Ending an episode early pays: no step earns more than 0, and a termination costs less than the steps that it"
    " spares. That is right if it is the goal. If it is a failure, a policy will learn to fail: add a constant to"
    " every reward so that going on pays, or raise the penalty."
)
_HOW_TO_TEST = {
    "repeats": "whether a seed repeats: play reset(seed=0) and the same actions twice, and compare what comes back",
    "alike": "whether copies are alike: make two, give both reset(seed=0) and the same actions, and compare",
    "separate": "whether copies are separate: play one alone, then in turns with a second, and compare",
}


class Advice(NamedTuple):
    command: str | None  # None if training would be refused
    seconds: float | None = None  # that it would take, where steps are slow


def run(env: str, max_episode_steps: str | None = None, **flags: Any) -> Outcome:
    options, limit = EnvOptions(**flags), read_as("max_episode_steps", optional(integer(1)), max_episode_steps)
    found = check(env, options, limit)
    shown = env, found, advise(env, options, limit, found), untested(found, options)
    return Outcome(as_data(*shown), as_text(*shown), 1 if found.findings else 0)


def advise(env: str, options: EnvOptions, limit: int | None, report: Report) -> Advice:
    skipped, python = options.skip_check or (), report.backend == "gymnasium"
    divisible = python and not report.fixed_count
    apart = report.separate is False and divisible and "sharing" not in skipped
    if any(finding.refused and not (apart and finding.kind == "sharing") for finding in report.findings):
        return Advice(None)
    step = report.step_seconds or 0
    slow = python and step > _SLOW_STEP_SECONDS
    replays = slow and report.head != PLAIN
    words = ["upslope train", _TRAINERS[report.head if slow else PLAIN], quote(env)]
    words += ["--env-kwargs", quote_json(options.env_kwargs)] if options.env_kwargs else []
    words += ["--wrapper", *map(quote, options.wrapper)] if options.wrapper else []
    words += ["--skip-check", *skipped] if skipped else []
    words += [f"--max-episode-steps {limit}"] if limit else []
    words += [_entities_flag(report.rows)] if report.rows and not report.allows_zero_rows else []
    workers = min(threads.count(), _REPLAY_ENVS if replays or apart else 8) if divisible and (slow or apart) else 1
    words += ["--n-envs 4 --workers 4"] if apart else [f"--workers {workers}"] if workers > 1 else []
    if not slow:
        return Advice(" ".join(words))
    each = step / workers + step / 10 + _LEARNING_SECONDS * replays  # evaluation takes about a tenth as many steps
    steps = max((steps for steps in _BUDGETS if steps * each <= _HOUR), default=_BUDGETS[0])
    if replays and steps * report.observation_bytes > _REPLAY_BYTES:
        words.append(f"--buffer-size {_REPLAY_BYTES // report.observation_bytes}")
    return Advice(" ".join([*words, f"--steps {steps}"]), steps * each)


def _entities_flag(leaf: Leaf) -> str:
    return "--entities" + (f" {quote(key)}" if isinstance(key := key_of(leaf), str) else "")


def _entities_advice(report: Report) -> list[str]:
    if report.has_sequence:
        return ["", f"Its Sequence is taken as a set of rows (entities), of up to {LONGEST_SEQUENCE}."]
    if not (leaf := report.rows or report.columns):
        return []
    axis, fix = ("row", "pass") if report.rows else ("column", "transpose it, and pass")
    text = (
        f"{leaf.name('observation')} has a {axis} for each option of the action. If each is a job, an item or the like,"
        f" and the action picks one, {fix} {_entities_flag(leaf)}: one network then scores them all, and learns far"
        " sooner."
    )
    if report.allows_zero_rows:
        return ["", f"{text} But first add a column of ones: the mask allows rows of zeros, which count as padding."]
    return ["", text + " If not, leave that flag out. Any option to wait goes last." * bool(report.rows)]


def untested(report: Report, options: EnvOptions) -> list[str]:
    """What was left out, each with a way to test it."""
    left = [f"the {name} check: leave out --skip-check {name}" for name in options.skip_check or ()]
    if any(finding.kind == "error" for finding in report.findings):
        return [*left, "whatever comes after the error: mend it, and check again"]
    if not report.lengths:
        left.append(f"the end of an episode: check again with --max-episode-steps {max(report.steps // 4, 1)}")
    return left + [how for name, how in _HOW_TO_TEST.items() if getattr(report, name) is None]


def as_data(env: str, report: Report, advice: Advice, left_out: list[str]) -> dict[str, Any]:
    shown = ("observation_space", "action_space", "repeats", "alike", "separate", "steps", "step_seconds", "time_limit")
    return {
        "env": env,
        "findings": [{"kind": finding.kind, "message": finding.message} for finding in report.findings],
        **{name: getattr(report, name) for name in shown},
        "compilable": report.compilable,
        "env_backend": report.backend,
        "episodes": len(report.returns),
        "episode_length": statistics.fmean(report.lengths) if report.lengths else None,
        "random_return": statistics.fmean(report.returns) if report.returns else None,
        "ending_pays": report.ending_pays,
        "entities": key_of(report.rows) if report.rows else None,
        "not_tested": left_out,
        "command": advice.command,
        "train_seconds": advice.seconds,
    }


def as_text(env: str, report: Report, advice: Advice, left_out: list[str]) -> str:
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
    if count:
        lines += [f"{count} finding{'s' * (count != 1)}:", *(f"  - {finding.message}" for finding in report.findings)]
    else:
        lines.append("Nothing was found in the tests that ran." if left_out else "No findings.")
    if left_out:
        lines += ["", "Not tested, and how to test it:", *(f"  - {each}" for each in left_out)]
    if report.ending_pays:
        lines += ["", _ENDING_PAYS]
    if advice.command is None:
        return "\n".join([*lines, "", "It cannot be trained as it is. Mend that, and check again."])
    lines += _entities_advice(report)
    if report.declined:
        anyway = " To compile it all the same, add --env-backend native." * report.compilable
        lines += ["", f"It will train as Python: {report.declined}.{anyway}"]
    elif report.compilable and report.backend == "native":
        lines += ["", "Its class compiles, which is far faster. Any run that is long enough to repay that does it."]
    if advice.seconds:
        minutes = max(round(advice.seconds / 60), 1)
        time = f"{minutes} minute{'s' * (minutes != 1)}" if minutes < 120 else f"{minutes / 60:.0f} hours"
        why = "" if report.head == PLAIN else f" {_TRAINERS[report.head].upper()} needs fewer of them than PPO."
        lines += ["", f"Its steps are slow.{why} This would take about {time}."]
    return "\n".join([*lines, "", "Then train:" if count else "Train:", f"  {advice.command}"])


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
