"""Starting a search in its folder, or taking up the one that is there."""

from __future__ import annotations

import contextlib
import logging
import math
import os
from dataclasses import replace
from pathlib import Path

from upslope.console import log_to_stderr
from upslope.envs import lookup
from upslope.errors import RunError, UsageError
from upslope.formatting import format_duration
from upslope.policy.networks.models import copied
from upslope.policy.policy import Policy, load
from upslope.search import progress as messages
from upslope.search.journal import Journal, SearchState
from upslope.search.plan import Plan
from upslope.search.results import Study
from upslope.search.runner import OutOfTimeError, Runner, StoppedError, standing
from upslope.search.stages import Search
from upslope.settings.search import BEST_CONFIG
from upslope.storage import outputs, run_folder
from upslope.training import identity, signals
from upslope.workers.job_pool import JobPool

log = logging.getLogger("upslope")

_NO_BETTER = " Extending the search found no better policy."


def execute(plan: Plan, out: Path | None, progress: bool) -> Study:
    with signals.watched(), log_to_stderr() if progress else contextlib.nullcontext(), contextlib.ExitStack() as stack:
        folder = run_folder.RunFolder(out, stack) if out else None
        journal = _open(plan, folder)
        bounds = [plan.options.most_trials, plan.options.tune_seconds]
        before = journal.standing
        winner = None if _asks_for_more(plan, journal) else before.winner
        if out and winner and (out / run_folder.POLICY).exists() and (out / BEST_CONFIG).exists():
            policy = _saved_policy(plan, out)
            return _report(plan, journal, out, policy, "This search has finished. More trials or time extend it.")

        pool = _start_pool(plan, stack)
        messages.announce(plan, pool, len(journal.results))
        journal.begin(plan.about(), plan.ranges)
        if folder:
            identity.write(folder, plan.identities)
        if before.bounds != bounds and not winner:
            journal.stand(SearchState(bounds, earlier=before if before.winner else before.earlier))
        with signals.deferred() as received:
            search = Search(runner := Runner(plan, journal, pool, received))
            try:
                with messages.Progress(search) if progress else contextlib.nullcontext(runner.watch) as runner.watch:
                    policy = _conclude(search, folder)
            except StoppedError:
                return _report_stop(search, out, received[0])
        trials = len(search.results("trial"))
        counts = f"{trials} trials and {len(search.results()) - trials} more runs"
        return _report(plan, journal, out, policy, f"Finished {counts} in {format_duration(journal.seconds)}")


def _asks_for_more(plan: Plan, journal: Journal) -> bool:
    """Whether its bounds allow more than the search has had. Lesser ones must not replace a finished one's result."""
    trials, seconds = plan.options.most_trials, plan.options.tune_seconds or math.inf
    if journal.standing.bounds == [trials, plan.options.tune_seconds]:
        return False
    earlier_seconds = (journal.standing.bounds[1:] or [None])[0] or 0
    return trials > len(journal.trials()) and seconds > max(journal.seconds, earlier_seconds)


def is_unfinished(plan: Plan, path: Path) -> bool:
    """Whether this search was begun in a folder, and can be taken up there."""
    with contextlib.suppress(UsageError), contextlib.ExitStack() as stack:
        journal = Journal(path)
        if journal.about == plan.about() and not journal.standing.winner:
            identity.check_unedited(path, plan.identities, plan.preset.options)
            run_folder.RunFolder(path, stack).claim()
            return True
    return False


def _saved_policy(plan: Plan, out: Path) -> Policy:
    return load(out / run_folder.POLICY, copied(lookup.resolved(plan.preset.options.model)))


def _start_pool(plan: Plan, stack: contextlib.ExitStack) -> JobPool:
    options = plan.preset.options
    size = options.workers if isinstance(options.workers, int) else None
    # A whole run is one piece of work here, and may well take longer than that option's default.
    timeout = options.worker_timeout if "worker_timeout" in plan.preset.given else None
    return JobPool(stack, size, ray=options.ray, timeout=timeout, max_restarts=options.max_restarts)


