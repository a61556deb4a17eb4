"""`upslope tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from upslope.cli.new_folder import RUNS, new_folder
from upslope.cli.outcome import Outcome, code_for, env_flags, require_flags, suggest, ways_to_look
from upslope.cli.parser import RULE
from upslope.quoting import quote, quote_path
from upslope.search import rule_study
from upslope.search.plan import Plan
from upslope.search.results import Study
from upslope.search.rule_plan import RulePlan
from upslope.search.study import execute, is_unfinished
from upslope.settings.disturbances import as_flags
from upslope.settings.search import BEST_CONFIG
from upslope.storage.run_folder import JOURNAL


def run(algorithm: str, env: str, **flags: Any) -> Outcome:
    if algorithm == RULE:
        return _tune_rule(env, **flags)
    study = _search(algorithm, env, flags)
    assert study.out
    require = [each.text for each in study.evaluation.requirements] if study.evaluation else []
    out, config = quote_path(str(study.out)), quote_path(str(study.out / BEST_CONFIG))
    if study.stop_reason == "finished":
        suggest(
            ways_to_look(out, require, study.evaluation),
            f"report {out}",
            f"train {algorithm} {quote(env)} --config {config}",
        )
    else:
        suggest(f"report {out}")
    return Outcome(study.summary(), code=code_for(study.stop_reason, study.evaluation, bool(require)))


def _tune_rule(env: str, rule: str, **flags: Any) -> Outcome:
    plan = RulePlan(env, rule, flags)
    options, limit = plan.run_options, plan.setup.limit
    study = rule_study.execute(plan, None if options.out is None else Path(options.out), progress=True)
    tuned, made_by = quote_path(plan.spelt(study.settings)), env_flags(options.env_kwargs, options.wrapper, limit)
    made_by += as_flags(options) + require_flags(options.require)
    commands = [f"eval {tuned} --env {quote(env)}{made_by}", f"solve {quote(env)} --against {tuned}{made_by}"]
    suggest(*commands, *([f"report {quote_path(str(study.out))}"] if study.out else []))
    data = study.summary() | {"rule": plan.spelt(study.settings)}
    return Outcome(data, code=code_for(study.stop_reason, study.evaluation, bool(options.require)))


def _search(algorithm: str, env: str, flags: dict[str, Any]) -> Study:
    """With no --out, the same command must still find the search that it left unfinished."""
    plan = Plan(env, algorithm, flags)
    if plan.preset.options.out is not None:
        return execute(plan, Path(plan.preset.options.out), progress=True)
    for journal in sorted(RUNS.glob(f"tune-{algorithm}-*/{JOURNAL}")):
        if is_unfinished(plan, journal.parent):
            return execute(plan, journal.parent, progress=True)
    with new_folder(f"tune-{algorithm}", env) as out:
        return execute(plan, out, progress=True)
