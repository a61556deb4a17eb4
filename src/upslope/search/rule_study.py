"""Tuning a rule: the stages of any search, and what they come to."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any

from upslope.console import log_to_stderr
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import certificate
from upslope.evaluation.controllers import NamedController
from upslope.formatting import format_duration, format_number
from upslope.search import progress as messages
from upslope.search.journal import Journal, SearchState
from upslope.search.results import Study, Verdict
from upslope.search.rule_plan import RulePlan
from upslope.search.runner import Runner, StoppedError
from upslope.search.stages import Search
from upslope.storage import run_folder
from upslope.training import identity, signals
from upslope.training.tasks import open_tasks
from upslope.workers.job_pool import start_pool

log = logging.getLogger("upslope")


def execute(plan: RulePlan, out: Path | None, progress: bool) -> Study:
    with signals.watched(), log_to_stderr() if progress else contextlib.nullcontext(), contextlib.ExitStack() as stack:
        journal, bounds = _open(plan, out, stack), [plan.options.most_trials, plan.options.tune_seconds]
        if journal.standing.winner and not journal.asks_for_more(plan.options):
            return _report(plan, journal, out, "This search has finished. More trials or time extend it.")
        pool = start_pool(stack, plan.run_options)
        log.info("Tuning %s on %s, seed %d", plan.name, plan.task_name, plan.seed)
        log.info(messages.row("search", plan.about()["search"]))
        log.info(messages.row("episodes", f"{plan.episodes} in a set; all trials play the same set"))
        log.info(messages.row("workers", f"{pool.size} ({pool.where})"))
        if (before := journal.standing).bounds != bounds:
            journal.stand(SearchState(bounds, earlier=before if before.winner else before.earlier))
        with signals.deferred() as received:
            search = Search(runner := Runner(plan, journal, pool, received))
            try:
                with messages.Progress(search) if progress else contextlib.nullcontext(runner.watch) as runner.watch:
                    conclude(plan, search)
            except StoppedError:
                return _report(plan, journal, out, f"{received[0].capitalize()} before a verdict", received[0])
        return _report(plan, journal, out, f"Finished {len(search.trials)} trials in {format_duration(runner.seconds)}")


def conclude(plan: RulePlan, search: Search) -> None:
    """Run the three stages, and note the winner in the journal."""
    journal = search.runner.journal
    search.run()
    verdict, earlier = search.verdict, journal.standing.earlier
    winner = journal.trials()[search.winning_trial()]
    conclusion = messages.only_one_within(winner.trial, verdict) or _conclusion(plan.baseline, verdict, plan.episodes)
    if earlier and earlier.winner and earlier.winner.rank > winner.rank:  # all trials play the same episodes
        winner, verdict, conclusion = earlier.winner, earlier.verdict, earlier.conclusion
    journal.stand(SearchState(journal.standing.bounds, len(search.orders_of("trial")), winner, verdict, conclusion))


def winning_values(plan: RulePlan, journal: Journal) -> dict[str, Any]:
    standing = journal.standing if journal.standing.winner else journal.standing.earlier
    return standing.winner.values if standing and standing.winner else plan.first


def _open(plan: RulePlan, out: Path | None, stack: contextlib.ExitStack) -> Journal:
    folder, about = out and run_folder.RunFolder(out, stack), plan.about()
    if folder:
        folder.claim()
    journal = Journal(out)
    journal.check_folder()
    if journal.about and (other := messages.first_difference(journal.about, about)):
        raise UsageError(f"{out} holds another search: {other}. Choose another folder.")
    if folder:
        env, _, limit = plan.setup
        identities = identity.identify(open_tasks(env, plan.run_options, limit, stack, None), plan.run_options, stack)
        identity.check_unedited(folder.path, identities, plan.run_options)
        identity.write(folder, identities)
    journal.begin(about, plan.ranges)
    return journal


def _conclusion(baseline: str, verdict: Verdict | None, episodes: int) -> str:
    kept = f"{baseline.capitalize()} is kept."
    if not verdict:
        return f"{kept} No other parameters came to a verdict."
    if verdict.kept != verdict.preset_kept:
        return messages.by_requirements(verdict, baseline, "sets of fresh episodes")
    ours, theirs, low, high = map(
        format_number, (verdict.mean_return, verdict.preset_return, verdict.low, verdict.high)
    )
    returns = f"{ours} against {theirs} on {verdict.seeds * episodes:,} fresh episodes"
    span = "the same on each set" if verdict.low == verdict.high else f"95% interval {low} to {high}"
    gap = f"{format_number(verdict.mean_return - verdict.preset_return)} ({span})"
    if not verdict.gain:
        return f"{kept} The best trial, {verdict.trial}, proved no better: {returns}, a difference of {gap}."
    if verdict.low <= 0:
        return f"Trial {verdict.trial} replaces {baseline}, which failed on every set of fresh episodes."
    return f"Trial {verdict.trial} is better than {baseline}: {returns}, a gain of {gap}."


def _report(plan: RulePlan, journal: Journal, out: Path | None, headline: str, reason: str = "finished") -> Study:
    values, standing, trials = winning_values(plan, journal), journal.standing, journal.trials()
    verdict, rows = standing.verdict, {"rule": plan.spelt(values)}
    if verdict and not verdict.gain and verdict.mean_return > verdict.preset_return:
        rows["unproven"] = plan.spelt(trials[verdict.trial].values)
    elif edges := [name for name, each in plan.ranges.items() if verdict and verdict.gain and each.ends(values[name])]:
        rows["note"] = f"{' and '.join(edges)} ended at the edge of the range, so a wider one may do better"
    text = standing.conclusion or ("The same command goes on from here." if out else "")
    log.info(messages.summary(headline, text, **rows, saved=out))
    rule, evaluation = plan.tuned(values), None
    if plan.run_options.require and reason == "finished":
        with contextlib.closing(Task(*plan.setup)) as task:
            evaluation, _ = certificate.certify(NamedController(plan.name, plan.tuned(values), {}), task, plan.seed)
        log.info(messages.certificate(evaluation))
    return Study(values, rule, verdict, trials, len(journal.results), journal.seconds, reason, out, evaluation)