def _open(plan: Plan, folder: run_folder.RunFolder | None) -> Journal:
    if not folder:
        return Journal(None)
    folder.claim()
    journal = Journal(folder.path)
    for name in (run_folder.CONFIG, run_folder.CHECKPOINT) if journal.about else (BEST_CONFIG, *run_folder.NAMES):
        if os.path.lexists(folder.path / name):
            raise UsageError(f"{folder.path} already holds {name}, which no search wrote. Choose another folder.")
    if not journal.about:
        outputs.claim(folder.path / run_folder.ENVIRONMENT, "record of an environment")
    elif other := plan.continue_from(journal.about, journal.ranges, journal.format):
        raise UsageError(f"{folder.path} holds another search: {other}. Choose another folder.")
    else:
        identity.check_unedited(folder.path, plan.identities, plan.preset.options)
    return journal


def _conclude(search: Search, folder: run_folder.RunFolder | None) -> Policy:
    """Run what is left of the three stages, and save the winner."""
    runner, plan, journal, challenged = search.runner, search.plan, search.runner.journal, True
    with contextlib.suppress(OutOfTimeError):
        search.explore(journal.standing.trials)
        journal.stand(journal.standing._replace(trials=len(search.trials)))
        if challenged := bool(challenger := search.race()):
            assert challenger
            search.compare(challenger)
    verdict = search.verdict
    trial = verdict.trial if verdict and verdict.gain else 0
    winner = max((result for result in search.results() if result.trial == trial), key=standing)
    conclusion, earlier = messages.conclusion(verdict, challenged), journal.standing.earlier
    if earlier and earlier.winner and earlier.winner.merit >= winner.merit:  # all runs play the same episodes
        winner, verdict, conclusion = earlier.winner, earlier.verdict, earlier.conclusion
        conclusion += "" if conclusion.endswith(_NO_BETTER) else _NO_BETTER
        if folder and all((folder.path / name).exists() for name in (run_folder.POLICY, BEST_CONFIG)):
            journal.stand(
                earlier._replace(
                    bounds=journal.standing.bounds, trials=len(search.orders_of("trial")), conclusion=conclusion
                )
            )
            return _saved_policy(plan, folder.path)
    if winner.failure or not (policy := runner.policy(winner)):
        raise RunError(f"the preset gave no policy, since {winner.failure or 'it failed'}, and no trial replaced it")

    config = plan.config(winner.trial, winner.values).with_options(seed=winner.seed)
    policy.origin = replace(plan.preset.origin(), steps=policy.origin.steps, preprocessing=policy.origin.preprocessing)
    if folder:
        for name in (run_folder.POLICY, BEST_CONFIG):
            if earlier and winner != earlier.winner and (folder.path / name).exists():
                log.info("  kept     %s, from before this extension", folder.keep(name, earlier.trials or 0))
        folder.save(policy, run_folder.POLICY)
        folder.write(BEST_CONFIG, config.to_toml().encode())
    journal.stand(SearchState(journal.standing.bounds, len(search.orders_of("trial")), winner, verdict, conclusion))
    return Policy(policy)


def _report(plan: Plan, journal: Journal, out: Path | None, policy: Policy, headline: str) -> Study:
    _, _, winner, verdict, conclusion, _ = journal.standing
    assert winner
    settings, trials = plan.config(winner.trial, winner.values).settings, journal.trials()
    rows = {"settings": messages.changes(plan, winner)}
    if verdict and not verdict.gain and verdict.mean_return > verdict.preset_return:
        rows["unproven"] = messages.changes(plan, trials[verdict.trial])
    log.info(messages.summary(headline, conclusion, **rows, saved=out))
    return Study(settings, policy, verdict, trials, len(journal.results), journal.seconds, "finished", out)


def _report_stop(search: Search, out: Path | None, reason: str) -> Study:
    trials, journal = search.results("trial"), search.runner.journal
    best = max(trials, key=standing, default=None)
    text = f"The best so far is {messages.name(best.trial)}, with {messages.score(best)}. " if best else ""
    text += "The same command goes on from here." if out else "With out=, a search can be taken up again."
    log.info(messages.summary(f"{reason.capitalize()} after {len(trials)} trials", text, saved=out))
    policy, runs = search.runner.kept(0), len(journal.results)
    return Study(
        search.plan.preset.settings,
        Policy(policy) if policy else None,
        None,
        trials,
        runs,
        journal.seconds,
        reason,
        out,
    )
